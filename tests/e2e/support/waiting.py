"""Waiting on conditions."""

import time

TIMEOUT_S = 40
POLL_S = 0.02


def wait_until(condition, what):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(POLL_S)
    return value


def assert_stays(condition, seconds, what):
    """For something that must not happen, when no later event can prove that it did not."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition(), f"expected {what}"
        time.sleep(POLL_S)
