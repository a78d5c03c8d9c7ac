"""An event that cannot be sent stops its pipeline, and nothing of its key overtakes it."""

import json

import pytest

from support.audit import assert_at_least_once, assert_exactly_once, ids
from support.marks import on_brokers_and_file
from support.names import unique


class Backlog:
    """One bad event, with good ones before and after it, on its key and on others."""

    def __init__(self, db, topic, /, **bad_columns):
        self.db = db
        self.before = db.fill(topic, 50)
        self.bad = db.insert(**{"topic": topic, "key": "k1"} | bad_columns)
        self.after = db.fill(topic, 50)
        self.events = [*self.before, self.bad, *self.after]

    def assert_stops(self, relay, cause):
        relay.fails(1, f"event {self.bad.row_id} ", self.bad.id, cause)

    def assert_held(self, sink):
        held = [event for event in (self.bad, *self.after) if event.key == self.bad.key]
        assert not set(ids(held)) & set(ids(sink.read()))

    def mend(self, column, value):
        self.db.sql(f"UPDATE baton.outbox SET {column} = %s WHERE id = %s", value, self.bad.row_id)

    def check(self, baton, sink, *flags, cause, fix):
        """A restart does not skip the event, and after the fix everything arrives in order."""
        for _ in range(2):
            self.assert_stops(baton.run(self.db, sink, *flags), cause)
            self.assert_held(sink)
        fix()
        baton.drain(self.db, sink, *flags)
        assert_at_least_once(sink.read(), self.events)


def test_event_over_the_topics_limit(baton, db, make_topic):
    topic = make_topic().create({"max.message.bytes": "2000"})
    Backlog(db, topic.topic, payload="x" * 3000).check(
        baton, topic, cause="too large", fix=lambda: topic.alter({"max.message.bytes": "100000"})
    )


def test_first_event_of_a_partition_over_the_topics_limit(baton, db, make_topic):
    topic = make_topic(partitions=1).create({"max.message.bytes": "2000"})
    bad = db.insert(topic.topic, "k0", payload="x" * 3000)
    db.fill(topic.topic, 200, keys=1)
    baton.run(db, topic).fails(1, bad.id, "too large")
    assert topic.read() == []


def test_event_over_the_clients_limit(baton, db, topic):
    backlog = Backlog(db, topic.topic, payload="x" * 3000)
    backlog.assert_stops(baton.run(db, f"{topic.url}?message.max.bytes=2000"), "too large")
    backlog.assert_held(topic)
    baton.drain(db, topic)
    assert_at_least_once(topic.read(), backlog.events)


@pytest.mark.parametrize("name", ["no spaces", ""])
def test_illegal_kafka_topic(baton, db, topic, name):
    backlog = Backlog(db, topic.topic, topic=name)
    backlog.check(
        baton, topic, cause="no Kafka topic name", fix=lambda: backlog.mend("topic", topic.topic)
    )


def test_missing_kafka_topic(baton, db, make_topic):
    topic = make_topic()
    events = db.fill(topic.topic, 20, keys=1)
    url = f"{topic.url}?allow.auto.create.topics=false&topic.metadata.propagation.max.ms=500"
    baton.run(db, url).fails(1, events[0].id, topic.topic)
    assert not topic.exists()
    topic.create()
    baton.drain(db, url)
    assert_exactly_once(topic.read(), events)


def test_unroutable_event(baton, db, queue):
    unbound = unique("unbound")
    good = db.fill(queue.topic, 20)
    bad = db.fill(unbound, 20, keys=1)
    baton.run(db, queue).fails(1, bad[0].id, "unroutable", unbound)
    queue.bind(routing_key=unbound)
    baton.drain(db, queue)
    messages = queue.read()
    assert_at_least_once([message for message in messages if message.topic == unbound], bad)
    assert_at_least_once([message for message in messages if message.topic != unbound], good)


def test_missing_exchange(baton, db, queue):
    exchange = unique("exchange")
    Backlog(db, queue.topic, type=exchange).check(
        baton,
        queue,
        *("--exchange", "{type|or(baton)}"),
        cause=exchange,
        fix=lambda: queue.bind(exchange),
    )


@pytest.mark.parametrize(
    "column, value, cause",
    [
        ("headers", json.dumps({"h" * 256: "v"}), "255"),
        ("headers", json.dumps({"h": "v" * (128 << 10)}), "key and headers"),
        ("type", "t" * 256, "255"),
    ],
    ids=["header_name", "header_size", "type"],
)
def test_field_too_long_for_amqp(baton, db, queue, column, value, cause):
    backlog = Backlog(db, queue.topic, **{column: value})
    backlog.check(baton, queue, cause=cause, fix=lambda: backlog.mend(column, None))


def test_event_over_rabbitmqs_limit(baton, db, rabbitmq, queue):
    def set_limit(size):
        rabbitmq.command("ctl", "eval", f"application:set_env(rabbit, max_message_size, {size}).")

    # Other tests stay below this limit, in case a failure leaves it in place.
    set_limit(4 << 20)
    backlog = Backlog(db, queue.topic, payload="x" * (5 << 20))
    backlog.check(baton, queue, cause="larger than", fix=lambda: set_limit(128 << 20))


@on_brokers_and_file
def test_missing_template_field(baton, db, sink):
    backlog = Backlog(db, sink.topic)
    db.sql("UPDATE baton.outbox SET type = key WHERE id <> %s", backlog.bad.row_id)
    # Without its type the event has no key, so any later event might share the one it will get.
    backlog.check(
        baton,
        sink,
        *("--key", "{type}", "--shards", 3),
        cause="no type",
        fix=lambda: backlog.mend("type", backlog.bad.key),
    )


def test_event_that_matches_no_sink_stops_only_its_pipeline(baton, db, make_file):
    picky, other = make_file(), make_file()
    backlog = Backlog(db, "orders", topic="stray")
    sink = {"url": picky, "topics": ["orders"]}
    pipelines = [{"name": "picky", "to": [sink]}, {"name": "other", "to": other}]
    config = {"defaults": {"from": db}, "pipelines": pipelines}
    relay = baton.run_file(config).wait_for_log("cannot be sent")
    events = backlog.events + db.fill("orders", 10)
    assert_exactly_once(other.wait_for(events), events)
    backlog.assert_stops(relay.stop(code=1), "no sink takes its topic")
    backlog.assert_held(picky)
    sink["topics"].append("stray")
    baton.run_file(config, "--drain").ends()
    assert_at_least_once(picky.read(), events)
