"""The table of Trendyol's OutboxService, moved to PostgreSQL."""

import json
import uuid

import pytest

from support.layouts import Outbox, assert_partitioned_as_by_dotnet, set_properties
from support.names import unique
from support.parking import reasons
from support.waiting import wait_until

RABBITMQ, KAFKA = 1, 2
ENTERED, IN_PROGRESS, DELIVERED, CANCELLED = 1, 2, 3, 99

QUOTED_TABLE = """CREATE SCHEMA "Shop"; CREATE TABLE "Shop"."Outbox" (
    "Id" bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, "EventId" text NOT NULL,
    "Body" text NOT NULL, "Exchange" text NOT NULL, "StatusId" smallint NOT NULL,
    "BrokerTypeId" bigint, "PickedDate" timestamp, "DeliveredDate" timestamp,
    "DeliveryCount" smallint, "CreatedBy" text, "CreatedDate" timestamp(3))"""


@pytest.fixture
def outbox(baton, empty_db):
    return Outbox(baton, empty_db, "trendyol")


def insert(outbox, exchange, body="{}", event_id="e", **columns):
    return outbox.insert(Exchange=exchange, Body=body, EventId=event_id, **columns)


def bound_exchange(queue):
    name = unique('Shop.Events:Order"Placed')
    queue.bind(name, exchange_type="fanout")
    return name


def test_each_row_goes_to_its_broker(outbox, make_topic, make_queue):
    topic, queue = make_topic(raw=True).create(), make_queue()
    exchange = bound_exchange(queue)
    body = ' {"a b": [1.50, "\\\\", "\\" é"],\n "n": 12345678901234567890123} '
    insert(outbox, topic.topic, "not JSON", BrokerTypeId=KAFKA)
    insert(outbox, exchange, body, BrokerTypeId=RABBITMQ)
    insert(outbox, exchange, "2", StatusId=IN_PROGRESS, PickedDate="now", DeliveryCount=4)
    insert(outbox, exchange, "3")
    insert(outbox, exchange, StatusId=DELIVERED)
    insert(outbox, exchange, StatusId=CANCELLED)
    insert(outbox, exchange, event_id="unknown", BrokerTypeId=7)
    insert(outbox, exchange, "not JSON", event_id="bad")
    outbox.drain_to([topic, queue], code=3)

    (record,) = topic.read()
    assert (record.key(), record.value(), record.headers()) == (b"e", b"not JSON", None)
    first, *others = queue.read()
    assert set_properties(first) == {"delivery_mode": 2, "message_id": str(uuid.UUID(first.id))}
    assert first.topic == ""
    wrapper = {
        "messageId": first.id,
        "exchangeName": exchange,
        "destinationAddress": f"rabbitmq://127.0.0.1/{exchange}",
        "messageType": [f"urn:message:{exchange}"],
    }
    compact = '{"a b":[1.50,"\\\\","\\" é"],"n":12345678901234567890123}'
    start = json.dumps(wrapper, separators=(",", ":"))[:-1]
    assert first.payload.decode() == f'{start},"message":{compact}}}'
    assert [json.loads(message.payload)["message"] for message in others] == [2, 3]
    assert len({message.id for message in queue.read()}) == 3

    assert outbox.column("StatusId") == [DELIVERED] * 5 + [CANCELLED] * 3
    assert outbox.column("DeliveryCount") == [1, 1, 5, 1, None, None, 1, 1]
    assert outbox.column("DeliveredDate >= PickedDate") == [True] * 4 + [None] * 4
    not_json, unknown = sorted(reasons(outbox.db).values())
    assert 'BrokerTypeId "7"' in unknown and "not JSON" in not_json


def test_status_1_exports_a_row_again_with_the_same_id(outbox, make_queue):
    queue = make_queue()
    insert(outbox, bound_exchange(queue))
    outbox.drain(queue)
    outbox.db.sql("UPDATE outbox SET StatusId = 1, DeliveredDate = NULL, DeliveryCount = NULL")
    outbox.drain(queue)
    first, second = queue.read()
    assert first == second
    assert outbox.column("(StatusId, DeliveryCount)::text") == ["(3,1)"]


def test_exchanges_are_declared_on_first_use_and_after_removal(outbox, make_queue):
    queue, other = make_queue(), make_queue()
    fresh, foreign = unique("fresh"), unique("foreign")
    with other.channel() as channel:
        channel.exchange_declare(foreign, "fanout", durable=False)
        channel.queue_bind(other.name, foreign)
    for number in range(20):
        insert(outbox, fresh if number == 10 else foreign, str(number), event_id=str(number % 3))
    outbox.baton.run(outbox.db, queue, *outbox.flags, "--retry-attempts=1")

    def expect_parked_then_delivered(count):
        wait_until(lambda: CANCELLED in outbox.column("StatusId"), "a parked row")
        assert all("unroutable" in reason for reason in reasons(outbox.db).values())
        with queue.channel() as channel:
            channel.exchange_declare(fresh, passive=True)
        # The broker would refuse this if it were not a durable fanout exchange.
        queue.bind(fresh, exchange_type="fanout")
        wait_until(lambda: set(outbox.column("StatusId")) == {DELIVERED}, "all to be delivered")
        assert len(queue.read()) == count

    expect_parked_then_delivered(1)
    assert len(other.read()) == 19
    with queue.channel() as channel:
        channel.exchange_delete(fresh)
    insert(outbox, fresh)
    expect_parked_then_delivered(2)


def test_keys_keep_their_partitions_from_a_table_with_quoted_names(baton, empty_db, make_topic):
    empty_db.sql(QUOTED_TABLE)
    outbox = Outbox(baton, empty_db, "trendyol", '"Shop"."Outbox"')
    topic = make_topic(raw=True, partitions=5).create()
    empty_db.sql(
        'INSERT INTO "Shop"."Outbox" ("EventId", "Body", "Exchange", "StatusId", "BrokerTypeId") '
        "SELECT md5(n::text), n, %s, 1, 2 FROM generate_series(1, 40) n",
        topic.topic,
    )
    outbox.drain(topic)
    assert len(topic.read()) == 40
    assert_partitioned_as_by_dotnet(topic)


def test_a_corrected_row_replaces_its_parked_event(outbox, make_queue):
    queue = make_queue()
    queue.bind(queue.topic, exchange_type="fanout")
    bad = insert(outbox, queue.topic, body="{")
    insert(outbox, queue.topic, body="2")
    outbox.drain(queue, code=3)
    outbox.db.sql("UPDATE outbox SET Body = '1', StatusId = 1 WHERE Id = %s", bad)
    relay = outbox.baton.run(outbox.db, queue, *outbox.flags)
    wait_until(lambda: set(outbox.column("StatusId")) == {DELIVERED}, "both to be delivered")
    relay.stop()
    assert [json.loads(message.payload)["message"] for message in queue.read()] == [1, 2]
    assert not reasons(outbox.db)
