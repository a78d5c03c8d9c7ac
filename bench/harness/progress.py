"""Follows a relay's progress by the number of events that its broker holds."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from .commands import BenchError

STALL_S_MAX = 90


@dataclass(frozen=True)
class Reading:
    time_s: float
    stored: int


def follow(
    stored: Callable[[], int], total: int, check_alive: Callable[[], None], poll_s: float
) -> list[Reading]:
    """Polls until the broker holds `total` events. Returns the readings that showed progress."""
    readings = [Reading(time.monotonic(), 0)]
    while readings[-1].stored < total:
        time.sleep(poll_s)
        check_alive()
        count = stored()
        now_s = time.monotonic()
        if count > readings[-1].stored:
            readings.append(Reading(now_s, count))
        elif now_s - readings[-1].time_s > STALL_S_MAX:
            raise BenchError(f"no progress for {STALL_S_MAX} s, at {count:,} of {total:,} events")
    return readings[1:]


def expect_exactly(total: int, stored: int) -> None:
    if stored != total:
        raise BenchError(f"{total:,} events were written, but the broker holds {stored:,}")
