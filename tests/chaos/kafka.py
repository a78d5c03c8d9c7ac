"""A cluster of three Kafka brokers, with one replicated topic."""

from contextlib import closing, suppress
from dataclasses import replace

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from records import Arrival
from waiting import TIMEOUT_S, wait_until
from writers import TOPIC

PARTITIONS = 3


def to_arrival(record):
    message_id = dict(record.headers() or []).get("id")
    parts = (record.key(), message_id, record.value())
    return Arrival(*((part or b"").decode(errors="replace") for part in parts))


class Kafka:
    names = ("kafka-1", "kafka-2", "kafka-3")
    sink_settings: dict = {}

    def __init__(self, services):
        self.services = services

    def start(self):
        self.services("start", *self.names)
        self.ports = {name: self.services.port(name) for name in self.names}
        servers = ",".join(f"127.0.0.1:{port}" for port in self.ports.values())
        self.url = f"kafka://{servers}"
        self.settings = {
            "bootstrap.servers": servers,
            "log_level": 0,
            "reconnect.backoff.max.ms": 500,
            "topic.metadata.refresh.interval.ms": 1000,
        }
        self.admin = AdminClient(self.settings)
        topic = NewTopic(TOPIC, PARTITIONS, 3, config={"min.insync.replicas": "2"})
        self.admin.create_topics([topic])[TOPIC].result(TIMEOUT_S)
        wait_until(self.leaders, "the topic's leaders")

    def leaders(self):
        """The service that leads each partition, or None while any has no leader."""
        with suppress(KafkaException, KeyError):
            cluster = self.admin.list_topics(timeout=2)
            names = {port: name for name, port in self.ports.items()}
            partitions = cluster.topics[TOPIC].partitions
            return [names[cluster.brokers[partitions[n].leader].port] for n in range(PARTITIONS)]

    def aim(self, fault):
        leaders = wait_until(self.leaders, "the topic's leaders")
        name = (leaders if fault.aimed else self.names)[fault.pick % 3]
        return name, name in leaders

    def inflict(self, fault, victim):
        name, leads = victim
        # Longer pauses, since the cluster takes 3 s to replace a silent leader.
        self.services.inflict(replace(fault, seconds=fault.seconds * 1.6), name)
        return f"kafka {fault.action}{' (leader)' if leads else ''}"

    def consumer(self):
        # The client insists on a group, though it joins none.
        consumer = Consumer(
            self.settings
            | {
                "group.id": "audit",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "earliest",
                "fetch.wait.max.ms": 100,
                "fetch.error.backoff.ms": 100,
            }
        )
        consumer.assign([TopicPartition(TOPIC, n, OFFSET_BEGINNING) for n in range(PARTITIONS)])
        return closing(consumer)

    def watch(self, notice, ending):
        with self.consumer() as consumer:
            while not ending.is_set():
                for record in consumer.consume(1000, 0.05):
                    if not record.error():
                        notice(to_arrival(record))

    def read(self):
        arrivals = []
        ended = set()

        def read_some():
            for record in consumer.consume(10000, 0.1):
                if not record.error():
                    arrivals.append((record.partition(), to_arrival(record)))
                elif record.error().code() == KafkaError._PARTITION_EOF:
                    ended.add(record.partition())
            return len(ended) == PARTITIONS

        with self.consumer() as consumer:
            wait_until(read_some, "the end of the topic")
        # Partitions have no order among them, so a key that strays to another counts as garbled.
        homes = {}
        return {
            "topic": [
                arrival if homes.setdefault(arrival.key, n) == n else arrival._replace(key=None)
                for n, arrival in arrivals
            ]
        }
