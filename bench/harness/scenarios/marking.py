"""How fast a backlog goes to Kafka and is marked or deleted, and how fast that can be at all."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

from .. import pending
from ..commands import BenchError
from ..relays.baton_foreign import PollingBaton
from ..relays.loop import Loop
from ..results import Figures
from ..rig import Rig
from ..usage import CpuMeter
from ..workload import Backlog
from .kafka_backlog import drain

# Ranges of ids beat lists of ids or of ctids, and longer ranges gain nothing.
RANGE_ROWS = 10_000


def measure(rig: Rig, relay_name: str, mode: pending.Mode) -> Figures:
    backlog = Backlog(rig.options.marked_events)
    if relay_name == "database":
        every_core = mark_alone(rig, mode, backlog, len(os.sched_getaffinity(0)))["events_per_s"]
        return mark_alone(rig, mode, backlog, 1) | {"session_per_core_events_per_s": every_core}
    relay = (Loop if relay_name == "loop" else PollingBaton)(rig, mode)
    return drain(rig, relay, rig.kafka, rig.kafka.url, backlog)


def mark_alone(rig: Rig, mode: pending.Mode, backlog: Backlog, sessions: int) -> Figures:
    """Nothing is read or sent."""
    PollingBaton(rig, mode).write(backlog)

    def mark(index: int) -> int:
        with rig.postgres.session() as cursor:
            cursor.execute(pending.SESSION_SETTINGS)
            marked = 0
            for first in range(1, backlog.events + 1, RANGE_ROWS)[index::sessions]:
                cursor.execute(
                    f"{mode.statement} WHERE id >= {first} AND id < {first + RANGE_ROWS}"
                )
                marked += cursor.rowcount
            return marked

    meter = CpuMeter(database=rig.postgres.cpu_s)
    start_s = time.monotonic()
    with ThreadPoolExecutor(sessions) as pool:
        marked = sum(pool.map(mark, range(sessions)))
    rate = marked / (time.monotonic() - start_s)
    if marked != backlog.events:
        raise BenchError(f"{backlog.events:,} rows were written, but {marked:,} were marked")
    return {"events": marked, "events_per_s": rate, **meter.per_event(marked)}
