"""The private RabbitMQ broker, and the queue that the publishers fill."""

import pika

from .services import Service
from .usage import process_cpu_s

EXCHANGE = "baton"
QUEUE = "bench"


class RabbitMq:
    def __init__(self, service: Service) -> None:
        self.url = service.url
        self._pid = service.pid
        parameters = pika.URLParameters(service.url)
        # Nothing would answer heartbeats while other scenarios run.
        parameters.heartbeat = 0
        self._connection = pika.BlockingConnection(parameters)
        self._channel = self._connection.channel()

    def close(self) -> None:
        self._channel.queue_delete(QUEUE)
        self._connection.close()

    def cpu_s(self) -> float:
        return process_cpu_s(self._pid)

    def reset(self, queue_type: str) -> None:
        """Leaves an empty durable queue that takes all that the exchange gets."""
        self._channel.queue_delete(QUEUE)
        self._channel.exchange_declare(EXCHANGE, "topic", durable=True)
        self._channel.queue_declare(QUEUE, durable=True, arguments={"x-queue-type": queue_type})
        self._channel.queue_bind(QUEUE, EXCHANGE, "#")

    def stored(self) -> int:
        return int(self._channel.queue_declare(QUEUE, passive=True).method.message_count)

    def describe(self) -> dict[str, str]:
        # pika's blocking adapter has no public way to these.
        properties = self._connection._impl.server_properties
        return {name: str(properties[name]) for name in ("version", "platform")}
