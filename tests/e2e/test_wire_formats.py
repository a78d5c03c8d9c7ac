"""What an event looks like when it arrives."""

import json

from support.audit import assert_exactly_once
from support.events import Message
from support.marks import on_all_sinks, on_brokers_and_file, on_sinks
from support.rabbitmq import Queue


def relay_one(baton, db, sink, **columns):
    db.insert(sink.topic, **columns)
    baton.drain(db, sink)
    (message,) = sink.read()
    return message


@on_sinks("kafka", "rabbitmq", "quorum", "file", "stdout")
def test_every_field_arrives_with_the_writers_message_id(baton, db, sink):
    id = "0a1b2c3d-0000-4fff-8000-00000000000f"
    payload = '{ "total":  19.990 , "total": 1e2 }\n'
    message = relay_one(
        baton,
        db,
        sink,
        message_id=id,
        key="order:42",
        type="OrderPlaced",
        headers='{"tenant": "acme"}',
        payload=payload,
    )
    assert message == Message(
        id, sink.topic, "order:42", "OrderPlaced", {"tenant": "acme"}, payload.encode()
    )


@on_all_sinks
def test_null_differs_from_empty(baton, db, sink):
    null = db.insert(sink.topic, key=None, payload=None, headers="null")
    empty = db.insert(sink.topic, key="", type="", payload="", headers='{"h": ""}')
    no_bytes = db.insert(sink.topic, payload_bytes=b"", headers="{}")
    baton.drain(db, sink)
    tombstone = b"" if isinstance(sink, Queue) else None
    assert {message.id: message for message in sink.read()} == {
        null.id: Message(null.id, sink.topic, None, None, {}, tombstone),
        empty.id: Message(empty.id, sink.topic, "", "", {"h": ""}, b""),
        no_bytes.id: Message(no_bytes.id, sink.topic, "k", None, {}, b""),
    }


@on_all_sinks
def test_payloads_arrive_byte_for_byte(baton, db, sink):
    binaries = [bytes(range(256)), b"\0", b"\xff", b"\xc0\x80", b"\xed\xa0\x80", b"\xe2\x82"]
    events = [db.insert(sink.topic, payload_bytes=binary) for binary in binaries]
    events.append(db.insert(sink.topic, payload="".join(map(chr, range(1, 256))) + "\u2028😀"))
    baton.drain(db, sink)
    assert_exactly_once(sink.read(), events)


def test_lines_use_base64_only_for_what_is_not_utf8(baton, db, file):
    db.insert(file.topic, payload_bytes=b"\xff\x00")
    db.insert(file.topic, payload_bytes="é".encode())
    baton.drain(db, file)
    bodies = [{k: v for k, v in m.native.items() if "payload" in k} for m in file.read()]
    assert bodies == [{"payload_base64": "/wA="}, {"payload": "é"}]


@on_all_sinks
def test_headers_are_strings_or_json_text(baton, db, sink):
    strings = {'q"\\/\n': 'a"b\\c/\b\f\n\r\t\x01\x7f', "é😀": "日本😀", "looks": '{"a": 1}'}
    others = {
        "big": "123456789012345678901234567890.000000000000000000001",
        "negative": "-1.50",
        "yes": "true",
        "nothing": "null",
        "list": '[1, "]\\"", []]',
        "object": '{"a": {"b": "},\\\\"}}',
    }
    members = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in strings.items()]
    members += [f'"{name}": {text}' for name, text in others.items()]
    message = relay_one(baton, db, sink, headers="{" + ",".join(members) + "}")
    assert message.headers == strings | others


@on_brokers_and_file
def test_hundreds_of_headers_arrive(baton, db, sink):
    headers = {f"h{n}": str(n) for n in range(500)}
    assert relay_one(baton, db, sink, headers=json.dumps(headers)).headers == headers


CLASHING = {"id": "theirs", "type": "theirs", "key": "theirs"}


def test_own_kafka_headers_win_a_clash(baton, db, topic):
    event = db.insert(topic.topic, type="Ours", headers=json.dumps(CLASHING))
    baton.drain(db, topic)
    assert topic.read() == [Message(event.id, topic.topic, "k", "Ours", {"key": "theirs"}, b"body")]


def test_own_rabbitmq_header_wins_a_clash(baton, db, queue):
    event = db.insert(queue.topic, type="Ours", headers=json.dumps(CLASHING))
    baton.drain(db, queue)
    kept = {"id": "theirs", "type": "theirs"}
    assert queue.read() == [Message(event.id, queue.topic, "k", "Ours", kept, b"body")]


@on_all_sinks
def test_latin1_database_is_sent_as_utf8(baton, make_database, sink):
    db = make_database("ENCODING 'LATIN1' TEMPLATE template0")
    baton.init(db)
    text = db.insert(sink.topic, key="clé", type="Größe", headers='{"ñ": "ÿ"}', payload="café")
    binary = db.insert(sink.topic, key="clé", payload_bytes=b"caf\xe9")
    baton.drain(db, sink)
    assert sink.read() == [
        Message(text.id, sink.topic, "clé", "Größe", {"ñ": "ÿ"}, "café".encode()),
        Message(binary.id, sink.topic, "clé", None, {}, b"caf\xe9"),
    ]


@on_brokers_and_file
def test_keys_and_types_may_be_any_unicode(baton, db, sink):
    message = relay_one(baton, db, sink, key="注文:'😀\"\n", type="Заказ\t")
    assert (message.key, message.type) == ("注文:'😀\"\n", "Заказ\t")
