"""Runs other programs and waits for conditions, turning each failure into a BenchError."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STOP_TIMEOUT_S = 60
STARTED = time.monotonic()


class BenchError(Exception):
    """A measurement could not be made, or must not count."""


def say(message: str) -> None:
    print(f"[{time.monotonic() - STARTED:4.0f} s] {message}", file=sys.stderr, flush=True)


def output_of(*command: object) -> str:
    """Returns the command's stdout. Its stderr goes to ours."""
    words = [str(word) for word in command]
    result = subprocess.run(words, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        # Build tools explain themselves on stdout.
        sys.stderr.write(result.stdout)
        raise BenchError(f"{Path(words[0]).name} exited with status {result.returncode}")
    return result.stdout.strip()


def script(name: str, *arguments: object) -> str:
    return output_of(ROOT / "scripts" / name, *arguments)


def wait_for(what: str, done: Callable[[], object], timeout_s: float, poll_s: float = 0.1) -> None:
    deadline = time.monotonic() + timeout_s
    while not done():
        if time.monotonic() > deadline:
            raise BenchError(f"gave up waiting for {what} after {timeout_s:.0f} s")
        time.sleep(poll_s)


class Daemon:
    """A child process that runs until it is told to stop."""

    def __init__(self, command: Sequence[object], log: Path) -> None:
        self.log = log
        with log.open("a") as file:
            self.process = subprocess.Popen(
                [str(word) for word in command], stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )
        self.pid = self.process.pid

    def check(self) -> None:
        if self.process.poll() is not None:
            raise self.failure(f"exited early with status {self.process.returncode}")

    def failure(self, what: str) -> BenchError:
        return BenchError(f"{self.log.stem} {what}; see {self.log}")

    def terminate(self) -> int:
        self.process.terminate()
        try:
            return self.process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise self.failure(f"ignored SIGTERM for {STOP_TIMEOUT_S} s") from None

    @contextmanager
    def suspended(self) -> Iterator[None]:
        os.kill(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)


@contextmanager
def daemon(command: Sequence[object], log: Path) -> Iterator[Daemon]:
    child = Daemon(command, log)
    try:
        yield child
    finally:
        child.process.kill()
        child.process.wait()
