"""How fast a backlog fills a RabbitMQ queue: from a relay, or from a bare publisher."""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from .. import workload
from ..commands import BenchError, say
from ..progress import expect_exactly, follow
from ..rabbitmq import EXCHANGE, QUEUE
from ..relays import RELAYS
from ..results import Figures
from ..rig import Rig
from ..usage import CpuMeter, peak_memory_mib
from ..workload import Backlog

POLL_S = 0.02
WINDOWS = (256, 1024, 4096, 16384)


def measure(rig: Rig, relay_name: str, queue_type: str) -> Figures:
    events = rig.options.rabbitmq_events
    if relay_name == "bare":
        figures = drain_bare(rig, queue_type, events)
    else:
        figures = drain_relay(rig, relay_name, queue_type, events)
    say("verifying")
    expect_exactly(events, rig.rabbitmq.stored())
    rig.tool("amqp_verify", rig.rabbitmq.url, QUEUE, events)
    return {"events": events, **figures}


def fill_rate(rig: Rig, events: int, check_alive: Callable[[], None]) -> float:
    """Events per second, between the first and the last growth of the queue."""
    readings = follow(rig.rabbitmq.stored, events, check_alive, POLL_S)
    first, last = readings[0], readings[-1]
    if first is last:
        raise BenchError("the backlog is too small to time; raise --rabbitmq-events")
    return (last.stored - first.stored) / (last.time_s - first.time_s)


def drain_relay(rig: Rig, relay_name: str, queue_type: str, events: int) -> Figures:
    relay, broker = RELAYS[relay_name](rig), rig.rabbitmq
    broker.reset(queue_type)
    with relay.draining(Backlog(events), broker.url, broker.cpu_s) as running:
        return {
            "events_per_s": fill_rate(rig, events, running.daemon.check),
            **running.meter.per_event(events),
            "peak_memory_mib": peak_memory_mib(running.daemon.pid),
        }


def drain_bare(rig: Rig, queue_type: str, events: int) -> Figures:
    broker = rig.rabbitmq
    window = best_window(rig, queue_type)
    broker.reset(queue_type)
    rig.postgres.settle()
    meter = CpuMeter(broker=broker.cpu_s)
    with ThreadPoolExecutor(1) as pool:
        publisher = pool.submit(publish, rig, events, window)

        def check_alive() -> None:
            if publisher.done():
                publisher.result()

        figures = {"events_per_s": fill_rate(rig, events, check_alive), **meter.per_event(events)}
        publisher_us = publisher.result() * 1e6 / events
    figures["other_cpu_us"] = max(0, figures["other_cpu_us"] - publisher_us)
    return {**figures, "relay_cpu_us": publisher_us, "confirm_window": window}


def publish(rig: Rig, events: int, window: int) -> float:
    """Returns the publisher's CPU seconds."""
    result = rig.tool("amqp_publish", rig.rabbitmq.url, EXCHANGE, messages(rig), events, window)
    return float(result["cpu_s"])


@cache
def messages(rig: Rig) -> Path:
    path = Path(rig.enter_context(tempfile.TemporaryDirectory(prefix="baton-bare-"))) / "messages"
    workload.export(rig.postgres, rig.options.rabbitmq_events, path)
    return path


@cache
def best_window(rig: Rig, queue_type: str) -> int:
    """Tries each on the whole backlog, since short trials flatter large windows."""
    events = rig.options.rabbitmq_events
    # Exported now, so that the first trial does not pay for it.
    messages(rig)

    def trial(window: int) -> float:
        rig.rabbitmq.reset(queue_type)
        start_s = time.monotonic()
        publish(rig, events, window)
        rate = events / (time.monotonic() - start_s)
        say(f"a confirm window of {window} gives {rate:,.0f} events/s")
        return rate

    return max(WINDOWS, key=trial)
