"""The targets that baton is held to."""

import operator
from dataclasses import dataclass

from .results import Results

COMPARISONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt}


@dataclass(frozen=True)
class Target:
    title: str
    scenario: str
    figure: str
    comparison: str
    limit: float
    # If given, the limit is on baton's figure divided by this relay's.
    relative_to: str | None = None
    # Where that relay's figure comes from, if not from the same scenario.
    relative_in: str | None = None

    def measured(self, results: Results) -> float | None:
        value = results.figure(self.scenario, self.figure)
        if value is None or self.relative_to is None:
            return value
        base = results.figure(self.relative_in or self.scenario, self.figure, self.relative_to)
        return value / base if base else None

    def met(self, results: Results) -> bool | None:
        value = self.measured(results)
        return None if value is None else bool(COMPARISONS[self.comparison](value, self.limit))


KAFKA = ("kafka-100", "kafka-1")
WAL = ("wal-100", "wal-1")
RABBITMQ = ("rabbitmq-classic", "rabbitmq-quorum")
CONSUME = ("consume-classic", "consume-quorum")
MEMORY = ("memory-one-key", "memory-keys", "memory-keyless")

TARGETS = (
    *(Target("rate / Debezium's", s, "events_per_s", ">=", 10, "debezium") for s in KAFKA),
    *(Target("relay CPU, µs/event", s, "relay_cpu_us", "<=", 1.5) for s in KAFKA),
    *(Target("relay CPU, µs/event", s, "relay_cpu_us", "<=", 1) for s in RABBITMQ),
    *(
        Target("database CPU with clean-up, µs/event", s, "database_with_clean_up_cpu_us", "<=", 2)
        for s in KAFKA
    ),
    *(Target("rate / bare publisher's", s, "events_per_s", ">=", 0.95, "bare") for s in RABBITMQ),
    *(Target("rate / bare consumer's", s, "events_per_s", ">=", 0.95, "bare") for s in CONSUME),
    Target("rate / bare consumer's", "consume-kafka", "events_per_s", ">=", 0.8, "bare"),
    Target("rate / round-trip loop's", "redis", "events_per_s", ">=", 5, "loop"),
    *(Target("events/s", s, "events_per_s", ">=", 5_000_000) for s in MEMORY),
    Target("rate / kafka-100's", "kafka-tls", "events_per_s", ">=", 0.6, "baton", "kafka-100"),
    *(Target("rate / Debezium's", s, "events_per_s", ">=", 2, "debezium") for s in WAL),
    Target("rate / polling loop's", "mark", "events_per_s", ">=", 2, "loop"),
    Target("rate / one bare session's", "mark", "events_per_s", ">=", 0.9, "database"),
    Target("p99 / Debezium's", "latency", "p99_ms", "<=", 0.5, "debezium"),
    Target("p99, ms (an aim)", "latency", "p99_ms", "<=", 10),
    Target("relay and database, % of a core", "idle", "together_cpu_percent", "<", 1),
    Target("next event, ms", "idle", "next_event_max_ms", "<=", 50),
    *(
        Target("peak memory, MiB", s, "peak_memory_mib", "<=", 64)
        for s in (*KAFKA, "kafka-tenfold", *RABBITMQ)
    ),
)
