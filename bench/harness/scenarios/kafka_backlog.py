"""How fast, and at what cost, a relay drains a backlog to Kafka."""

from ..commands import BenchError, say
from ..kafka import Kafka
from ..progress import expect_exactly, follow
from ..relays import RELAYS
from ..relays.base import Relay
from ..relays.baton_foreign import WalBaton
from ..results import Figures
from ..rig import Rig
from ..usage import peak_memory_mib
from ..workload import Backlog

# Polling only finds the end of a run. Its duration comes from the broker's timestamps.
POLL_S = 0.2


def measure(rig: Rig, relay_name: str, per_transaction: int, scale: int = 1) -> Figures:
    backlog = Backlog(rig.options.events * scale, per_transaction)
    return drain(rig, RELAYS[relay_name](rig), rig.kafka, rig.kafka.url, backlog)


def measure_wal(rig: Rig, relay_name: str, per_transaction: int) -> Figures:
    relay = (WalBaton if relay_name == "baton" else RELAYS[relay_name])(rig)
    return drain(rig, relay, rig.kafka, rig.kafka.url, Backlog(rig.options.events, per_transaction))


def drain(rig: Rig, relay: Relay, kafka: Kafka, url: str, backlog: Backlog) -> Figures:
    events = backlog.events
    kafka.reset()
    with relay.draining(backlog, url, kafka.cpu_s) as running:
        total = running.first + events
        marked_s = relay.wait_until_marked(running)
        follow(kafka.stored, total, running.daemon.check, POLL_S)
        cost = running.meter.per_event(events)
        cost["peak_memory_mib"] = peak_memory_mib(running.daemon.pid)

    clean_up_s = relay.clean_up(url)
    if clean_up_s is not None:
        cost["database_with_clean_up_cpu_us"] = cost["database_cpu_us"] + clean_up_s * 1e6 / events

    say("verifying")
    expect_exactly(total, kafka.stored())
    stamps = rig.kafka_tool(kafka, "kafka_verify", running.first, events)
    first_s, last_s = stamps["first_ms"] / 1000, stamps["last_ms"] / 1000
    last_s = max(last_s, marked_s or 0)
    if last_s == first_s:
        raise BenchError("the backlog is too small to time; raise --events")
    return {
        "events": events,
        "events_per_s": events / (last_s - first_s),
        "start_to_first_event_s": first_s - running.started_unix_s,
        "first_to_last_event_s": last_s - first_s,
        **cost,
    }
