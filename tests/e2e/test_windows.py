"""Every committed event is read once and in order, however transactions overlap."""

import pytest

from support.audit import assert_exactly_once, ids
from support.load import Load
from support.marks import on_brokers_and_file
from support.names import unique


@pytest.fixture(params=["running", "restarted"])
def deliver(request, baton, db, file):
    """Brings the file up to date, by one relay or by a new one each time, and checks all of it."""
    running = request.param == "running"
    if running:
        baton.run(db, file).wait_until_relaying()
    expected = []

    def deliver(*events, marked=True):
        expected.extend(events)
        # The marker is read last, so whatever is going to arrive wrongly has arrived by then.
        if marked:
            expected.append(db.insert(file.topic, key="marker"))
        if running:
            file.wait_for(expected[-1:])
        else:
            baton.drain(db, file)
        assert ids(file.read()) == ids(expected)

    return deliver


def test_late_commit_is_delivered_and_holds_nothing_up(db, deliver):
    slow = db.begin()
    late = slow.insert("orders", "a")
    deliver(db.insert("orders", "b"))
    slow.sql("COMMIT")
    deliver(late)


def test_late_rollback_is_never_delivered(db, deliver):
    slow = db.begin()
    slow.insert("orders", "a")
    deliver(db.insert("orders", "b"))
    slow.sql("ROLLBACK")
    deliver()


def test_late_commit_of_the_newest_transaction_is_delivered(db, deliver):
    # Its transaction id is above the snapshot's xmax, so the snapshot does not list it as open.
    older = db.begin()
    older.sql("SELECT pg_current_xact_id()")
    newer = db.begin()
    late = newer.insert("orders", "a")
    early = older.insert("orders", "b")
    older.sql("COMMIT")
    deliver(early, marked=False)
    newer.sql("COMMIT")
    deliver(late)


def test_order_follows_the_lock_and_not_the_transaction_id(db, deliver):
    db.sql("CREATE TABLE other (n int); CREATE TABLE entity AS SELECT 0 AS version")
    a, b = db.begin(), db.begin()
    a.sql("INSERT INTO other VALUES (1)")
    events = []
    for writer in (b, a):
        writer.sql("UPDATE entity SET version = version + 1")
        events.append(writer.insert("orders"))
        writer.sql("COMMIT")
    deliver(*events)


def test_unrelated_open_transaction_delays_nothing(db, deliver):
    db.begin().sql("CREATE TABLE unrelated AS SELECT 1")
    for _ in range(3):
        deliver(*db.fill("orders", 5))


def test_only_savepoints_that_survive_are_delivered(db, deliver):
    writer = db.begin()
    kept = []
    # More than the 64 subtransactions that PostgreSQL tracks in shared memory.
    for _ in range(70):
        writer.sql("SAVEPOINT s")
        kept.append(writer.insert("orders"))
        writer.sql("SAVEPOINT t")
        writer.insert("orders")
        writer.sql("ROLLBACK TO t; RELEASE s")
    deliver()
    writer.sql("COMMIT")
    deliver(*kept)


@pytest.mark.parametrize("outcome", ["COMMIT", "ROLLBACK"])
def test_prepared_transaction_counts_only_once_it_commits(db, deliver, outcome):
    writer, name = db.begin(), unique("prepared")
    event = writer.insert("orders")
    writer.sql("PREPARE TRANSACTION %s", name)
    try:
        deliver(db.insert("orders", "other"))
    finally:
        db.sql(f"{outcome} PREPARED %s", name)
    deliver(*([event] if outcome == "COMMIT" else []))


@pytest.mark.parametrize("late_count, behind", [(3, 1000), (1999, 15000), (2500, 15000)])
def test_late_commits_far_back_are_delivered(db, deliver, late_count, behind):
    slow = db.begin()
    late = slow.fill("orders", late_count - 1)
    between = db.fill("orders", 300)
    late.append(slow.insert("orders"))
    deliver(*between, *db.fill("orders", behind))
    late += slow.fill("orders", 2)
    slow.sql("COMMIT")
    deliver(*late)


def test_interleaved_late_transactions_arrive_in_id_order(baton, db, file):
    writers = [db.begin() for _ in range(3)]
    late = [writer.insert("orders") for _ in range(3) for writer in writers[::-1]]
    early = db.fill("orders", 1000)
    baton.drain(db, file)
    for writer in writers:
        writer.sql("COMMIT")
    baton.drain(db, file)
    assert ids(file.read()) == ids(early + late)


def test_gaps_in_the_ids_are_skipped(db, deliver):
    events = db.fill("orders", 3)
    aborted = db.begin()
    aborted.fill("orders", 25000)
    aborted.sql("ROLLBACK")
    events += db.fill("orders", 3)
    for id in (2**32, 2**62):
        db.sql("SELECT setval('baton.outbox_id_seq', %s)", id)
        events += db.fill("orders", 3)
    deliver(*events)
    deliver()


@on_brokers_and_file
def test_concurrent_writers_are_delivered_once_and_in_order(baton, db, sink):
    relay = baton.run(db, sink, "--poll-interval", "1ms", "--shards", 2)
    with Load(db, sink.topic, writers=8) as load:
        load.wait_for_commits(400)
    sink.wait_for(load.events)
    relay.stop()
    assert_exactly_once(sink.read(), load.events)
