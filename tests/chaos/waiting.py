"""Waiting on conditions."""

import time

TIMEOUT_S = 150
POLL_S = 0.02


class Stuck(Exception):
    """The run cannot go on."""


def wait_until(condition, what):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise Stuck(f"waited {TIMEOUT_S} s for {what}")
        time.sleep(POLL_S)
    return value
