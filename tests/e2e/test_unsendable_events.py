"""An event that cannot be sent is parked, whatever the cause, and holds only its own key."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from support.audit import assert_at_least_once, assert_exactly_once, ids
from support.kafka import Topic
from support.marks import on_brokers_and_file
from support.names import unique
from support.parking import parked_ids, reasons, wait_until_parked, without
from support.waiting import wait_until

NO_AUTO_CREATE = "allow.auto.create.topics=false&topic.metadata.propagation.max.ms=500"


class Backlog:
    """One bad event, with good ones before and after it, on its key and on others."""

    def __init__(self, db, topic, /, **bad_columns):
        self.db = db
        self.before = db.fill(topic, 50)
        self.bad = db.insert(**{"topic": topic, "key": "k1"} | bad_columns)
        self.after = db.fill(topic, 50)
        self.events = [*self.before, self.bad, *self.after]
        self.held = [event for event in (self.bad, *self.after) if event.key == self.bad.key]
        self.audit = assert_exactly_once

    def assert_parks(self, relay, sink, cause):
        relay.ends(3)
        assert parked_ids(self.db) == ids(self.held)
        assert cause in reasons(self.db)[self.bad.id]
        self.audit(sink.read(), without(self.events, self.held))

    def mend(self, column, value):
        self.db.sql(f"UPDATE baton.parked SET {column} = %s WHERE id = %s", value, self.bad.row_id)

    def check(self, baton, sink, *flags, cause, fix):
        """A restart does not skip the event, and after the fix everything arrives in order."""
        for _ in range(2):
            self.assert_parks(baton.run(self.db, sink, "--drain", *flags), sink, cause)
        fix()
        baton.drain(self.db, sink, *flags)
        assert parked_ids(self.db) == []
        self.audit(sink.read(), self.events)


def test_event_over_the_topics_limit(baton, db, make_topic):
    topic = make_topic().create({"max.message.bytes": "2000"})
    Backlog(db, topic.topic, payload="x" * 3000).check(
        baton, topic, cause="too large", fix=lambda: topic.alter({"max.message.bytes": "100000"})
    )


@pytest.mark.parametrize("limit", ["client", "topic"])
@pytest.mark.parametrize("followers", [2, 200])
def test_nothing_overtakes_a_first_event_that_is_too_large(baton, db, make_topic, limit, followers):
    topic = make_topic(partitions=1)
    topic.create({"max.message.bytes": "2000"} if limit == "topic" else {})
    url = topic.url + ("?message.max.bytes=2000" if limit == "client" else "")
    events = [db.insert(topic.topic, "k0", payload="x" * 3000)]
    events += db.fill(topic.topic, followers, keys=1)
    relay = baton.drain(db, url, code=3)
    assert any(events[0].id in line and "too large" in line for line in relay.lines("warning"))
    assert topic.read() == []
    assert parked_ids(db) == ids(events)
    assert list(reasons(db)) == ids(events[:1])
    topic.alter({"max.message.bytes": "100000"})
    baton.drain(db, topic)
    assert_exactly_once(topic.read(), events)


def test_only_the_large_event_of_a_batch_is_parked(baton, db, make_topic):
    topic = make_topic(partitions=1).create({"max.message.bytes": "2000"})
    Backlog(db, topic.topic, key="own", payload="x" * 3000).assert_parks(
        baton.run(db, topic, "--drain"), topic, "too large"
    )


@pytest.mark.parametrize("name", ["no spaces", ""])
def test_illegal_kafka_topic(baton, db, topic, name):
    backlog = Backlog(db, topic.topic, topic=name)
    backlog.held = [backlog.bad]
    backlog.assert_parks(baton.run(db, topic, "--drain"), topic, "no Kafka topic name")


def cpu_ticks(relay):
    fields = Path(f"/proc/{relay.popen.pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def wait_until_idle(db, relay):
    """Waits for a second in which the relay spends under a fifth of its time on a CPU."""

    def idle():
        before = cpu_ticks(relay)
        db.sql("SELECT pg_sleep(1)")
        return cpu_ticks(relay) - before < 20

    wait_until(idle, "the relay to go idle")


def check_bad_topic(baton, db, url, bad, good, cause, fix):
    stuck = db.insert(bad.topic, "k1")
    events = db.fill(good.topic, 1000)
    relay = baton.run(db, url)
    assert_exactly_once(good.wait_for(events), events)
    wait_until_parked(db, [stuck])
    assert cause in reasons(db)[stuck.id].lower()
    wait_until_idle(db, relay)
    fix()
    wait_until_parked(db, [])
    relay.stop()
    assert_exactly_once(bad.read(), [stuck])
    assert_exactly_once(good.read(), events)


def test_missing_kafka_topic(baton, db, topic, make_topic):
    missing = make_topic()
    url = f"{topic.url}?{NO_AUTO_CREATE}"
    check_bad_topic(baton, db, url, missing, topic, missing.topic, fix=missing.create)


def test_forbidden_kafka_topic(baton, db, secure_kafka, cleanup):
    denied, allowed = (cleanup.enter_context(closing(Topic(secure_kafka))) for _ in range(2))
    secure_kafka.deny_write(denied.create().topic)
    check_bad_topic(
        *(baton, db, secure_kafka.url_for(), denied, allowed.create(), "authoriz"),
        fix=lambda: secure_kafka.allow_write(denied.topic),
    )


def test_unroutable_event(baton, db, obstacle):
    bad = db.fill(obstacle.topic, 20, keys=1)
    good = db.fill(obstacle.open.topic, 20, keys=1)
    baton.drain(db, obstacle, code=3)
    assert parked_ids(db) == ids(bad)
    reason = reasons(db)[bad[0].id]
    assert "unroutable" in reason and obstacle.topic in reason
    assert_exactly_once(obstacle.open.read(), good)
    obstacle.remove()
    baton.drain(db, obstacle)
    assert_exactly_once(obstacle.sink.read(), bad)


def test_unroutable_events_can_be_dropped(baton, db, obstacle):
    db.fill(obstacle.topic, 20, keys=2)
    good = db.fill(obstacle.open.topic, 20, keys=2)
    relay = baton.drain(db, obstacle, "--unroutable", "drop")
    assert sum("dropping unroutable" in line for line in relay.lines("warning")) == 1
    assert parked_ids(db) == []
    assert_exactly_once(obstacle.open.read(), good)
    obstacle.remove()
    later = db.fill(obstacle.topic, 2, keys=2)
    baton.drain(db, obstacle)
    assert_exactly_once(obstacle.sink.read(), later)


def test_dropping_also_clears_what_was_parked_as_unroutable(baton, db, obstacle):
    db.fill(obstacle.topic, 20, keys=2)
    baton.drain(db, obstacle, code=3)
    baton.drain(db, obstacle, "--unroutable", "drop")
    assert parked_ids(db) == []


def test_missing_exchange(baton, db, queue):
    exchange = unique("exchange")
    backlog = Backlog(db, queue.topic, key="own", type=exchange)
    # The broker closes the channel, and with it go the confirms of what it has already stored.
    backlog.audit = assert_at_least_once
    flags = ["--exchange", "{type|or(baton)}"]
    backlog.check(baton, queue, *flags, cause=exchange, fix=lambda: queue.bind(exchange))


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


@pytest.mark.parametrize("may_reject", ["true", "false"])
def test_event_over_rabbitmqs_limit(baton, db, rabbitmq, queue, may_reject):
    def set_limit(size):
        # RabbitMQ 3 reads the first, and 4 the second.
        setting = f"application:set_env(rabbit, max_message_size, {size})"
        rabbitmq.command(
            "ctl", "eval", f"{setting}, persistent_term:put(max_message_size, {size})."
        )

    # Other tests stay below this limit, in case a failure leaves it in place.
    set_limit(4 << 20)
    backlog = Backlog(db, queue.topic, payload="x" * (5 << 20))
    backlog.audit = assert_at_least_once
    flags = ["--queues-may-reject", may_reject]
    backlog.check(baton, queue, *flags, cause="larger than", fix=lambda: set_limit(128 << 20))


@on_brokers_and_file
def test_event_whose_key_cannot_be_rendered(baton, db, sink):
    backlog = Backlog(db, sink.topic, key="own")
    db.sql("UPDATE baton.outbox SET type = key WHERE id <> %s", backlog.bad.row_id)
    flags = ["--key", "{type}", "--shards", 3]
    backlog.check(baton, sink, *flags, cause="no type", fix=lambda: backlog.mend("type", "own"))


def test_event_that_matches_no_sink_is_parked_only_in_its_pipeline(baton, db, make_file):
    picky, other = make_file(), make_file()
    backlog = Backlog(db, "orders", topic="stray")
    backlog.held = [backlog.bad]
    sink = {"url": picky, "topics": ["orders"]}
    pipelines = [{"name": "picky", "to": [sink]}, {"name": "other", "to": other}]
    relay = baton.run_file({"defaults": {"from": db}, "pipelines": pipelines}, "--drain")
    backlog.assert_parks(relay, picky, "no sink takes its topic")
    assert_exactly_once(other.read(), backlog.events)
