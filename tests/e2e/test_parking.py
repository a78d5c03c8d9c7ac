"""Parked keys wait, recover by themselves, and keep their order through every kind of restart."""

import signal
import time

import pytest

from support.audit import assert_at_least_once, assert_exactly_once, ids
from support.load import Load
from support.marks import on_obstacles
from support.parking import (
    assert_nothing_was_parked,
    only,
    parked_ids,
    reasons,
    wait_until_parked,
    without,
)
from support.waiting import assert_stays, wait_until

FULL = "parking is full"


def parked_count(db):
    return db.value("SELECT count(*) FROM baton.parked")


def wait_for_more_parked(db, count):
    goal = parked_count(db) + count
    wait_until(lambda: parked_count(db) >= goal, f"{count} more parked events")


def assert_books_are_empty(db):
    assert db.sql("SELECT parked_count, parked_bytes FROM baton.pipelines") == [(0, 0)]


@on_obstacles
def test_fix_during_the_attempts_parks_nothing(baton, db, obstacle):
    events = db.fill(obstacle.topic, 6, keys=2)
    marker = db.insert(obstacle.open.topic)
    policy = ["--retry-attempts", 1000, "--retry-delay", "50ms", "--retry-backoff", 1]
    relay = baton.run(db, obstacle, "--drain", *policy)
    obstacle.open.wait_for([marker])
    assert_stays(lambda: relay.running and not parked_ids(db), 0.7, "more than three attempts")
    obstacle.remove()
    assert_nothing_was_parked(db, relay.ends())
    assert_exactly_once(obstacle.sink.read(), events)


def test_pauses_between_attempts_grow(baton, db, obstacle):
    policy = ["--retry-attempts", 4, "--retry-delay", "100ms", "--retry-backoff", 3]
    baton.run(db, obstacle, *policy).wait_until_relaying()
    start = time.monotonic()
    wait_until_parked(db, [db.insert(obstacle.topic)])
    assert time.monotonic() - start >= 0.1 + 0.3 + 0.9


def test_single_attempt_has_no_pause(baton, db, obstacle):
    event = db.insert(obstacle.topic)
    baton.drain(db, obstacle, "--retry-attempts", 1, "--retry-delay", "1h", code=3)
    assert parked_ids(db) == [event.id]


@on_obstacles
def test_fixing_the_cause_is_enough(baton, db, obstacle):
    relay = baton.run(db, obstacle, "--shards", 2)
    held, flowing = [], []
    for _ in range(2):
        held += db.fill(obstacle.topic, 20, keys=4)
        flowing += db.fill(obstacle.open.topic, 20, keys=4)
        wait_until_parked(db, held)
        assert_exactly_once(obstacle.open.wait_for(flowing), flowing)
    obstacle.remove()
    held += db.fill(obstacle.topic, 20, keys=4)
    obstacle.sink.wait_for(held)
    wait_until_parked(db, [])
    relay.stop()
    assert_exactly_once(obstacle.sink.read(), held)
    assert_books_are_empty(db)


@on_obstacles
def test_busy_keys_become_live_again(baton, db, obstacle):
    db.sql(
        "CREATE SEQUENCE public.parkings;"
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql"
        "    AS $$ BEGIN PERFORM nextval('public.parkings'); RETURN NULL; END $$;"
        "CREATE TRIGGER note AFTER INSERT ON baton.parked FOR EACH ROW EXECUTE FUNCTION note()"
    )

    def flows_without_parking():
        before = db.value("SELECT last_value FROM parkings")
        obstacle.sink.wait_for_more(200)
        return not parked_ids(db) and db.value("SELECT last_value FROM parkings") == before

    relay = baton.run(db, obstacle)
    with Load(db, obstacle.topic) as load:
        wait_for_more_parked(db, 200)
        obstacle.remove()
        wait_until(flows_without_parking, "all keys to be live")
        assert flows_without_parking()
    obstacle.sink.wait_for(load.events)
    relay.stop()
    assert_exactly_once(obstacle.sink.read(), load.events)


@pytest.mark.parametrize("shards", [1, 3])
def test_event_without_a_key_holds_nothing(baton, db, queue, shards):
    relay = baton.run(db, queue, "--shards", shards)
    bad = db.insert(queue.topic, None, type="t" * 256)
    good = db.fill(queue.topic, 50, keys=0)
    wait_until_parked(db, [bad])
    good += db.fill(queue.topic, 50, keys=0)
    queue.wait_for(good)
    relay.stop()
    good += db.fill(queue.topic, 50, keys=0)
    baton.drain(db, queue, "--shards", shards, code=3)
    assert parked_ids(db) == [bad.id]
    assert_exactly_once(queue.read(), good)


def test_parking_keeps_order_when_queues_never_reject(baton, db, obstacle):
    relay = baton.run(db, obstacle, "--queues-may-reject", "false")
    events = db.fill(obstacle.topic, 1000, keys=2)
    flowing = db.fill(obstacle.open.topic, 100, keys=2)
    wait_until_parked(db, events)
    obstacle.remove()
    events += db.fill(obstacle.topic, 1000, keys=2)
    obstacle.sink.wait_for(events)
    relay.stop()
    assert_exactly_once(obstacle.sink.read(), events)
    assert_exactly_once(obstacle.open.read(), flowing)


class Stuck:
    """Keys whose first event RabbitMQ cannot take. Only their holds keep the later ones back."""

    def __init__(self, db, queue, keys=("k0", "k1", "k2")):
        self.db, self.queue = db, queue
        self.events = [db.insert(queue.topic, key, type="t" * 256) for key in keys]
        self.held = list(self.events)
        self.keys = keys

    def write_more(self):
        """Waits until the other keys have arrived and these are parked."""
        self.events += self.db.fill(self.queue.topic, 30, keys=10)
        self.held = [event for event in self.events if event.key in self.keys]
        self.queue.wait_for(without(self.events, self.held))
        wait_until_parked(self.db, self.held)
        assert only(self.queue.read(), self.held) == []

    def mend(self, baton):
        self.db.sql("UPDATE baton.parked SET type = NULL")
        baton.parked(self.db, "retry").ends()
        wait_until_parked(self.db, [])


def test_holds_survive_sigterm_and_changes_of_shards(baton, db, queue):
    stuck = Stuck(db, queue)
    for shards in (1, 4):
        relay = baton.run(db, queue, "--shards", shards)
        stuck.write_more()
        relay.stop()
    relay = baton.run(db, queue, "--shards", 3)
    stuck.write_more()
    stuck.mend(baton)
    relay.stop()
    assert_exactly_once(queue.read(), stuck.events)


def test_holds_survive_a_database_crash(baton, db, postgres, queue):
    stuck = Stuck(db, queue)
    baton.run(db, queue)
    stuck.write_more()
    postgres.command("kill")
    postgres.command("start")
    db.reconnect()
    stuck.write_more()
    stuck.mend(baton)
    assert_at_least_once(queue.read(), stuck.events)


def test_holds_pass_to_a_standby_and_back(baton, db, queue):
    stuck = Stuck(db, queue)
    first = baton.run(db, queue, "--lease", "1s")
    stuck.write_more()
    second = baton.run(db, queue, "--lease", "1s", "--shards", 2).wait_for_log("standing by")
    first.send(signal.SIGSTOP)
    second.wait_until_relaying()
    stuck.write_more()
    first.send(signal.SIGCONT).wait_for_log("lost the lease")
    second.stop()
    stuck.write_more()
    stuck.mend(baton)
    assert_at_least_once(queue.read(), stuck.events)


@on_obstacles
def test_kills_while_parking_and_recovering_lose_nothing(baton, db, obstacle):
    with Load(db, obstacle.topic, writers=2) as load:
        for shards in (1, 2, 3):
            relay = baton.run(db, obstacle, "--shards", shards)
            wait_for_more_parked(db, 150)
            relay.kill()
        obstacle.remove()
        for shards in (2, 1, 3):
            relay = baton.run(db, obstacle, "--shards", shards)
            obstacle.sink.wait_for_more(20)
            relay.kill()
    baton.drain(db, obstacle)
    assert_at_least_once(obstacle.sink.read(), load.events)
    assert_books_are_empty(db)


@pytest.mark.parametrize(
    "broken, cause",
    [
        ({"topics": ["other"]}, "no sink"),
        ({"topic": "{header.region}"}, "region"),
        ({"key": "{header.region}"}, "region"),
    ],
    ids=["no_sink", "topic_template", "key_template"],
)
def test_parked_events_go_first_once_the_configuration_is_fixed(baton, db, file, broken, cause):
    def drain(sink, shards):
        pipeline = {"from": db, "to": [{"url": file} | sink], "shards": shards}
        return baton.run_file({"pipelines": [pipeline]}, "--drain")

    events = db.fill(file.topic, 3000, keys=7)
    drain(broken, 1).ends(3)
    assert parked_ids(db) == ids(events)
    assert cause in reasons(db)[events[0].id]
    events += db.fill(file.topic, 100, keys=7)
    drain({}, 3).ends()
    assert_exactly_once(file.read(), events)
    assert_books_are_empty(db)


def test_keys_that_a_new_template_merges_wait_for_each_other(baton, db, queue):
    bad = db.insert(queue.topic, "acme:1", type="t" * 256)
    baton.drain(db, queue, code=3)
    sibling, stranger = db.insert(queue.topic, "acme:2"), db.insert(queue.topic, "zenith:1")
    flags = ["--key", "{key|before(:)}"]
    baton.drain(db, queue, *flags, code=3)
    assert parked_ids(db) == ids([bad, sibling])
    db.sql("UPDATE baton.parked SET type = NULL")
    baton.drain(db, queue, *flags)
    assert ids(queue.read()) == ids([stranger, bad, sibling])


def test_correcting_the_header_that_a_template_lacked_keeps_order(baton, db, file):
    relay = baton.run(db, file, "--topic", "{header.region}")
    events = [db.insert(file.topic, "k")]
    wait_until_parked(db, events)
    db.sql("""UPDATE baton.parked SET headers = '{"region": "eu"}'""")
    wait_until_parked(db, [])
    events.append(db.insert(file.topic, "k", headers='{"region": "eu"}'))
    file.wait_for(events)
    relay.stop()
    assert_exactly_once(file.read(), events)


def test_many_held_keys_load_after_a_restart_and_recover(baton, db, file):
    keys = 20_000
    events = db.fill(file.topic, keys, keys=keys)
    baton.drain(db, file, "--topic", "{type}", code=3)
    assert parked_count(db) == keys
    events += db.fill(file.topic, keys, keys=keys)
    baton.drain(db, file, "--shards", 2)
    assert_exactly_once(file.read(), events)
    assert_books_are_empty(db)


LIMITS = pytest.mark.parametrize(
    "limit", [("--park-limit", 10), ("--park-limit-size", "10KiB")], ids=["count", "size"]
)


@LIMITS
def test_pipeline_waits_at_the_limit_and_resumes_after_a_fix(baton, db, obstacle, limit):
    events = db.fill(obstacle.topic, 1000, keys=5, size=1024)
    flags = [*limit, "--buffer", "256KiB"]
    baton.run(db, obstacle, *flags).wait_for_log(FULL).stop()
    assert parked_count(db) == 10
    relay = baton.run(db, obstacle, *flags).wait_for_log(FULL)
    assert parked_count(db) == 10
    obstacle.remove()
    obstacle.sink.wait_for(events)
    relay.stop()
    assert_exactly_once(obstacle.sink.read(), events)


@LIMITS
def test_pipeline_at_the_limit_resumes_after_a_discard(baton, db, obstacle, limit):
    events = db.fill(obstacle.topic, 15, keys=1, size=1024)
    relay = baton.run(db, obstacle, "--drain", *limit).wait_for_log(FULL)
    assert parked_ids(db) == ids(events[:10])
    baton.parked(db, "discard", f"..{events[9].row_id}").ends()
    relay.ends(3)
    assert parked_ids(db) == ids(events[10:])
    obstacle.remove()
    baton.drain(db, obstacle)
    assert_exactly_once(obstacle.sink.read(), events[10:])


def test_parked_events_outlive_the_outboxs_clean_up(baton, db, obstacle):
    events = db.fill(obstacle.topic, 10, keys=2)
    events.append(
        db.insert(obstacle.topic, type="T", headers='{"a": "b"}', payload_bytes=b"\0\xff")
    )
    relay = baton.run(db, obstacle, "--retention", "0s")
    wait_until(lambda: db.row_ids() == [], "the outbox to be emptied")
    relay.stop()
    obstacle.remove()
    baton.drain(db, obstacle)
    assert_exactly_once(obstacle.sink.read(), events)
    (last,) = only(obstacle.sink.read(), events[-1:])
    assert (last.type, last.headers) == ("T", {"a": "b"})


def test_pipeline_with_parked_events_cannot_be_forgotten(baton, db, file):
    events = db.fill(file.topic, 3)
    baton.drain(db, file, "--topic", "{type}", code=3)
    baton("forget", "default", "--from", db.url).fails(1, "3 parked events", "discard")
    assert parked_ids(db) == ids(events)
    baton.parked(db, "discard", "--all").ends()
    baton("forget", "default", "--from", db.url).ends()
    assert db.sql("SELECT name FROM baton.pipelines") == []
