"""Brighter's outbox, sent as its sweeper sends it."""

import json
import struct
from decimal import Decimal

import pytest

from support.layouts import Outbox, assert_partitioned_as_by_dotnet, set_properties
from support.names import unique
from support.parking import reasons
from support.waiting import wait_until

TIME = "2026-01-02 03:04:05.123456+00"
SECONDS = 1767323045
ID = "0a1b2c3d-0000-4fff-8000-00000000000f"
OTHER_ID = "0a1b2c3d-0000-4fff-8000-000000000010"
NO_ID = "00000000-0000-0000-0000-000000000000"

BAG = """{"Tenant": "a\\"b", "Count": -7, "Paid": true, "Price": 19.90, "Big": 5000000000,
    "Gone": null, "Nested": {"a": [1, "\\u00e9", {}]}, "MessageType": "x", "HandledCount": 3,
    "ReplyTo": "bag", "DeliveryTag": 9, "paramore.brighter.ProducerTopic": "local"}"""

FULL = {
    "messageid": ID,
    "messagetype": "MT_EVENT",
    "timestamp": TIME,
    "correlationid": "c1",
    "replyto": "replies",
    "contenttype": "application/json",
    "partitionkey": "order:7",
    "workflowid": "w",
    "headerbag": BAG,
    "body": '{"é": 1}',
    "source": "http://shop",
    "type": "shop.placed",
    "dataschema": "http://shop/schema",
    "subject": "7",
    "traceparent": "00-ab-cd-01",
    "tracestate": "k=v",
    "baggage": "a=b",
}
BARE = {"messageid": "not-a-uuid", "timestamp": TIME, "partitionkey": "", "baggage": "", "body": ""}

VERSION_9 = """CREATE TABLE outbox (id bigserial PRIMARY KEY, messageid uuid UNIQUE NOT NULL,
    topic varchar(255), messagetype varchar(32), timestamp timestamptz, correlationid uuid,
    replyto varchar(255), contenttype varchar(128), dispatched timestamptz, headerbag text,
    body text)"""


@pytest.fixture
def outbox(baton, empty_db):
    return Outbox(baton, empty_db, "brighter")


def bind_as_brighter_does(queue, exchange):
    with queue.channel() as channel:
        channel.exchange_declare(exchange, "direct", durable=False)
        channel.queue_bind(queue.name, exchange, queue.topic)
    return queue


def headers_of(record):
    return [(name, value if value is None else value.decode()) for name, value in record.headers()]


def test_kafka_records(outbox, make_topic):
    topic = make_topic(raw=True, partitions=1).create()
    outbox.insert(topic=topic.topic, **FULL)
    outbox.insert(topic=topic.topic, **BARE)
    outbox.insert(topic=topic.topic, messageid="sent", timestamp=TIME, dispatched=TIME)
    outbox.drain(topic)

    full, bare = topic.read()
    assert (full.key(), full.value()) == (b"order:7", FULL["body"].encode())
    assert headers_of(full) == [
        ("MessageType", "MT_EVENT"),
        ("Topic", topic.topic),
        ("MessageId", ID),
        ("TimeStamp", "01/02/2026 03:04:05"),
        ("ContentType", "application/json"),
        ("CorrelationId", "c1"),
        ("PartitionKey", "order:7"),
        ("ReplyTo", "replies"),
        ("x-delay", "0"),
        ("HandledCount", "0"),
        ("ce_id", ID),
        ("ce_specversion", "1.0"),
        ("ce_type", "shop.placed"),
        ("ce_source", "http://shop/"),
        ("ce_time", "2026-01-02T03:04:05.123Z"),
        ("ce_subject", "7"),
        ("ce_dataschema", "http://shop/schema"),
        ("ce_traceparent", "00-ab-cd-01"),
        ("ce_tracestate", "k=v"),
        ("baggage", "a=b"),
        ("content-type", "application/json"),
        ("Tenant", 'a"b'),
        ("Count", "-7"),
        ("Paid", "True"),
        ("Price", "19.90"),
        ("Big", "5000000000"),
        ("Gone", None),
        ("Nested", '{"a": [1, "\\u00e9", {}]}'),
        ("DeliveryTag", "9"),
    ]
    assert (bare.key(), bare.value()) == (b"", b"")
    assert dict(headers_of(bare)) == {
        "MessageType": "MT_NONE",
        "Topic": topic.topic,
        "MessageId": "not-a-uuid",
        "TimeStamp": "01/02/2026 03:04:05",
        "ContentType": "text/plain",
        "x-delay": "0",
        "HandledCount": "0",
        "ce_id": "not-a-uuid",
        "ce_specversion": "1.0",
        "ce_type": "",
        "ce_source": "http://goparamore.io/",
        "ce_time": "2026-01-02T03:04:05.123Z",
        "content-type": "text/plain",
    }
    assert outbox.column("dispatched > now() - interval '1 minute'") == [True, True, False]


def test_keys_keep_their_partitions_and_messages_without_one_are_spread(outbox, make_topic):
    keyed, keyless = (make_topic(raw=True).create() for _ in range(2))
    outbox.db.sql(
        "INSERT INTO outbox (messageid, topic, partitionkey, timestamp, body) "
        "SELECT n, %s, 'k' || n, %s::timestamptz, '' FROM generate_series(1, 40) n UNION ALL "
        "SELECT -n, %s, '', %s, '' FROM generate_series(1, 600) n",
        *(keyed.topic, TIME, keyless.topic, TIME),
    )
    outbox.drain(keyed)
    assert_partitioned_as_by_dotnet(keyed)
    assert len({record.partition() for record in keyless.read()}) > 1


@pytest.mark.parametrize("client, mark", [("async", "_"), ("sync", ":")])
def test_rabbitmq_messages(outbox, make_queue, client, mark):
    queue = bind_as_brighter_does(make_queue(), "paramore.brighter.exchange")
    outbox.insert(topic=queue.topic, **FULL)
    outbox.drain(queue, *(["--brighter-client", client] if client == "sync" else []))

    (message,) = queue.read()
    attributes = {
        "id": ID,
        "specversion": "1.0",
        "type": "shop.placed",
        "source": "http://shop/",
        "time": "2026-01-02T03:04:05.123Z",
        "subject": "7",
        "dataschema": "http://shop/schema",
        "traceparent": "00-ab-cd-01",
    }
    headers = {f"cloudEvents{mark}{name}": value for name, value in attributes.items()} | {
        f"cloudevents{mark}tracestate": "k=v",
        "MessageType": "MT_EVENT",
        "Topic": queue.topic,
        "HandledCount": 0,
        "CorrelationId": "c1",
        "baggage": "a=b",
        "Tenant": 'a"b',
        "Count": -7,
        "Paid": True,
        "Price": Decimal("19.90"),
        "Big": 5000000000,
        "Gone": None,
        "Nested": {"a": [1, "é", {}]},
        "ReplyTo": "bag",
    }
    if client == "async":
        headers["cloudevents_:tracestate"] = "k=v"
    assert message.payload == FULL["body"].encode()
    assert set_properties(message) == {
        "delivery_mode": 2,
        "message_id": ID,
        "timestamp": SECONDS,
        "content_type": "application/json",
        "type": "application/json; charset=utf-8",
        "reply_to": "replies",
        "headers": headers,
    }
    assert message.headers["Paid"] is True


def test_version_9(baton, empty_db, make_topic, make_queue):
    empty_db.sql(VERSION_9)
    outbox = Outbox(baton, empty_db, "brighter")
    queue = bind_as_brighter_does(make_queue(), "paramore.brighter.exchange")
    topic = make_topic(raw=True).create()
    row = {"messagetype": "MT_COMMAND", "timestamp": TIME, "headerbag": '{"n": -2}', "body": "b"}
    outbox.insert(topic=topic.topic, messageid=ID, correlationid=NO_ID, **row)
    outbox.insert(topic=queue.topic, messageid=OTHER_ID, correlationid=ID, **row)
    to = [{"url": topic, "topics": topic.topic}, queue]
    outbox.drain_to(to, brighter={"version": 9})

    assert topic.read()[0].headers() == [
        ("MessageType", b"MT_COMMAND"),
        ("Topic", topic.topic.encode()),
        ("MessageId", ID.encode()),
        ("TimeStamp", struct.pack("<q", SECONDS)),
        ("ContentType", b"text/plain"),
        ("n", struct.pack("<i", -2)),
    ]
    (message,) = queue.read()
    assert (message.id, message.type) == (OTHER_ID, "application/json")
    assert message.headers == {
        "MessageType": "MT_COMMAND",
        "Topic": queue.topic,
        "HandledCount": 0,
        "CorrelationId": ID,
        "n": -2,
    }


def test_missing_exchange_is_declared_as_brighter_does_and_parking_keeps_types(outbox, make_queue):
    queue, exchange = make_queue(), unique("exchange")
    outbox.db.sql("ALTER TABLE outbox ALTER body TYPE bytea USING NULL")
    row = {"topic": queue.topic, "timestamp": TIME, "body": b"\0\xff"}
    outbox.insert(messageid="typed", headerbag='{"n": 1, "s": "1"}', **row)
    outbox.insert(messageid="deep", headerbag='{"d": %s}' % ("[" * 40 + "]" * 40), **row)
    outbox.insert(messageid="broken", headerbag="{", **row)
    url = f"{queue.url}?exchange={exchange}"
    outbox.drain(url, "--retry-attempts=1", code=3)
    why = reasons(outbox.db)
    assert "unroutable" in why["typed"]
    assert "header d: nested more than 32" in why["deep"]
    assert "headerbag" in why["broken"]

    # The broker would refuse this if the exchange had other properties.
    bind_as_brighter_does(queue, exchange)
    outbox.baton.parked(outbox.db, "retry", "--all", *outbox.flags).ends()
    outbox.drain(url, code=3)
    (message,) = queue.read()
    assert (message.id, message.payload) == ("typed", b"\0\xff")
    assert (message.headers["n"], message.headers["s"]) == (1, "1")
    assert set_properties(message)["timestamp"] == SECONDS


def test_exchange_with_other_properties_is_taken_as_it_is(outbox, make_queue):
    exchange = unique("exchange")
    queue = make_queue().bind(exchange, exchange_type="topic")
    outbox.insert(topic=queue.topic, **BARE, headerbag=json.dumps({"cloudEvents_type": "bag"}))
    outbox.drain(queue, "--exchange", exchange)
    assert [message.headers["cloudEvents_type"] for message in queue.read()] == ["bag"]


def test_young_messages_are_left_to_the_application(outbox, file):
    outbox.db.sql(
        "INSERT INTO outbox (messageid, topic, timestamp, body) VALUES "
        "('old', 't', now() - interval '6 s', ''), ('young', 't', now() - interval '3 s', '')"
    )
    outbox.baton.run(outbox.db, file, *outbox.flags)
    wait_until(lambda: all(outbox.column("dispatched")), "both to be dispatched")
    assert [message.id for message in file.read()] == ["old", "young"]
    assert outbox.column("dispatched >= timestamp + interval '5 s'") == [True, True]
