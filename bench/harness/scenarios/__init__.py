"""The scenarios, in the order that they run.

To add one, write a function that makes one verified measurement of one relay, and list it here.
Its figures reach the table and the JSON by themselves; its targets go in targets.py.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from .. import pending
from ..results import Figures
from ..rig import Rig
from . import (
    kafka_backlog,
    kafka_subscribe,
    latency,
    marking,
    memory,
    rabbitmq_backlog,
    rabbitmq_subscribe,
    redis_dedup,
    tls,
)


@dataclass(frozen=True)
class Scenario:
    summary: str
    relays: tuple[str, ...]
    measure: Callable[[Rig, str], Figures]


SCENARIOS = {
    "kafka-100": Scenario(
        "a backlog to Kafka, 100 events per transaction",
        ("baton", "debezium"),
        partial(kafka_backlog.measure, per_transaction=100),
    ),
    "kafka-1": Scenario(
        "a backlog to Kafka, 1 event per transaction",
        ("baton", "debezium"),
        partial(kafka_backlog.measure, per_transaction=1),
    ),
    "kafka-tls": Scenario(
        "kafka-100 with TLS on both sides and the epoll reactor", ("baton",), tls.measure
    ),
    "wal-100": Scenario(
        "kafka-100 from the WAL, on Debezium's table",
        ("baton", "debezium"),
        partial(kafka_backlog.measure_wal, per_transaction=100),
    ),
    "wal-1": Scenario(
        "kafka-1 from the WAL, on Debezium's table",
        ("baton", "debezium"),
        partial(kafka_backlog.measure_wal, per_transaction=1),
    ),
    "mark": Scenario(
        "marking a backlog, beside a polling loop and the database alone",
        ("baton", "loop", "database"),
        partial(marking.measure, mode=pending.MARK),
    ),
    "delete": Scenario(
        "deleting a backlog, beside a polling loop and the database alone",
        ("baton", "loop", "database"),
        partial(marking.measure, mode=pending.DELETE),
    ),
    "latency": Scenario(
        "from commit to a Kafka consumer, at a steady rate",
        ("baton", "debezium"),
        latency.measure_steady,
    ),
    "idle": Scenario(
        "CPU with nothing to send, and the delay of the next event",
        ("baton",),
        latency.measure_idle,
    ),
    "rabbitmq-classic": Scenario(
        "a backlog to a classic queue, beside a bare publisher",
        ("baton", "bare"),
        partial(rabbitmq_backlog.measure, queue_type="classic"),
    ),
    "rabbitmq-quorum": Scenario(
        "a backlog to a quorum queue, beside a bare publisher",
        ("baton", "bare"),
        partial(rabbitmq_backlog.measure, queue_type="quorum"),
    ),
    "consume-kafka": Scenario(
        "a Kafka topic to a no-op handler, beside a bare consume loop",
        ("baton", "bare"),
        kafka_subscribe.measure,
    ),
    "consume-classic": Scenario(
        "a classic queue to a no-op handler, beside a bare consumer",
        ("baton", "bare"),
        partial(rabbitmq_subscribe.measure, queue_type="classic"),
    ),
    "consume-quorum": Scenario(
        "a quorum queue to a no-op handler, beside a bare consumer",
        ("baton", "bare"),
        partial(rabbitmq_subscribe.measure, queue_type="quorum"),
    ),
    "redis": Scenario(
        "deduplication in Redis, beside a loop with a round trip per message",
        ("baton", "loop"),
        redis_dedup.measure,
    ),
    "memory-one-key": Scenario(
        "the in-memory outbox to a no-op handler, with one key",
        ("baton",),
        partial(memory.measure, keys=1),
    ),
    "memory-keys": Scenario(
        "the in-memory outbox to a no-op handler, with 10,000 keys",
        ("baton",),
        partial(memory.measure, keys=10_000),
    ),
    "memory-keyless": Scenario(
        "the in-memory outbox to a no-op handler, with no keys",
        ("baton",),
        partial(memory.measure, keys=0),
    ),
    "kafka-tenfold": Scenario(
        "ten times the backlog of kafka-100, for peak memory",
        ("baton",),
        partial(kafka_backlog.measure, per_transaction=100, scale=10),
    ),
}
