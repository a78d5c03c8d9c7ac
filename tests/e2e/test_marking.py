"""Modes mark and delete: which rows are read, in which order, and when they are marked."""

import signal
import time

import pytest

from support.audit import assert_at_least_once, assert_exactly_once, ids
from support.marks import on_brokers, on_sinks
from support.names import unique
from support.tables import in_both_modes
from support.waiting import assert_stays, wait_until


def let_the_horizon_move(jobs, file):
    """Keeps the relay busy for several of its looks at the table's writers."""
    events, until = [], time.monotonic() + 0.35
    while time.monotonic() < until:
        events.append(jobs.insert(file.topic, "other"))
        file.wait_for(events)
    return events


@in_both_modes
def test_late_commits_arrive_before_their_successors(db, jobs, file):
    relay = jobs.run(file)
    events = let_the_horizon_move(jobs, file)
    slow, prepared, undone = db.begin(), db.begin(), db.begin()
    late = [jobs.insert(file.topic, "slow", slow), jobs.insert(file.topic, "prepared", prepared)]
    jobs.insert(file.topic, "undone", undone)
    events += let_the_horizon_move(jobs, file)
    name = unique("transaction")
    prepared.sql("PREPARE TRANSACTION %s", name)
    try:
        undone.sql("ROLLBACK")
        late.append(jobs.insert(file.topic, "slow", slow))
        slow.sql("COMMIT")
        events += let_the_horizon_move(jobs, file)
    finally:
        db.sql("COMMIT PREPARED %s", name)
    late.append(jobs.insert(file.topic, "prepared"))
    jobs.wait_until_done()
    assert relay.stop().lines("warning") == []
    assert_exactly_once(file.read(), events + late)


def test_late_commit_with_an_id_taken_beforehand_keeps_its_place(db, jobs, file):
    jobs.run(file).wait_until_relaying()
    slow = db.begin()
    first = jobs.insert(file.topic, "slow", slow, id=db.value("SELECT nextval('jobs_id_seq')"))
    events = let_the_horizon_move(jobs, file)
    events += [first, jobs.insert(file.topic, "slow", slow)]
    slow.sql("COMMIT")
    assert_exactly_once(file.wait_for(events), events)


@in_both_modes
def test_concurrent_writers_and_clean_stops_repeat_nothing(db, jobs, file):
    with jobs.load(file.topic) as load:
        for batch_size in (3, 10000, 50):
            relay = jobs.run(file, batch_size=batch_size)
            file.wait_for_more(150)
            assert relay.stop().lines("warning") == []
    jobs.drain(file)
    assert_exactly_once(file.read(), load.events)
    left = db.sql("SELECT status, marks, count(*) FROM jobs GROUP BY 1, 2")
    assert left == ([("sent", 1, len(load.events))] if jobs.mode == "mark" else [])


@in_both_modes
def test_backlog_survives_a_stop_a_kill_and_cut_connections(db_proxy, jobs, file):
    events = jobs.fill(file.topic, 12000)

    def run_for(size):
        db_proxy.freeze(after_bytes=size)
        relay = jobs.run(file, url=db_proxy, batch_size=700)
        db_proxy.wait_until_frozen()
        return relay

    relay = run_for(250_000).send(signal.SIGTERM)
    db_proxy.thaw()
    relay.ends()
    assert 0 < len(file.read()) == len(events) - len(jobs.pending()) < len(events)

    run_for(250_000).kill()
    db_proxy.cut()
    relay = run_for(250_000)
    db_proxy.cut()
    jobs.wait_until_done()
    relay.stop()
    assert_at_least_once(file.read(), events)


@on_brokers
def test_rows_are_marked_only_after_the_acknowledgement(jobs, sink, sink_proxy):
    relay = jobs.run(sink_proxy)
    events = jobs.fill(sink.topic, 1)
    jobs.wait_until_done()
    sink_proxy.freeze()
    events += jobs.fill(sink.topic, 50)
    assert_stays(lambda: len(jobs.pending()) == 50, 0.4, "the rows to stay pending")
    sink_proxy.thaw()
    jobs.wait_until_done()
    assert_exactly_once(sink.read(), events)
    relay.stop()


@on_sinks("rabbitmq")
def test_ids_that_start_over_are_not_taken_for_those_in_flight(db, jobs, sink, sink_proxy):
    jobs.run(sink_proxy).wait_until_relaying()
    sink_proxy.freeze(after_bytes=1)
    jobs.fill(sink.topic, 20)
    sink_proxy.wait_until_frozen()
    db.sql("TRUNCATE jobs RESTART IDENTITY")
    events = jobs.fill(sink.topic, 30)
    sink_proxy.thaw()
    jobs.wait_until_done()
    new = set(ids(events))
    assert_at_least_once([message for message in sink.read() if message.id in new], events)


@in_both_modes
def test_ids_may_start_over(db, jobs, file):
    jobs.run(file)
    events = let_the_horizon_move(jobs, file)
    jobs.wait_until_done()
    db.sql("TRUNCATE jobs RESTART IDENTITY")
    events += jobs.fill(file.topic, 200)
    jobs.wait_until_done()
    db.sql("DELETE FROM jobs; SELECT setval('jobs_id_seq', 1)")
    events += jobs.fill(file.topic, 5)
    assert_exactly_once(file.wait_for(events), events)


def test_row_set_back_to_pending_is_sent_again_with_its_message_id(db, jobs, file):
    made_up = {"message_id": ""}
    jobs.fill(file.topic, 20)
    jobs.drain(file, columns=made_up)
    first = file.read()
    assert len(set(ids(first))) == 20

    db.sql("UPDATE jobs SET status = 'new' WHERE id = 3")
    relay = jobs.run(file, columns=made_up)
    jobs.wait_until_done()
    db.sql("UPDATE jobs SET status = 'new' WHERE id IN (3, 7)")
    jobs.wait_until_done()
    relay.stop()
    assert file.read() == first + [first[2], first[2], first[6]]
    assert db.sql("SELECT id, marks FROM jobs WHERE marks > 1 ORDER BY id") == [(3, 3), (7, 2)]


def test_drain_leaves_later_rows_and_waits_for_young_ones(db, jobs, file):
    old = jobs.insert(file.topic, created_at="2020-01-01")
    misdated = jobs.insert(file.topic, created_at="2999-01-01")
    young = jobs.insert(file.topic)
    behind = jobs.insert(file.topic, created_at="2020-01-01")
    relay = jobs.run(file, "--drain", min_age="1h")
    file.wait_for([old, misdated])
    later = jobs.insert(file.topic, created_at="2020-01-01")
    assert_stays(lambda: len(file.read()) == 2, 0.2, "the young row to hold back its successors")
    db.sql("UPDATE jobs SET created_at = now() - '59:59.8'::interval WHERE id = %s", young.row_id)
    relay.ends()
    assert_exactly_once(file.read(), [old, misdated, young, behind])
    assert jobs.pending() == [later.row_id]


def test_clean_deletes_only_old_delivered_rows(db, jobs, file):
    db.sql(
        "INSERT INTO jobs (status, created_at) SELECT 'sent', '2020-01-01' "
        "FROM generate_series(1, 5100)"
    )
    kept = [
        jobs.insert(file.topic, status="cancelled", created_at="2020-01-01").row_id,
        jobs.insert(file.topic, status="sent").row_id,
        jobs.insert(file.topic, status="sent", created_at=None).row_id,
    ]
    old = jobs.insert(file.topic, created_at="2020-01-01")
    settings = {"columns": {"delivered": "{status} = 'sent'"}, "retention": "1h"}
    jobs.drain(file, **settings)
    assert len(jobs.row_ids()) == 5104
    # A drain does not wait long for its clean-up.
    wait_until(
        lambda: jobs.drain(file, clean=True, **settings) and jobs.row_ids() == kept, "clean-up"
    )

    jobs.run(file, clean=True, **settings | {"retention": "0s"})
    new = jobs.insert(file.topic)
    wait_until(lambda: jobs.row_ids() == [kept[0], kept[2]], "clean-up")
    assert_exactly_once(file.read(), [old, new])


def test_batch_size_limits_each_read(db, jobs, file):
    db.sql(
        "CREATE TABLE public.reads (at timestamptz);"
        "CREATE FUNCTION note() RETURNS boolean VOLATILE LANGUAGE sql AS $$"
        "  INSERT INTO reads SELECT now() WHERE current_query() LIKE '%COPY%LIMIT ''%'"
        "  RETURNING true; SELECT true $$"
    )
    events = jobs.fill(file.topic, 40)
    jobs.drain(file, batch_size=7, columns={"pending": "{status} = 'new' AND note()"})
    assert_exactly_once(file.read(), events)
    assert db.value("SELECT count(DISTINCT at) FROM reads") == 6


@in_both_modes
def test_held_snapshot_does_not_make_polls_dearer(db, jobs, file):
    db.sql("ALTER TABLE jobs SET (autovacuum_enabled = off)")
    db.begin("REPEATABLE READ").sql("SELECT 1")
    relay = jobs.run(file, poll_interval="2ms").wait_until_relaying()
    db.sql("INSERT INTO jobs (topic) SELECT 't' FROM generate_series(1, 3000)")
    jobs.wait_until_done()

    def polls_start_after_the_rows():
        return any("o.id > 3000" in query for (query,) in db.relay_sessions("query"))

    wait_until(polls_start_after_the_rows, "polls that skip the delivered rows")
    relay.stop()
    assert len(file.read()) == 3000


def test_row_that_is_locked_delays_its_mark_and_no_insert(db, jobs, file):
    events = jobs.fill(file.topic, 5)
    locker = db.begin()
    locker.sql("SELECT FROM jobs WHERE id = 3 FOR UPDATE")
    relay = jobs.run(file)
    file.wait_for(events)
    events += jobs.fill(file.topic, 5)
    file.wait_for(events)
    locker.sql("COMMIT")
    jobs.wait_until_done()
    relay.stop()
    assert_exactly_once(file.read(), events)


def test_stop_gives_up_on_marks_that_cannot_be_made(baton, db, jobs, file):
    events = jobs.fill(file.topic, 5)
    db.begin().sql("SELECT FROM jobs FOR UPDATE")
    relay = baton.run_file(jobs.config(file) | {"stop_timeout": "1s"})
    wait_until(lambda: ("Lock",) in db.relay_sessions("wait_event_type"), "the marks to wait")
    assert "did not record the last deliveries" in relay.stop().log
    assert_exactly_once(file.read(), events)


def test_own_layout_can_be_read_in_mode_delete(baton, db, file):
    events = db.fill(file.topic, 100)
    events.append(db.insert(file.topic, type="T", headers='{"n": 1.50}', payload_bytes=b"\0\xff"))
    baton.drain(db, file, "--mode", "delete")
    assert_exactly_once(file.read(), events)
    assert (file.read()[-1].type, file.read()[-1].headers) == ("T", {"n": "1.50"})
    assert db.row_ids() == []


@pytest.mark.parametrize("mode", ["mark", "delete"])
def test_least_privileges_are_enough(db, jobs, file, make_role, mode):
    role, password = make_role()
    settings = {"url": db.url_with(role, password), "mode": mode, "clean": mode == "mark"}
    db.sql(
        f"GRANT USAGE ON SCHEMA baton TO {role};"
        f"GRANT SELECT ON baton.versions, jobs TO {role};"
        "GRANT SELECT, INSERT, UPDATE, DELETE ON baton.pipelines, baton.positions, baton.claims,"
        f"    baton.parked, baton.parked_keys TO {role};"
        + (f"GRANT UPDATE (status, marks) ON jobs TO {role}" if mode == "mark" else "")
    )
    events = jobs.fill(file.topic, 10)
    jobs.insert(None)
    jobs.run(file, **settings).fails(1, "permission denied", "jobs")
    assert file.read() == []

    db.sql(f"GRANT DELETE ON jobs TO {role}")
    relay = jobs.run(file, retention="0s", **settings)
    wait_until(lambda: jobs.row_ids() == [], "delivery, parking and clean-up")
    assert "denied" not in relay.stop().log
    assert_exactly_once(file.read(), events)
    jobs.command("parked", "discard", "--all", **settings).ends()
    jobs.command("forget", "default", **settings).ends()
