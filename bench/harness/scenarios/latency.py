"""How soon an event reaches a Kafka consumer: under steady load, and after a quiet spell."""

import math
import time
from typing import NamedTuple

from ..commands import BenchError, say
from ..progress import expect_exactly
from ..relays import RELAYS
from ..relays.base import Relay
from ..results import Figures
from ..rig import Rig

# Long enough for a JVM to recompile for small batches.
WARM_UP_S = 15
RATE_SHARE_MIN = 0.97
QUIET_SPELL_S = 2
QUIET_SPELLS = 8


class Timing(NamedTuple):
    due_us: int
    committed_us: int
    received_us: int


def write_paced(rig: Rig, relay: Relay, first: int, count: int, interval_s: float) -> list[Timing]:
    statement = relay.outbox.insert_one("$1")
    result = rig.kafka_tool(
        rig.kafka,
        "kafka_latency",
        first,
        count,
        round(interval_s * 1e6),
        rig.postgres.url,
        statement,
    )
    return [Timing(*timing) for timing in result["timings_us"]]


def delays_ms(timings: list[Timing]) -> list[float]:
    """A consumer can get an event before its writer hears of the commit: that counts as zero."""
    return [max(0, timing.received_us - timing.committed_us) / 1000 for timing in timings]


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1]


def measure_steady(rig: Rig, relay_name: str) -> Figures:
    relay, kafka, rate = RELAYS[relay_name](rig), rig.kafka, rig.options.rate
    count = rate * (WARM_UP_S + rig.options.seconds)
    kafka.reset()
    with relay.following(kafka.url, kafka.cpu_s) as running:
        say(f"committing {rate:,} transactions/s")
        timings = write_paced(rig, relay, running.first, count, 1 / rate)
    expect_exactly(running.first + count, kafka.stored())

    del timings[: rate * WARM_UP_S]
    span_us = max(timing.committed_us for timing in timings) - timings[0].due_us
    achieved = len(timings) * 1e6 / span_us
    if achieved < rate * RATE_SHARE_MIN:
        raise BenchError(f"the database committed only {achieved:.0f} transactions/s; lower --rate")
    delays = delays_ms(timings)
    # This one includes the insert and any wait for a free writer, so no stall can hide from it.
    since_due = [(timing.received_us - timing.due_us) / 1000 for timing in timings]
    return {
        "transactions_per_s": achieved,
        "p50_ms": percentile(delays, 0.5),
        "p99_ms": percentile(delays, 0.99),
        "max_ms": max(delays),
        "p99_since_due_ms": percentile(since_due, 0.99),
    }


def measure_idle(rig: Rig, relay_name: str) -> Figures:
    relay, kafka = RELAYS[relay_name](rig), rig.kafka
    kafka.reset()
    with relay.following(kafka.url, kafka.cpu_s) as running:
        # A relay that has sent something has its connections open, and must keep them alive.
        sent = running.first + len(write_paced(rig, relay, running.first, 100, 0.01))
        say("idling")
        time.sleep(QUIET_SPELL_S)
        before = running.meter.seconds()
        time.sleep(rig.options.seconds)
        after = running.meter.seconds()
        delays = delays_ms(write_paced(rig, relay, sent, QUIET_SPELLS, QUIET_SPELL_S))
    expect_exactly(sent + QUIET_SPELLS, kafka.stored())

    shares = {
        f"{party}_cpu_percent": 100 * (after[party] - before[party]) / rig.options.seconds
        for party in ("relay", "database")
    }
    return {
        **shares,
        "together_cpu_percent": sum(shares.values()),
        "next_event_p50_ms": percentile(delays, 0.5),
        "next_event_max_ms": max(delays),
    }
