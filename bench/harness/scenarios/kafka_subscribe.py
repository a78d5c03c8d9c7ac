"""How fast a full Kafka topic is read: by a no-op handler, or by a bare consume loop."""

from functools import cache
from itertools import chain
from uuid import uuid4

from ..commands import say
from ..results import Figures
from ..rig import Rig
from ..usage import CpuMeter
from ..workload import TOPIC
from . import kafka_backlog

PARTITION_FETCH_KIB = (256, 1024, 4096)
# librdkafka stops fetching for a second whenever its queue is full, so it is never let fill.
BARE_PROPERTIES = {"queued.min.messages": 10_000_000, "queued.max.messages.kbytes": 2_097_151}


def measure(rig: Rig, relay_name: str) -> Figures:
    fill(rig)
    if relay_name == "bare":
        fetch_kib = best_fetch_kib(rig)
        with_ids = consume_bare(rig, fetch_kib, reads_ids=True)["events_per_s"]
        return {**consume_bare(rig, fetch_kib), "reading_ids_events_per_s": with_ids}
    return consume(rig, "subscribe", f"{rig.kafka.url}/{TOPIC}?group={uuid4()}", rig.options.events)


@cache
def fill(rig: Rig) -> None:
    """With the relay's own records, which each run then reads as a new group."""
    kafka_backlog.measure(rig, "baton", per_transaction=100)


def consume(rig: Rig, tool: str, *arguments: object) -> Figures:
    """The tool itself checks that it got every record."""
    events = rig.options.events
    meter = CpuMeter(broker=rig.kafka.cpu_s)
    result = rig.tool(tool, *arguments)
    figures = meter.per_event(events)
    consumer_us = result.pop("cpu_s") * 1e6 / events
    figures["other_cpu_us"] = max(0, figures["other_cpu_us"] - consumer_us)
    return {"events": events, **result, **figures, "relay_cpu_us": consumer_us}


def consume_bare(rig: Rig, fetch_kib: int, reads_ids: bool = False) -> Figures:
    properties = BARE_PROPERTIES | {"max.partition.fetch.bytes": fetch_kib * 1024}
    arguments = (rig.kafka.servers, TOPIC, uuid4(), rig.options.events, int(reads_ids))
    figures = consume(rig, "kafka_consume", *arguments, *chain(*properties.items()))
    return {**figures, "partition_fetch_kib": fetch_kib}


@cache
def best_fetch_kib(rig: Rig) -> int:
    def trial(fetch_kib: int) -> float:
        rate = consume_bare(rig, fetch_kib)["events_per_s"]
        say(f"fetches of {fetch_kib} KiB a partition give {rate:,.0f} events/s")
        return rate

    return max(PARTITION_FETCH_KIB, key=trial)
