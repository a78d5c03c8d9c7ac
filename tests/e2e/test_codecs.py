"""Serializers, compressors and CloudEvents, as independent libraries read them."""

import gzip
import json
import random
import re
import subprocess
from datetime import datetime
from pathlib import Path

import brotli
import lz4.frame
import msgpack
import pytest
import zstandard

from support.layouts import set_properties
from support.marks import on_brokers_and_file
from support.parking import parked_ids, reasons
from support.rabbitmq import Queue
from support.waiting import assert_stays

DECOMPRESS = {
    "gzip": gzip.decompress,
    "lz4": lz4.frame.decompress,
    "br": brotli.decompress,
    "zstd": zstandard.ZstdDecompressor().decompress,
}


def content_of(message):
    """The content type and encoding, which are properties on RabbitMQ and otherwise headers."""
    if isinstance(message.native, tuple):
        assert not {"content-type", "content-encoding"} & set(message.headers)
        return message.native[1].content_type, message.native[1].content_encoding
    return message.headers.get("content-type"), message.headers.get("content-encoding")


@pytest.mark.parametrize("sink", ["topic", "queue"], indirect=True)
def test_compressed_payloads_are_named_and_decode_to_the_original(baton, db, sink):
    noise = random.Random(1).randbytes(300_000)
    payloads = [b"", b"x", b"abc" * 400_000, noise, None]
    events = [db.insert(sink.topic, payload_bytes=payload) for payload in payloads]
    names = ("gzip", "lz4", "brotli", "zstd")
    config = {
        "defaults": {"from": db, "to": sink, "compressor": "gzip"},
        "pipelines": [{"name": "gzip"}] + [{"name": n, "compressor": n} for n in names[1:]],
    }
    baton.run_file(config, "--drain").ends()

    found = {}
    for message in sink.read():
        content_type, encoding = content_of(message)
        assert content_type is None
        body = DECOMPRESS[encoding](message.payload) if encoding else message.payload
        found.setdefault(encoding, []).append((message.id, body))
        assert len(message.payload or "") < len(noise) + 1000
    tombstone = (events.pop().id, b"" if isinstance(sink, Queue) else None)
    assert found.pop(None) == [tombstone] * len(names)
    assert found == {name: [(e.id, e.payload) for e in events] for name in DECOMPRESS}


@on_brokers_and_file
def test_serializer_is_named_and_parks_what_it_cannot_take(baton, db, sink):
    value = {"total": 19.5, "big": 2**63, "lines": [1, None, "é"]}
    stale = json.dumps({"Content-Type": "text/plain", "tenant": "acme"})
    good = db.insert(sink.topic, key="a", type="Placed", headers=stale, payload=json.dumps(value))
    bad = db.insert(sink.topic, key="b", payload='{"total": }')
    behind = db.insert(sink.topic, key="b", payload="1")
    baton.drain(db, sink, "--serializer", "msgpack", "--compressor", "zstd", code=3)

    (message,) = sink.read()
    assert (message.id, message.key, message.type) == (good.id, "a", "Placed")
    assert message.headers["tenant"] == "acme" and "Content-Type" not in message.headers
    assert content_of(message) == ("application/vnd.msgpack", "zstd")
    assert msgpack.unpackb(DECOMPRESS["zstd"](message.payload)) == value
    assert parked_ids(db) == [bad.id, behind.id]
    assert "msgpack" in reasons(db)[bad.id] and "offset 10" in reasons(db)[bad.id]

    # What was parked is the event as it was written, so other settings can send it.
    baton.parked(db, "retry", "--all").ends()
    baton.drain(db, sink)
    assert [message.payload for message in sink.read()[1:]] == [bad.payload, behind.payload]


def write_cloud_events(db, topic):
    own = {"ce_source": "urn:shop", "ce_subject": "7", "content-type": "text/xml", "tenant": "acme"}
    typed = db.insert(topic, type="Placed", headers=json.dumps(own), payload="<a/>")
    bare = db.insert(topic, payload=None)
    return (
        typed,
        bare,
        [row[0] for row in db.sql("SELECT created_at FROM baton.outbox ORDER BY id")],
    )


def test_cloudevents_on_kafka(baton, db, make_topic):
    topic = make_topic(raw=True).create()
    typed, bare, times = write_cloud_events(db, topic.topic)
    baton.drain(db, topic, "--envelope", "cloudevents")

    records = topic.read()
    assert [(r.key(), r.value()) for r in records] == [(b"k", b"<a/>"), (b"k", None)]
    headers = [{name: value.decode() for name, value in r.headers()} for r in records]
    assert [len(r.headers()) for r in records] == [len(h) for h in headers]
    assert [datetime.fromisoformat(h.pop("ce_time")) for h in headers] == times
    assert headers == [
        {
            "ce_specversion": "1.0",
            "ce_id": typed.id,
            "ce_source": "urn:shop",
            "ce_type": "Placed",
            "ce_subject": "7",
            "content-type": "text/xml",
            "tenant": "acme",
        },
        {
            "ce_specversion": "1.0",
            "ce_id": bare.id,
            "ce_source": f"/{topic.topic}",
            "ce_type": topic.topic,
        },
    ]


def test_cloudevents_on_rabbitmq(baton, db, queue):
    typed, bare, times = write_cloud_events(db, queue.topic)
    baton.drain(db, queue, "--envelope=cloudevents", "--cloudevents-source", "/café 100%/{key}")

    first, second = (set_properties(message) for message in queue.read())
    sent = [datetime.fromisoformat(p["headers"].pop("cloudEvents_time")) for p in (first, second)]
    assert sent == times
    assert first == {
        "delivery_mode": 2,
        "message_id": typed.id,
        "type": "Placed",
        "content_type": "text/xml",
        "headers": {
            "cloudEvents_specversion": "1.0",
            "cloudEvents_id": typed.id,
            "cloudEvents_source": "urn:shop",
            "cloudEvents_type": "Placed",
            "cloudEvents_subject": "7",
            "key": "k",
            "tenant": "acme",
        },
    }
    assert second["headers"]["cloudEvents_id"] == bare.id
    assert second["headers"]["cloudEvents_source"] == "/caf%C3%A9%20100%25/k"


def test_sinks_are_chosen_by_headers(baton, db, make_file):
    europe, rest = make_file(), make_file()
    regions = ["eu-west", "us-east", "eu-north"]
    west, east, north = (db.insert("t", r, headers=json.dumps({"region": r})) for r in regions)
    lost = db.insert("t")
    to = [
        {"url": europe, "match_headers": {"region": "eu-*"}},
        {"url": rest, "match_headers": {"region": "*"}},
    ]
    baton.run_file({"pipelines": [{"from": db, "to": to}]}, "--drain").ends(3)
    assert [message.id for message in europe.read()] == [west.id, north.id]
    assert [message.id for message in rest.read()] == [east.id]
    assert reasons(db) == {lost.id: 'no sink takes its topic "t" without header region'}
    baton.run_file({"pipelines": [{"from": db, "to": to[::-1]}]}).fails(2, "no event would reach")


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--serializer avro", "raw|json|msgpack|protobuf"),
        ("--compressor raytree-lz4", "none|gzip|lz4|brotli|zstd"),
        ("--envelope soap", "cloudevents"),
        ("--cloudevents-source /shop", "needs envelope to be cloudevents"),
        ("--envelope cloudevents --cloudevents-source {shop}", "unknown field"),
        ("--layout brighter --brighter-version 8", "--brighter-version: expected 10|9"),
        ("--layout raytree", "no default table"),
        (
            "--layout raytree --table t --serializer msgpack --raytree-generation old",
            "--raytree-generation: RayTree's old MessagePack format needs raytree.type_name",
        ),
    ],
)
def test_bad_settings_are_refused(baton, closed_port, flags, cause):
    baton.run(f"postgres://127.0.0.1:{closed_port}/shop", "stdout", *flags.split()).fails(2, cause)


def test_memory_stays_bounded_when_small_payloads_grow_large(baton, empty_db):
    """Expansion repeats the long name in each object, which makes 4 KB into 1 MB."""
    payload = json.dumps({"rows": [{"n" * 1000: 1}] + [{}] * 900})
    empty_db.sql(
        "CREATE TABLE outbox (id bigint PRIMARY KEY, aggregatetype text, aggregateid text,"
        " payload text)"
    )
    empty_db.sql("INSERT INTO outbox SELECT n, 't', n, %s FROM generate_series(1, 600) n", payload)
    flags = ["--layout=debezium", "--mode=delete"]
    baton.init(empty_db, *flags)
    flags += ["--debezium-value=json", "--debezium-expand", "--threads=2"]
    relay = baton.run(empty_db, "stdout", *flags, stdout=subprocess.PIPE).wait_until_relaying()
    status = Path(f"/proc/{relay.popen.pid}/status")

    def peak_kib():
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1])

    assert_stays(lambda: peak_kib() < 200 << 10, 1.5, "memory to stay low while nothing is read")
    sent = [json.loads(relay.popen.stdout.readline())["key"] for _ in range(30)]
    assert sent == [str(n) for n in range(1, 31)]
    relay.kill()
