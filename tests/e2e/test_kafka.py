"""What is particular to Kafka: partitions, topics, properties and size limits."""

import zlib
from pathlib import Path

from support.audit import assert_exactly_once
from support.waiting import wait_until

KEYS = ["", "a", "ab", "abc", "abcd", "é", "注文😀", *(f"order:{n}" for n in range(40))]


def partitions_by_key(messages):
    return {message.key: message.native.partition() for message in messages}


def test_keys_go_to_the_partitions_that_the_java_client_chooses(baton, db, kafka, make_topic):
    ours, javas = (make_topic(partitions=7).create() for _ in range(2))
    chosen = kafka.command(
        "ctl",
        Path(__file__).parent / "support/Partitions.java",
        f"127.0.0.1:{kafka.port}",
        javas.topic,
        *(key.encode().hex() for key in KEYS),
    )
    for key in KEYS:
        db.insert(ours.topic, key)
    baton.drain(db, ours, "--shards", 2)
    assert partitions_by_key(ours.read()) == dict(zip(KEYS, map(int, chosen.split()), strict=True))


def test_null_keys_spread_over_all_partitions(baton, db, topic):
    events = db.fill(topic.topic, 10000, keys=0)
    baton.drain(db, topic, "--shards", 2)
    assert_exactly_once(topic.read(), events)
    assert {message.native.partition() for message in topic.read()} == {0, 1, 2}


def test_topic_in_the_url_overrides_the_events(baton, db, topic):
    events = db.fill("not a legal topic", 5)
    baton.drain(db, f"{topic.url}/{topic.topic}")
    assert_exactly_once(topic.read(), events)


def test_missing_topic_is_created_if_the_broker_allows(baton, db, make_topic):
    topic = make_topic(partitions=1)
    events = db.fill(topic.topic, 50)
    baton.drain(db, topic)
    assert_exactly_once(topic.read(), events)


def test_one_live_broker_in_the_list_is_enough(baton, db, topic, closed_port):
    events = db.fill(topic.topic, 5)
    baton.drain(db, topic.url.replace("//", f"//127.0.0.1:{closed_port},"))
    assert_exactly_once(topic.read(), events)


def test_property_in_the_url_takes_effect(baton, db, topic):
    keys = KEYS[1:]
    for key in keys:
        db.insert(topic.topic, key)
    baton.drain(db, f"{topic.url}?partitioner=consistent&acks=all&max.in.flight=1")
    assert partitions_by_key(topic.read()) == {key: zlib.crc32(key.encode()) % 3 for key in keys}


def test_property_in_a_file_takes_effect(baton, db, make_topic):
    topic = make_topic().create({"max.message.bytes": "5000"})
    fits_only_if_compressed = db.insert(topic.topic, payload="a" * 100000)
    sink = {"url": topic, "properties": {"compression.type": "lz4"}}
    baton.run_file({"pipelines": [{"from": db, "to": [sink]}]}, "--drain").ends()
    assert_exactly_once(topic.read(), [fits_only_if_compressed])


def test_small_events_all_pass_a_topic_limit_that_their_batch_exceeds(baton, db, make_topic):
    topic = make_topic().create({"max.message.bytes": "2000"})
    events = db.fill(topic.topic, 3000, keys=100, size=100)
    baton.drain(db, topic)
    assert_exactly_once(topic.read(), events)


def test_small_events_all_pass_a_topic_limit_that_is_lowered_meanwhile(baton, db, topic):
    relay = baton.run(db, topic)
    events = db.fill(topic.topic, 100, size=100)
    topic.wait_for(events)
    topic.alter({"max.message.bytes": "2000"})
    events += db.fill(topic.topic, 1000, size=100)
    wait_until(lambda: not relay.running or len(topic.read()) >= len(events), "all events")
    relay.stop()
    assert_exactly_once(topic.read(), events)
