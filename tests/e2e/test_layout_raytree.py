"""RayTree's outbox. The expected bodies come from its .NET serializers."""

import gzip
import io
import json
import uuid

import brotli
import lz4.block
import msgpack
import pytest

from support.layouts import Outbox, assert_partitioned_as_by_dotnet, set_properties
from support.parking import reasons

ID = "00112233-4455-6677-8899-aabbccddeeff"
ROW = {
    "id": 42,
    "entity_id": "7",
    "change_type": "Insert",
    "timestamp": "2026-01-02 03:04:05.123456+00",
    "correlation_id": ID,
    "entity_type": "Shop.Product",
    "state_id": 7,
    "state_name": "Widget",
    "state_price": "19.99",
}
JSON = (
    b'{"state":{"id":7,"name":"Widget","price":19.99},"id":42,"entityType":"Shop.Product",'
    b'"entityId":"7","changeType":0,"timestamp":"2026-01-02T03:04:05.123456Z","version":1,'
    b'"correlationId":"00112233-4455-6677-8899-aabbccddeeff","published":false}'
)
PROTOBUF = bytes.fromhex(
    "4a130a11080712065769646765741a0508cf0f1804082a120c53686f702e50726f647563741a013720002a0b08"
    "80dca2f1b3ede43e100530013a12093322110055447766118899aabbccddeeff4000"
)
STATE = {"Id": 7, "Name": "Widget", "Price": "19.99"}


@pytest.fixture
def outbox(baton, empty_db):
    outbox = Outbox(baton, empty_db, "raytree", "product_outbox")
    empty_db.sql(
        "ALTER TABLE product_outbox ADD state_id integer NOT NULL, ADD state_name text, "
        "ADD state_price numeric NOT NULL"
    )
    outbox.insert(**ROW)
    return outbox


def test_kafka_records_and_partitions(outbox, make_topic):
    topic = make_topic(name="entity_changes", raw=True, partitions=5).create()
    outbox.db.sql(
        "INSERT INTO product_outbox (entity_id, change_type, entity_type, state_id, state_price) "
        "SELECT n, 'Delete', 'Shop.Product', n, 1 FROM generate_series(101, 140) n"
    )
    outbox.drain(topic)

    (record,) = (record for record in topic.read() if record.key() == b"Shop.Product:7")
    assert record.value() == JSON
    assert record.headers() == [
        ("entity_type", b"Shop.Product"),
        ("entity_id", b"7"),
        ("change_type", b"Insert"),
        ("correlation_id", uuid.UUID(ID).bytes_le),
        ("version", b"1"),
        ("timestamp", b"2026-01-02T03:04:05.1234560Z"),
    ]
    assert outbox.column("published") == [True] * 41
    assert_partitioned_as_by_dotnet(topic)


def test_the_urls_topic_and_partitioner_win(outbox, make_topic):
    topic = make_topic(raw=True, partitions=5).create()
    outbox.drain(f"{topic.url}/{topic.topic}?partitioner=murmur2")
    (record,) = topic.read()
    assert record.partition() != topic.partitions_by_default_client([record.key()])[record.key()]


def test_rabbitmq_messages(outbox, make_queue):
    queue = make_queue().bind("entity_changes", "change.Shop.Product.*")
    outbox.insert(**ROW | {"id": 43, "change_type": "Update", "version": 2})
    outbox.drain(queue, "--compressor", "gzip")

    insert, update = queue.read()
    assert gzip.decompress(insert.payload) == JSON
    assert (insert.topic, update.topic) == (
        "change.Shop.Product.insert",
        "change.Shop.Product.update",
    )
    assert update.headers["version"] == 2
    assert set_properties(insert) == {
        "delivery_mode": 2,
        "content_type": "application/octet-stream",
        "message_id": ID,
        "timestamp": 1767323045,
        "headers": {
            "entity_type": "Shop.Product",
            "entity_id": "7",
            "change_type": "Insert",
            "version": 1,
        },
    }


def test_each_form_of_body(outbox, make_file):
    old = {"generation": "old"}
    forms = {
        "lz4": {"compressor": "lz4"},
        "lz4_old": {"compressor": "lz4", "raytree": old},
        "brotli": {"compressor": "brotli"},
        "msgpack": {"serializer": "msgpack"},
        "msgpack_old": {"serializer": "msgpack", "raytree": old | {"type_name": "Shop.Change"}},
        "protobuf": {"serializer": "protobuf"},
        "renamed": {"raytree": {"properties": {"state_name": "Title"}}},
        "cloudevents": {"envelope": "cloudevents", "serializer": "raw"},
    }
    files = {name: make_file() for name in forms}
    for name in forms:
        outbox.db.sql(f"CREATE TABLE public.{name} (LIKE product_outbox INCLUDING ALL)")
        outbox.db.sql(f"INSERT INTO {name} TABLE product_outbox")
    pipelines = [outbox.pipeline(files[n], name=n, table=n, **forms[n]) for n in forms]
    outbox.baton.run_file({"pipelines": pipelines}, "--drain").ends()

    body = {name: file.read()[0].payload for name, file in files.items()}
    assert lz4.block.decompress(body["lz4"]) == JSON
    assert lz4.block.decompress(body["lz4_old"], uncompressed_size=1000) == JSON
    assert brotli.decompress(body["brotli"]) == JSON
    assert msgpack.unpackb(body["msgpack"])["State"] == STATE
    type_name, fields = msgpack.Unpacker(io.BytesIO(msgpack.unpackb(body["msgpack_old"]).data))
    assert type_name == "Shop.Change" and fields["State"] == STATE
    assert body["protobuf"] == PROTOBUF
    assert json.loads(body["renamed"])["state"] == {"id": 7, "title": "Widget", "price": 19.99}
    assert body["cloudevents"] == JSON
    assert files["cloudevents"].read()[0].headers["content-type"] == "application/json"


def test_row_that_raytree_cannot_express_is_parked(outbox, file):
    other = str(uuid.uuid4())
    outbox.insert(
        **ROW | {"id": 1, "entity_id": "8", "correlation_id": other, "state_price": "NaN"}
    )
    outbox.drain(file, code=3)
    assert [message.id for message in file.read()] == [ID]
    assert "state_price" in reasons(outbox.db)[other]


def test_table_that_does_not_fit_is_refused(outbox, file):
    outbox.db.sql("ALTER TABLE product_outbox DROP change_type")
    outbox.baton.run(outbox.db, file, *outbox.flags).fails(1, "change_type")
