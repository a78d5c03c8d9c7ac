"""A consumer group that baton reads a topic in, and a producer for that topic."""

from confluent_kafka import Consumer, Producer, TopicPartition

from support.events import Event
from support.names import unique
from support.waiting import TIMEOUT_S, wait_until


class Group:
    def __init__(self, topic):
        self.topic = topic
        self.name = unique("group")
        self.url = self.url_at(topic.url)
        self.dead_topic = f"{topic.topic}.{self.name}.dead"
        self.written = 0
        self.producer = Producer(topic.client_settings | {"enable.idempotence": True})
        self.watcher = Consumer(topic.client_settings | {"group.id": self.name})

    def url_at(self, server_url):
        address, _, properties = server_url.partition("?")
        # The broker's least session timeout, and quick heartbeats for quick rebalances.
        quick = "session.timeout.ms=6000&heartbeat.interval.ms=100"
        return f"{address}/{self.topic.topic}?group={self.name}&{quick}&{properties}".rstrip("&")

    def write(self, count, keys=20, size=20, producer=None, **options):
        producer = self.producer if producer is None else producer
        events = []
        for number in range(self.written, self.written + count):
            payload = str(number).ljust(size, ".").encode()
            event = Event(number, f"{self.name}-{number}", f"k{number % keys}", payload)
            headers = [("id", event.id), ("type", "Noted"), ("origin", "test")]
            producer.produce(self.topic.topic, payload, event.key, headers=headers, **options)
            events.append(event)
        self.written += count
        assert producer.flush(TIMEOUT_S) == 0
        return events

    def committed(self):
        """0 for a partition without an offset."""
        partitions = [TopicPartition(p.topic, p.partition) for p in self.topic.partitions()]
        return [max(p.offset, 0) for p in self.watcher.committed(partitions, TIMEOUT_S)]

    def wait_until_committed(self):
        wait_until(lambda: self.committed() == self.topic.end_offsets(), "all to be committed")

    def close(self):
        self.watcher.close()
        self.producer = None
