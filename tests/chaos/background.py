"""Threads that run for the length of a `with` block."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def background(*loops):
    """Each loop gets an event that tells it to end. Its failure is raised after the block."""
    ending = threading.Event()
    with ThreadPoolExecutor(len(loops)) as pool:
        futures = [pool.submit(loop, ending) for loop in loops]
        try:
            yield
        finally:
            ending.set()
            for future in futures:
                future.result()
