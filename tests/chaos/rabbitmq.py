"""One RabbitMQ node. A classic and a quorum queue keep every message until the audit, so that
their order and duplicates are the relay's doing and no consumer's."""

from contextlib import suppress

import pika

from records import Arrival
from waiting import TIMEOUT_S, Stuck
from writers import TOPIC

AUDITED = ("classic", "quorum")
WATCHED = "watched"


def to_arrival(properties, body):
    key = (properties.headers or {}).get("key")
    return Arrival(key, properties.message_id, body.decode(errors="replace"))


class RabbitMQ:
    names = ("rabbitmq",)
    sink_settings = {"heartbeat": "1s"}

    def __init__(self, services):
        self.services = services

    def start(self):
        self.url = self.services("start", "rabbitmq")[-1]
        with self.connect() as connection:
            channel = connection.channel()
            channel.exchange_declare("baton", "topic", durable=True)
            for queue, kind in {WATCHED: "classic", **{kind: kind for kind in AUDITED}}.items():
                channel.queue_declare(queue, durable=True, arguments={"x-queue-type": kind})
                channel.queue_bind(queue, "baton", TOPIC)

    def connect(self):
        return pika.BlockingConnection(pika.URLParameters(f"{self.url}?heartbeat=0"))

    def aim(self, _fault):
        return "rabbitmq"

    def inflict(self, fault, victim):
        self.services.inflict(fault, victim)
        return f"rabbitmq {fault.action}"

    def watch(self, notice, ending):
        def receive(channel, method, properties, body):
            notice(to_arrival(properties, body))
            if method.delivery_tag % 100 == 0:
                channel.basic_ack(method.delivery_tag, multiple=True)

        while not ending.wait(0.2):
            with suppress(pika.exceptions.AMQPError, OSError), self.connect() as connection:
                connection.channel().basic_consume(WATCHED, receive)
                while not ending.is_set():
                    connection.process_data_events(0.1)

    def read(self):
        return {f"{queue} queue": self.read_queue(queue) for queue in AUDITED}

    def read_queue(self, queue):
        """A queue has no end offset, so this reads up to a marker of its own."""
        arrivals = []
        with self.connect() as connection:
            channel = connection.channel()
            channel.confirm_delivery()
            channel.basic_publish("", queue, b"", pika.BasicProperties(app_id="audit"))
            channel.basic_qos(prefetch_count=2000)
            for method, properties, body in channel.consume(queue, inactivity_timeout=TIMEOUT_S):
                if not method:
                    break
                if properties.app_id == "audit":
                    return arrivals
                arrivals.append(to_arrival(properties, body))
                if method.delivery_tag % 500 == 0:
                    channel.basic_ack(method.delivery_tag, multiple=True)
        raise Stuck(f"the {queue} queue never reached its end")
