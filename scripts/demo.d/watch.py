"""Consumes the demo's events, shows them arriving, and compares them with what was written."""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import pika
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

TOPIC = "orders"
PARTITIONS = 4
SAMPLES = 5
POLL_S = 0.1
# How long the broker must be silent before events count as missing, or as having no surplus.
MISSING_AFTER_S = 15.0
COMPLETE_AFTER_S = 0.5


@dataclass
class Event:
    key: str
    type: str
    payload: str


# None stands for a poll that found nothing.
Stream = Iterator[Event | None]


def subscribe_rabbitmq(url: str) -> Stream:
    channel = pika.BlockingConnection(pika.URLParameters(url)).channel()
    channel.exchange_declare("baton", "topic", durable=True)
    channel.queue_declare(TOPIC, durable=True)
    channel.queue_bind(TOPIC, "baton", TOPIC)
    deliveries = channel.consume(TOPIC, auto_ack=True, inactivity_timeout=POLL_S)
    return (
        Event(properties.headers["key"], properties.type, body.decode()) if method else None
        for method, properties, body in deliveries
    )


def subscribe_kafka(url: str) -> Stream:
    settings = {"bootstrap.servers": urlsplit(url).netloc}
    admin = AdminClient(settings)
    admin.create_topics([NewTopic(TOPIC, PARTITIONS, 1)], operation_timeout=30)[TOPIC].result()
    consumer = Consumer({**settings, "group.id": "demo", "enable.auto.commit": False})
    consumer.assign([TopicPartition(TOPIC, n, OFFSET_BEGINNING) for n in range(PARTITIONS)])

    def events() -> Stream:
        while True:
            record = consumer.poll(POLL_S)
            if record is None:
                yield None
            elif record.error():
                raise KafkaException(record.error())
            else:
                event_type = dict(record.headers())["type"]
                yield Event(record.key().decode(), event_type.decode(), record.value().decode())

    return events()


@dataclass
class Tally:
    """An order's versions must arrive as 1, 2, 3: anything else is a gap, a repeat or a swap."""

    received: int = 0
    out_of_sequence: int = 0
    versions: dict[str, int] = field(default_factory=dict)

    def add(self, event: Event) -> None:
        version = json.loads(event.payload)["version"]
        self.received += 1
        self.out_of_sequence += version != self.versions.get(event.key, 0) + 1
        self.versions[event.key] = version


class Meter:
    """Shows the rate: in place on a terminal, otherwise as one line a second."""

    def __init__(self) -> None:
        self.in_place = sys.stdout.isatty()
        self.interval_s = 0.25 if self.in_place else 1.0
        self.shown_at = time.monotonic()
        self.shown_count = 0

    def update(self, count: int) -> None:
        now = time.monotonic()
        if count < SAMPLES:
            self.shown_at, self.shown_count = now, count
        elif now - self.shown_at >= self.interval_s:
            rate = (count - self.shown_count) / (now - self.shown_at)
            line = f"  {count:>7,} received {rate:>8,.0f} events/s"
            print(line, end="\r" if self.in_place else "\n", flush=True)
            self.shown_at, self.shown_count = now, count

    def clear(self) -> None:
        if self.in_place:
            print("\033[K", end="")


def watch(stream: Stream, written_file: Path) -> Tally:
    tally, meter = Tally(), Meter()
    active_at = time.monotonic()
    for event in stream:
        if event:
            tally.add(event)
            if tally.received <= SAMPLES:
                print(f"  {event.key:<12} {event.type:<13} {event.payload}", flush=True)
        if event or not written_file.exists():
            active_at = time.monotonic()
        else:
            complete = tally.received >= int(written_file.read_text())
            if time.monotonic() - active_at > (COMPLETE_AFTER_S if complete else MISSING_AFTER_S):
                break
        meter.update(tally.received)
    meter.clear()
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="amqp:// or kafka:// URL of the broker")
    parser.add_argument("--ready", type=Path, required=True, help="file to create once subscribed")
    parser.add_argument(
        "--written", type=Path, required=True, help="file that will appear with the final count"
    )
    arguments = parser.parse_args()

    subscribe = subscribe_kafka if arguments.url.startswith("kafka:") else subscribe_rabbitmq
    stream = subscribe(arguments.url)
    arguments.ready.touch()
    tally = watch(stream, arguments.written)

    written = int(arguments.written.read_text())
    print(
        f"{written:,} events written, {tally.received:,} received, "
        f"{tally.out_of_sequence:,} out of sequence"
    )
    return 0 if 0 < written == tally.received and not tally.out_of_sequence else 1


if __name__ == "__main__":
    sys.exit(main())
