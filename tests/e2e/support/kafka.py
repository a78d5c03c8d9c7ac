"""Makes and reads Kafka topics."""

import struct

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from support.events import Message
from support.names import unique
from support.proxy import Proxy
from support.sink import Sink
from support.waiting import TIMEOUT_S, wait_until


def decode(data):
    return None if data is None else data.decode()


def to_message(record):
    pairs = record.headers()
    headers = {name: decode(value) for name, value in pairs}
    assert len(headers) == len(pairs), f"a header is repeated: {pairs}"
    return Message(
        id=headers.pop("id"),
        topic=record.topic(),
        key=decode(record.key()),
        type=headers.pop("type", None),
        headers=headers,
        payload=record.value(),
        native=record,
    )


def create_topics(topics):
    """Sooner than one by one."""
    new = [NewTopic(topic.topic, len(topic.next_offsets), 1) for topic in topics]
    for future in topics[0].admin.create_topics(new).values():
        future.result(TIMEOUT_S)


class Topic(Sink):
    """It exists only after create(). With `raw`, read() gives the client's own records."""

    def __init__(self, server, name=None, partitions=3, raw=False):
        self.raw = raw
        self.server = server
        self.url = server.url
        self.topic = name or unique("topic")
        self.next_offsets = [0] * partitions
        self.messages = []
        self.consumer = None
        self.client_settings = {"bootstrap.servers": f"127.0.0.1:{server.port}", "log_level": 0}
        self.admin = AdminClient(self.client_settings)

    def create(self, settings=None):
        topic = NewTopic(self.topic, len(self.next_offsets), 1, config=settings or {})
        self.admin.create_topics([topic])[self.topic].result(TIMEOUT_S)
        wait_until(self.exists, "the topic")
        wait_until(self.end_offsets, "the topic's leaders")
        return self

    def exists(self):
        return self.topic in self.admin.list_topics(timeout=TIMEOUT_S).topics

    def alter(self, settings):
        resource = ConfigResource("topic", self.topic, set_config=settings)
        self.admin.alter_configs([resource])[resource].result(TIMEOUT_S)

        def applied():
            (future,) = self.admin.describe_configs([ConfigResource("topic", self.topic)]).values()
            current = future.result(TIMEOUT_S)
            return all(current[name].value == value for name, value in settings.items())

        wait_until(applied, "the topic's new settings")

    def proxy(self):
        """Clients go where the broker's metadata points, so the proxy puts its own port there."""
        proxy = Proxy(self.server.port)
        real, own = (b"127.0.0.1" + struct.pack(">i", p) for p in (self.server.port, proxy.port))
        proxy.edit_reply = lambda data: data.replace(real, own)
        proxy.url = f"kafka://127.0.0.1:{proxy.port}"
        return proxy

    def partitions(self):
        numbers = range(len(self.next_offsets))
        return [TopicPartition(self.topic, number, OFFSET_BEGINNING) for number in numbers]

    def partitions_by_default_client(self, keys):
        """Where librdkafka's defaults, which .NET's client keeps, put each key. It writes them."""
        found = {}
        producer = Producer(self.client_settings)
        for key in keys:
            producer.produce(
                self.topic,
                b"",
                key,
                on_delivery=lambda _, r: found.update({r.key(): r.partition()}),
            )
        assert producer.flush(TIMEOUT_S) == 0
        return found

    def end_offsets(self):
        self.consumer = self.consumer or Consumer(
            self.client_settings
            | {
                "group.id": unique("group"),
                "enable.auto.commit": False,
                "fetch.wait.max.ms": 20,
                "fetch.error.backoff.ms": 20,
                "reconnect.backoff.max.ms": 200,
            }
        )
        try:
            return [self.consumer.get_watermark_offsets(p, 2)[1] for p in self.partitions()]
        except (KafkaException, TypeError):  # a timeout gives None
            return None

    def reached(self, ends):
        while records := self.consumer.consume(10000, 0):
            for record in records:
                if not record.error():
                    self.messages.append(record if self.raw else to_message(record))
                    self.next_offsets[record.partition()] = record.offset() + 1
        return all(offset >= end for offset, end in zip(self.next_offsets, ends))

    def read(self):
        ends = wait_until(self.end_offsets, "the topic's end offsets")
        if not self.consumer.assignment():
            self.consumer.assign(self.partitions())
        wait_until(lambda: self.reached(ends), "the end of the topic")
        return list(self.messages)

    def close(self):
        if self.consumer:
            self.consumer.close()
        self.admin = self.consumer = None
