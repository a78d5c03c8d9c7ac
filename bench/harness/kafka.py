"""The private Kafka broker, and the topic that the relays fill."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from .commands import BenchError, say, wait_for
from .services import Service
from .usage import process_cpu_s
from .workload import TOPIC

TIMEOUT_S = 30
TOPIC_SETTINGS = {
    # The broker's own stamps time a run to the millisecond, however seldom we poll.
    "message.timestamp.type": "LogAppendTime",
    "file.delete.delay.ms": "0",
}
# Large batches exercise the broker's code per record, and small ones its code per request.
WARM_UP_EVENTS_BY_BATCH_SIZE = {2000: 1_000_000, 2: 40_000}
WARM_UP_ROUNDS_MAX = 6
SETTLED_COMPILER_S = 0.3


class Kafka:
    def __init__(self, service: Service, partitions: int) -> None:
        self.url = service.url
        self.servers = service.url.removeprefix("kafka://")
        self.partitions = partitions
        self.directory = service.directory
        self.producer_settings: dict[str, str] = {}
        self._service = service
        self._admin = AdminClient(self._settings())
        self._watcher = Consumer(self._settings({"group.id": "bench-watcher"}))

    def _settings(self, more: dict[str, Any] | None = None) -> dict[str, Any]:
        return {"bootstrap.servers": self.servers, "log_level": 3, **(more or {})}

    def produce_by_tls(self) -> None:
        """For the secured service. Watching and verifying stay on its plain listener."""
        port = (self.directory / "tls_port").read_text().strip()
        self.producer_settings = {
            "bootstrap.servers": f"localhost:{port}",
            "broker.address.family": "v4",
            "security.protocol": "ssl",
            "ssl.ca.location": str(self.directory / "ca.pem"),
            "ssl.certificate.location": str(self.directory / "client.pem"),
            "ssl.key.location": str(self.directory / "client.key"),
        }

    def close(self) -> None:
        self._watcher.close()
        # It has no close, and would log errors once the broker stops.
        del self._admin

    def cpu_s(self) -> float:
        return process_cpu_s(self._service.pid)

    def reset(self) -> None:
        """Leaves an empty topic."""
        if self._topic_exists():
            self._admin.delete_topics([TOPIC], operation_timeout=TIMEOUT_S)[TOPIC].result()
            wait_for("the topic to go", lambda: not self._topic_exists(), TIMEOUT_S)
        topic = NewTopic(TOPIC, self.partitions, 1, config=TOPIC_SETTINGS)
        self._admin.create_topics([topic], operation_timeout=TIMEOUT_S)[TOPIC].result()
        wait_for("the topic's leaders", self._topic_is_empty, TIMEOUT_S)

    def _topic_exists(self) -> bool:
        return TOPIC in self._admin.list_topics(timeout=TIMEOUT_S).topics

    def _topic_is_empty(self) -> bool:
        try:
            self._watcher.list_topics(timeout=TIMEOUT_S)
            return self.stored() == 0
        except KafkaException:
            return False

    def stored(self) -> int:
        return sum(
            self._watcher.get_watermark_offsets(TopicPartition(TOPIC, index), TIMEOUT_S)[1]
            for index in range(self.partitions)
        )

    def warm_up(self) -> None:
        """Gets the broker's hot paths compiled, once per broker process."""
        marker = self._service.directory / f"warm-{self._service.pid}"
        if marker.exists():
            return
        say("warming up kafka")
        # A compiler that is still at work would take a third of the machine from a short run.
        for _ in range(WARM_UP_ROUNDS_MAX):
            before_s = self._compiler_cpu_s()
            self.reset()
            for batch_size, events in WARM_UP_EVENTS_BY_BATCH_SIZE.items():
                self._produce(events, batch_size)
            if self._compiler_cpu_s() - before_s < SETTLED_COMPILER_S:
                break
        marker.touch()

    def _compiler_cpu_s(self) -> float:
        total_ns = 0
        for thread in Path(f"/proc/{self._service.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):  # threads come and go
                if "Compiler" in (thread / "comm").read_text():
                    total_ns += int((thread / "schedstat").read_text().split()[0])
        return total_ns / 1e9

    def _produce(self, events: int, batch_size: int) -> None:
        batching = {"enable.idempotence": True, "batch.num.messages": batch_size}
        producer = Producer(self._settings({**batching, **self.producer_settings}))
        value, headers = bytes(256), [("id", bytes(36)), ("type", b"WarmUp")]
        for number in range(events):
            producer.produce(TOPIC, value, str(number), headers=headers)
            if number % 20_000 == 0:
                producer.flush(TIMEOUT_S)
        if producer.flush(TIMEOUT_S):
            raise BenchError("kafka did not store the warm-up events")

    def describe(self) -> dict[str, str]:
        jar = next((self._service.directory / "jars").glob("*kafka_2*.jar"))
        return {"version": jar.stem.rpartition("-")[2]}
