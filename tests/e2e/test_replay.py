"""`baton replay` sends delivered events again, and leaves live delivery alone."""

import signal
import uuid
from dataclasses import replace

import pytest

from support.audit import assert_at_least_once, assert_exactly_once, ids, ids_by_key
from support.load import Load
from support.marks import on_brokers
from support.parking import parked_ids
from support.waiting import wait_until


@pytest.fixture
def events(baton, db, file):
    """Rows 1 to 5, all delivered."""
    events = [
        db.insert("orders.placed", "a", created_at="2020-01-01Z"),
        db.insert("orders.placed", "b", created_at="2020-01-02Z"),
        db.insert("orders_paid", "a", created_at="2020-01-03Z"),
        db.insert("mail", "it's $1", created_at="2020-01-04Z"),
        db.insert("mail", None),
    ]
    baton.drain(db, file)
    return events


def test_filters_choose_events(baton, db, events, make_file):
    def replayed(flags):
        file = make_file()
        baton.replay(db, file, *flags).ends()
        return [ids(events).index(id) + 1 for id in ids(file.read())]

    cases = {
        ("--all",): [1, 2, 3, 4, 5],
        ("--id", "3"): [3],
        ("--id", "2..4"): [2, 3, 4],
        ("--id", "4.."): [4, 5],
        ("--id", "..2"): [1, 2],
        ("--id", "6.."): [],
        ("--id", events[1].id): [2],
        ("--key", "a"): [1, 3],
        ("--key", "it's $1"): [4],
        ("--topic", "orders.*"): [1, 2],
        ("--topic", "orders_*"): [3],
        ("--since", "2020-01-03T00:00Z"): [3, 4, 5],
        ("--until", "2020-01-03T00:00Z"): [1, 2],
        ("--since", "1h"): [5],
        ("--until", "1h", "--topic", "mail"): [4],
    }
    assert {flags: replayed(flags) for flags in cases} == cases


def test_dry_run_only_counts(baton, db, events, make_file):
    file = make_file()
    expected = "would replay 2 events, with ids from 1 to 3\n"
    assert baton.replay(db, file, "--key", "a", "--dry-run").ends().output == expected
    assert not file.path.exists()
    assert baton("replay", "--from", db.url, "--key", "a", "--dry-run").ends().output == expected


@on_brokers
def test_replay_repeats_each_message_exactly_and_in_order(baton, db, sink):
    events = db.fill(sink.topic, 1000, keys=20)
    events.append(db.insert(sink.topic, type="T", headers='{"a": "b"}', payload_bytes=b"\xff"))
    baton.drain(db, sink)
    assert len(sink.read()) == len(events)
    baton.replay(db, sink, "--all", "--shards", 3).ends()
    assert_exactly_once(sink.read()[len(events) :], events)
    assert_at_least_once(sink.read(), events)


def test_sparse_choice_from_a_long_outbox_is_complete(baton, db, file, make_file):
    events = db.fill(file.topic, 30_000, keys=7000)
    baton.drain(db, file)
    again = make_file()
    baton.replay(db, again, "--key", "k5", "--buffer", "256KiB").ends()
    assert_exactly_once(again.read(), [event for event in events if event.key == "k5"])


def test_new_ids_change_nothing_else(baton, db, file, events, make_file):
    seen = ids(events)
    for again in (make_file(), make_file()):
        baton.replay(db, again, "--all", "--new-ids").ends()
        assert [replace(m, id="") for m in again.read()] == [replace(m, id="") for m in file.read()]
        seen += ids(again.read())
    assert len(set(map(uuid.UUID, seen))) == 3 * len(events)
    assert db.events() == events


def test_templates_apply(baton, db, events, make_file):
    file = make_file()
    templates = ["--key-template", "x{key}", "--topic-template", "again.{topic}"]
    baton.replay(db, file, "--id", 1, *templates).ends()
    assert [(m.key, m.topic) for m in file.read()] == [("xa", "again.orders.placed")]


def test_live_relay_is_undisturbed(baton, db, file, make_file):
    relay = baton.run(db, file).wait_until_relaying()
    lease = db.sql("SELECT owner, fence FROM baton.positions")
    again = make_file()
    with Load(db, file.topic) as load:
        file.wait_for_more(200)
        saved = "SELECT (position ->> 'from_hi')::bigint > 0 FROM baton.positions"
        wait_until(lambda: db.value(saved), "a saved position")
        baton.replay(db, again, "--all").ends()
        baton.replay(db, file, "--all").wait_for_log("is writing to it").send(signal.SIGTERM).ends(
            1
        )
        file.wait_for_more(50)
    assert_exactly_once(file.wait_for(load.events), load.events)
    assert db.sql("SELECT owner, fence FROM baton.positions") == lease
    assert relay.stop().lines("warning") == []
    replayed = ids_by_key(again.read())
    assert replayed
    for key, order in replayed.items():
        assert order == ids_by_key(load.events)[key][: len(order)]


def test_undelivered_and_parked_events_are_left_out(baton, db, file, make_file):
    late = db.begin()
    uncommitted = late.insert(file.topic, "late", type="T")
    delivered = db.insert(file.topic, "a", type="T")
    parked = db.insert(file.topic, "b")
    baton.drain(db, file, "--topic", "{type}", code=3)
    late.sql("COMMIT")
    pending = db.insert(file.topic, "a", type="T")
    state = db.sql("SELECT * FROM baton.positions, baton.pipelines")
    again = make_file()
    baton.replay(db, again, "--all").ends()
    assert_exactly_once(again.read(), [delivered])
    assert db.sql("SELECT * FROM baton.positions, baton.pipelines") == state
    baton.drain(db, file)
    assert_exactly_once(file.read(), [uncommitted, delivered, parked, pending])


def test_name_chooses_the_position_and_the_sinks(baton, db, make_file):
    files = {"ahead": make_file(), "behind": make_file()}
    pipelines = [{"name": name, "to": file} for name, file in files.items()]
    config = baton.write_file({"defaults": {"from": db}, "pipelines": pipelines})
    early = db.fill("orders", 3)
    baton("run", "-c", config, "--drain").ends()
    late = db.fill("orders", 3)
    baton.drain(db, files["ahead"], "--name", "ahead")
    baton("replay", "-c", config, "--all").fails(2, "--name")
    baton("replay", "-c", config, "--all", "--name", "typo").fails(2, "--name")
    baton.replay(db, make_file(), "--all").fails(1, "--name", "ahead, behind")
    for name in files:
        baton("replay", "-c", config, "--all", "--name", name).ends()
    assert ids(files["ahead"].read()) == ids(early + late) * 2
    assert ids(files["behind"].read()) == ids(early) * 2


def test_event_that_cannot_be_sent_ends_the_replay(baton, db, file, queue):
    bad = db.insert(queue.topic, type="t" * 256)
    db.insert(queue.topic)
    baton.drain(db, file)
    baton.replay(db, queue, "--all").fails(1, bad.id, "255")
    assert queue.read() == []
    assert parked_ids(db) == []


def test_bad_usage_sends_nothing(baton, db, events, make_file):
    file = make_file()
    for flags in [
        [],
        ["--new-ids"],
        ["--id", "3..1"],
        ["--id", "x"],
        ["--since", "last year"],
        ["--reason", "x"],
        ["--all", "1"],
    ]:
        baton.replay(db, file, *flags).fails(2)
    baton("replay", "--from", db.url, "--all").fails(2, "--to")
    assert file.read() == []
