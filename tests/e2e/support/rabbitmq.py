"""Makes and reads RabbitMQ queues."""

from contextlib import contextmanager

import pika

from support.events import Message
from support.names import unique
from support.proxy import Proxy
from support.sink import Sink
from support.waiting import wait_until

MARKER = "end of queue"


class Queue(Sink):
    """A durable queue. It takes events only after bind()."""

    def __init__(self, server, arguments=None, vhost=None):
        self.server = server
        self.url = f"{server.url}/{vhost}" if vhost else server.url
        self.topic = self.name = unique("queue")
        self.messages = []
        self.reader = None
        with self.channel() as channel:
            channel.queue_declare(self.name, durable=True, arguments=arguments)

    def connect(self):
        return pika.BlockingConnection(pika.URLParameters(f"{self.url}?heartbeat=0"))

    @contextmanager
    def channel(self):
        with self.connect() as connection:
            yield connection.channel()

    def bind(self, exchange="baton", routing_key=None, exchange_type="topic"):
        with self.channel() as channel:
            channel.exchange_declare(exchange, exchange_type, durable=True)
            channel.queue_bind(self.name, exchange, routing_key or self.topic)
        return self

    def proxy(self):
        proxy = Proxy(self.server.port)
        proxy.url = self.url.replace(f":{self.server.port}", f":{proxy.port}")
        return proxy

    def receive(self, _channel, method, properties, body):
        if properties.app_id == MARKER:
            self.at_marker = True
            return
        headers = dict(properties.headers or {})
        # Quorum queues add this.
        headers.pop("x-delivery-count", None)
        self.messages.append(
            Message(
                id=properties.message_id,
                topic=method.routing_key,
                key=headers.pop("key", None),
                type=properties.type,
                headers=headers,
                payload=body,
                native=(method, properties),
            )
        )

    def send_marker(self):
        self.reader.connection.process_data_events()
        try:
            self.reader.basic_publish("", self.name, b"", pika.BasicProperties(app_id=MARKER))
        except pika.exceptions.NackError:
            return False
        return True

    def reached_marker(self):
        self.reader.connection.process_data_events(0.02)
        return self.at_marker

    def read(self):
        """A queue has no end offset, so this reads up to a marker of its own.

        The first call starts a consumer, which does not survive a restart of the broker.
        """
        if not self.reader:
            self.reader = self.connect().channel()
            self.reader.confirm_delivery()
            self.reader.basic_consume(self.name, self.receive, auto_ack=True)
        self.at_marker = False
        wait_until(self.send_marker, "room in the queue")
        wait_until(self.reached_marker, "the end of the queue")
        return list(self.messages)

    def close(self):
        if self.reader:
            self.reader.connection.close()
        with self.channel() as channel:
            channel.queue_delete(self.name)
