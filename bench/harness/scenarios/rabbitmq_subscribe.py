"""How fast a full RabbitMQ queue is emptied: by a no-op handler, or by a bare consumer."""

from functools import cache

from ..commands import BenchError, say
from ..progress import expect_exactly
from ..rabbitmq import QUEUE
from ..results import Figures
from ..rig import Rig
from ..usage import CpuMeter
from .rabbitmq_backlog import publish

CONFIRM_WINDOW = 1024
PREFETCHES = (100, 500, 2000, 10000)
ACKS_PER_PREFETCH = 4


def measure(rig: Rig, relay_name: str, queue_type: str) -> Figures:
    """Both get the prefetch with which the bare consumer is fastest."""
    prefetch = best_prefetch(rig, queue_type)
    if relay_name == "bare":
        return consume_bare(rig, queue_type, prefetch)
    url = f"{rig.rabbitmq.url}?queue={QUEUE}&prefetch={prefetch}"
    figures = consume(rig, queue_type, "subscribe", url, rig.options.rabbitmq_events)
    return {**figures, "prefetch": prefetch}


def consume(rig: Rig, queue_type: str, *command: object) -> Figures:
    """Fills the queue first. The tool itself checks that it got every message."""
    events, broker = rig.options.rabbitmq_events, rig.rabbitmq
    broker.reset(queue_type)
    publish(rig, events, CONFIRM_WINDOW)
    expect_exactly(events, broker.stored())
    meter = CpuMeter(broker=broker.cpu_s)
    result = rig.tool(str(command[0]), *command[1:])
    figures = meter.per_event(events)
    if left := broker.stored():
        raise BenchError(f"{left:,} messages were not acknowledged")
    consumer_us = result.pop("cpu_s") * 1e6 / events
    figures["other_cpu_us"] = max(0, figures["other_cpu_us"] - consumer_us)
    return {"events": events, **result, **figures, "relay_cpu_us": consumer_us}


def consume_bare(rig: Rig, queue_type: str, prefetch: int) -> Figures:
    arguments = (QUEUE, rig.options.rabbitmq_events, prefetch, prefetch // ACKS_PER_PREFETCH)
    figures = consume(rig, queue_type, "amqp_consume", rig.rabbitmq.url, *arguments)
    return {**figures, "prefetch": prefetch}


@cache
def best_prefetch(rig: Rig, queue_type: str) -> int:
    def trial(prefetch: int) -> float:
        rate = consume_bare(rig, queue_type, prefetch)["events_per_s"]
        say(f"a prefetch of {prefetch} gives {rate:,.0f} events/s")
        return rate

    return max(PREFETCHES, key=trial)
