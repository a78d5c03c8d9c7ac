"""Envelopes and codecs, as subscribers read them."""

import base64
import gzip
import json
import uuid
from pathlib import Path

import brotli
import lz4.frame
import msgpack
import pika
import pytest
import zstandard
from confluent_kafka import Producer

from support.events import Message
from support.lines import Pipe, write_lines
from support.marks import on_brokers_and_file
from support.names import unique
from support.services import ROOT
from support.waiting import TIMEOUT_S

ID = "00112233-4455-6677-8899-aabbccddeeff"
ENTITY = {"entity_type": "Shop.Product", "entity_id": "7", "change_type": "Insert"}
VECTOR = json.loads((ROOT / "tests/data/raytree-vectors.json").read_text())["cases"][0]
BODIES = {name: bytes.fromhex(body) for name, body in VECTOR["bodies"].items()}
TYPES = {"Id": "integer", "Name": "text", "Price": "numeric"}
COMPRESS = {
    "gzip": gzip.compress,
    "br": lambda data: brotli.compress(data, quality=1),
    "lz4": lz4.frame.compress,
    "zstd": zstandard.ZstdCompressor().compress,
}


def line(body, headers, **members):
    return {"payload_base64": base64.b64encode(body).decode(), "headers": headers, **members}


def source_of(sink):
    """Reads what was sent to the sink."""
    if sink.url.startswith("kafka"):
        return f"{sink.url}/{sink.topic}?group={unique('group')}"
    return f"{sink.url}?queue={sink.name}" if sink.url.startswith("amqp") else sink.url


def produce(topic, *records):
    producer = Producer(topic.client_settings)
    for headers, body in records:
        producer.produce(topic.topic, body, b"Shop.Product:7", headers=headers)
    assert producer.flush(TIMEOUT_S) == 0


def publish(queue, body, **properties):
    with queue.channel() as channel:
        channel.confirm_delivery()
        channel.basic_publish("", queue.name, body, pika.BasicProperties(**properties))


@on_brokers_and_file
def test_every_codec_and_envelope_comes_back(baton, tmp_path, sink, make_file):
    """The headers are those of `baton track`, which must not be taken for RayTree's."""
    codecs = [
        ("baton", "raw", "none"),
        ("baton", "json", "gzip"),
        ("baton", "msgpack", "lz4"),
        ("baton", "protobuf", "brotli"),
        ("cloudevents", "raw", "zstd"),
        ("cloudevents", "msgpack", "none"),
    ]
    expected = []
    for envelope, serializer, compressor in codecs:
        name, payload = unique("id"), "text" if serializer == "raw" else '{"a":[1,"é"]}'
        members = {"id": name, "topic": sink.topic, "key": "k", "type": "Insert"}
        source = write_lines(tmp_path, [members | {"headers": ENTITY, "payload": payload}])
        flags = ("--envelope", envelope, "--serializer", serializer, "--compressor", compressor)
        baton.run(source, sink, *flags).ends()
        headers = ENTITY | ({} if serializer == "raw" else {"content-type": "application/json"})
        if envelope == "cloudevents":
            headers["ce_source"] = f"/{sink.topic}"
        expected.append(Message(name, sink.topic, "k", "Insert", headers, payload.encode()))
    output = make_file()
    baton.drain(source_of(sink), output)
    assert output.read() == expected


@on_brokers_and_file
def test_raytree_s_envelope_comes_back(baton, tmp_path, sink, make_file):
    members = {"id": ID, "topic": sink.topic, "headers": ENTITY | {"version": 1}, "payload": "{}"}
    source = write_lines(tmp_path, [members])
    baton.run(source, sink, "--envelope", "raytree", "--compressor", "lz4").ends()
    output = make_file()
    baton.drain(source_of(sink), output, "--decode-compressor", "lz4")
    (message,) = output.read()
    message.headers.pop("timestamp", None)
    headers = ENTITY | {"version": "1"}
    assert message == Message(ID, sink.topic, "Shop.Product:7", "Insert", headers, b"{}")


def test_raytree_s_records_without_an_id_are_all_handled(baton, topic, file):
    guids = [uuid.UUID(ID).bytes_le] * 2 + [bytes(16)] * 2 + [b"short"] * 2
    records = [(ENTITY | {"correlation_id": guid}, BODIES["json"]) for guid in guids]
    produce(topic, *records, (ENTITY, BODIES["json"]), (ENTITY, BODIES["json"]))
    baton.drain(source_of(topic), file)
    assert sorted(str(message.id) for message in file.read()) == [ID] + ["None"] * 6
    assert all(message.headers == ENTITY for message in file.read())


@pytest.mark.parametrize(
    "serializer, compressor, forms",
    [
        ("json", "gzip", ["json_gzip"]),
        ("json", "brotli", ["json_brotli"]),
        ("json", "lz4", ["json_lz4_new", "json_lz4_old"]),
        ("msgpack", "none", ["msgpack", "msgpack_old"]),
        ("protobuf", "none", ["protobuf"]),
    ],
)
def test_raytree_s_bodies_become_its_json(baton, tmp_path, file, serializer, compressor, forms):
    lines = [line(BODIES[form], ENTITY | {"correlation_id": str(uuid.uuid4())}) for form in forms]
    decode = {"serializer": serializer, "compressor": compressor, "raytree": {"types": TYPES}}
    pipeline = {"from": write_lines(tmp_path, lines), "to": file, "decode": decode}
    baton.run_file({"pipelines": [pipeline]}).ends()
    assert [json.loads(m.payload) for m in file.read()] == [json.loads(BODIES["json"])] * len(forms)


def test_a_raytree_body_in_another_form_names_the_settings(baton, tmp_path, file):
    source = write_lines(tmp_path, [line(BODIES["json_gzip"], ENTITY | {"correlation_id": ID})])
    baton.run(source, file).fails(1, "line 1", "not JSON", "decode.compressor")


def test_a_named_envelope_overrides_recognition(baton, tmp_path, make_file):
    headers = ENTITY | {"correlation_id": ID}
    source, output = write_lines(tmp_path, [line(b"text", headers)]), make_file()
    baton.run(source, output, "--decode-envelope", "baton").ends()
    assert output.read() == [Message(None, "events", None, None, headers, b"text")]
    source = write_lines(tmp_path, [line(b"{}", {})])
    baton.run(source, make_file(), "--decode-envelope", "raytree").fails(1, "change_type")


def test_cloudevents_of_other_producers_over_amqp(baton, queue, file):
    attributes = {"specversion": "1.0", "id": "9", "type": "made", "source": "/s", "subject": "x"}
    headers = {f"cloudEvents:{name}": value for name, value in attributes.items()}
    publish(queue, b"<a/>", headers=headers, content_type="text/xml")
    baton.drain(source_of(queue), file)
    kept = {"ce_source": "/s", "ce_subject": "x", "content-type": "text/xml"}
    assert file.read() == [Message("9", queue.name, None, "made", kept, b"<a/>")]


@pytest.mark.parametrize(
    "headers, flags",
    [
        ({"content-type": "application/avro"}, ()),
        ({"content-type": "application/vnd.msgpack", "content-encoding": "snappy"}, ()),
        (
            {"content-type": "application/protobuf", "content-encoding": "br"},
            ["--decode-keep-body"],
        ),
    ],
)
def test_other_types_and_encodings_pass_untouched(baton, tmp_path, file, headers, flags):
    baton.run(write_lines(tmp_path, [line(b"\xc1\xff", headers)]), file, *flags).ends()
    assert file.read() == [Message(None, "events", None, None, headers, b"\xc1\xff")]


def test_a_damaged_body_is_a_dead_letter_as_it_came(baton, tmp_path, file, make_file):
    body = gzip.compress(msgpack.packb({"a": "long"})[:-1])
    headers = {"content-type": "application/vnd.msgpack", "content-encoding": "gzip"}
    source, dead = write_lines(tmp_path, [line(body, headers, id="1")]), make_file()
    baton.run(source, file, "--dead-letters", dead.url).ends()
    (letter,) = dead.read()
    assert (letter.id, letter.payload, file.read()) == ("1", body, [])
    assert letter.headers.items() >= headers.items()
    assert "line 1: its body is not MessagePack" in letter.headers["baton-dead-reason"]


@pytest.mark.parametrize("encoding", COMPRESS)
def test_the_size_limit_counts_after_expansion(baton, tmp_path, file, encoding):
    bodies = (COMPRESS[encoding](b"x" * size) for size in (4096, 4097))
    source = write_lines(tmp_path, [line(b, {"content-encoding": encoding}) for b in bodies])
    baton.run(source, file, "--decode-max-size", "4KiB").fails(1, "line 2", "limit of 4096 bytes")
    assert [message.payload for message in file.read()] == [b"x" * 4096]


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_a_body_of_gigabytes_is_refused_at_the_limit(baton, tmp_path, cleanup, file, encoding):
    """Frames may follow each other, and these come to 4 GiB."""
    bomb = COMPRESS[encoding](bytes(8 << 20)) * 512
    pipe = Pipe(tmp_path)
    cleanup.callback(pipe.close)
    relay = baton.run(pipe, file, "--on-failure", "skip").wait_until_relaying()
    pipe.write([line(bomb, {"content-encoding": encoding}), {"id": "next"}])
    relay.wait_for_log("more than the limit of 67108864 bytes")
    file.wait_for([Message("next", *[None] * 5)])
    status = Path(f"/proc/{relay.popen.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) < 1 << 20  # in KiB


def test_cloudevents_are_duplicates_only_within_their_source(baton, tmp_path, file):
    sources = ["/a", "/b", "/a"]
    lines = [line(b"x", {"ce_specversion": "1.0", "ce_id": "1", "ce_source": s}) for s in sources]
    baton.run(write_lines(tmp_path, lines), file).ends()
    assert [message.headers["ce_source"] for message in file.read()] == ["/a", "/b"]
