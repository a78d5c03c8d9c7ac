"""A database moves to another cluster, where its transaction ids mean nothing."""

import subprocess
from contextlib import closing

import pytest

from support.audit import assert_at_least_once, assert_exactly_once, ids
from support.database import Database, administer, configure
from support.names import unique
from support.parking import parked_ids
from support.services import running
from support.tables import in_both_modes
from support.waiting import wait_until

NEEDS_TYPE = ("--topic", "{type}")


@pytest.fixture(scope="module")
def other_postgres(secrets):
    with running("postgres") as server:
        secrets.add(server.password)
        configure(server, fsync="off")
        yield server


@pytest.fixture
def new_db(other_postgres, cleanup):
    name = unique("test")
    administer(other_postgres, f"CREATE DATABASE {name}")
    return cleanup.enter_context(closing(Database(other_postgres, name)))


def next_txid(db):
    return int(db.value("SELECT pg_current_xact_id()"))


def use_txids_up_to(db, goal):
    db.sql(
        f"DO $$ BEGIN WHILE pg_current_xact_id() < '{goal}' LOOP COMMIT; END LOOP; END $$",
    )


@pytest.fixture(params=["lower", "higher"])
def new_txids(request, db, new_db):
    """How the new cluster's transaction ids compare with the old one's."""
    ahead, behind = (db, new_db) if request.param == "lower" else (new_db, db)
    use_txids_up_to(ahead, next_txid(behind) + 2000)


def copy(old, new, *options):
    dump = subprocess.check_output([old.program("pg_dump"), *options, old.url])
    psql = [new.program("psql"), "--no-psqlrc", "--quiet", "--set", "ON_ERROR_STOP=1", new.url]
    subprocess.run(psql, input=dump, check=True, stdout=subprocess.DEVNULL)


def replicate(old, new):
    copy(old, new, "--schema-only")
    old.sql("CREATE PUBLICATION move FOR ALL TABLES")
    new.sql(f"CREATE SUBSCRIPTION {new.name} CONNECTION %s PUBLICATION move", old.url)
    try:
        ready = "SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel"
        wait_until(lambda: new.value(ready), "the tables to be copied")
    finally:
        new.sql(f"DROP SUBSCRIPTION {new.name}")


def write(db):
    """One event for each of three keys, in a transaction each."""
    return [db.insert("orders", key, type="T") for key in "abc"]


class History:
    """Two pipelines. One is ahead, with parked events, and has passed an open transaction."""

    def __init__(self, baton, db, make_file):
        self.baton = baton
        self.files = {"ahead": make_file(), "behind": make_file()}
        self.events = write(db)
        self.drain(db, "behind")
        late = db.begin()
        self.events.append(late.insert("orders", "late", type="T"))
        self.parked = [db.insert("orders", "stuck") for _ in range(2)]
        self.events += self.parked + write(db)
        self.drain(db, "ahead", *NEEDS_TYPE, code=3)
        late.sql("COMMIT")
        self.events += write(db)

    def drain(self, db, name, *flags, code=0):
        return self.baton.drain(db, self.files[name], "--name", name, *flags, code=code)

    def write_more(self, db):
        self.events += [*write(db), db.insert("orders", "stuck", type="T")]

    def assert_completes(self, db, order=("ahead", "behind")):
        for _ in range(2):
            for name in order:
                self.drain(db, name)
                assert_exactly_once(self.files[name].read(), self.events)
            self.write_more(db)


@pytest.mark.parametrize("order", [("ahead", "behind"), ("behind", "ahead")], ids="_".join)
def test_each_pipeline_resumes_after_a_restore(baton, db, new_db, new_txids, make_file, order):
    history = History(baton, db, make_file)
    copy(db, new_db)
    assert parked_ids(new_db) == ids(history.parked)
    history.write_more(new_db)
    history.assert_completes(new_db, order)
    assert sum("was restored" in process.log for process in baton.processes) == 1


def test_second_restore_before_a_pipeline_has_run_again(baton, db, new_db, empty_db, make_file):
    history = History(baton, db, make_file)
    copy(db, new_db)
    history.write_more(new_db)
    history.drain(new_db, "ahead")
    copy(new_db, empty_db)
    history.write_more(empty_db)
    history.assert_completes(empty_db)


def test_restore_in_the_middle_of_a_window(baton, db, new_db, new_txids, file):
    delivered = db.fill("orders", 3000, size=300)
    db.sql("UPDATE baton.outbox SET type = topic")
    pending = db.fill("orders", 3000, size=300)
    relay = baton.run(db, file, *NEEDS_TYPE, "--park-limit", 5, "--buffer", "256KiB")
    relay.wait_for_log("parking is full").stop()
    assert 0 < db.value("SELECT (position ->> 'last_id')::int FROM baton.positions") < 6000
    copy(db, new_db)
    pending += new_db.fill("orders", 10)
    baton.drain(new_db, file)
    assert_at_least_once(file.read(), delivered + pending)
    assert ids(file.read()).count(delivered[0].id) == 1


def test_restore_before_any_pipeline_has_run(baton, db, new_db, new_txids, file):
    events = write(db) + write(db)
    copy(db, new_db)
    events += write(new_db)
    baton.drain(new_db, file)
    assert_exactly_once(file.read(), events)


def test_pipeline_that_is_new_after_a_restore_starts_where_told(
    baton, db, new_db, new_txids, make_file
):
    history = History(baton, db, make_file)
    copy(db, new_db)
    files = {"now": make_file(), "oldest": make_file()}
    for start, file in files.items():
        baton.drain(new_db, file, "--name", start, "--start", start)
    assert files["now"].read() == []
    assert_exactly_once(files["oldest"].read(), history.events)


def test_replay_after_a_restore_sends_only_what_was_delivered(
    baton, db, new_db, new_txids, make_file
):
    history = History(baton, db, make_file)
    copy(db, new_db)
    history.write_more(new_db)
    for name, file in history.files.items():
        again = make_file()
        baton.replay(new_db, again, "--all", "--name", name).ends()
        assert ids(again.read()) == ids(file.read())


def test_clean_up_after_a_restore_waits_for_the_pipeline_behind(baton, db, new_db, make_file):
    history = History(baton, db, make_file)
    copy(db, new_db)
    new_db.sql("UPDATE baton.pipelines SET retention = '0'")
    for _ in range(5):
        history.drain(new_db, "ahead", "--retention", "0s")
    baton.run(new_db, history.files["behind"], "--name", "behind", "--retention", "0s")
    wait_until(lambda: new_db.row_ids() == [], "clean-up")
    assert_exactly_once(history.files["behind"].read(), history.events)


def test_each_pipeline_resumes_after_a_logical_migration(baton, db, new_db, new_txids, make_file):
    history = History(baton, db, make_file)
    replicate(db, new_db)
    assert new_db.value("SELECT pg_sequence_last_value('baton.outbox_id_seq')") is None
    history.assert_completes(new_db)
    newcomer = make_file()
    assert baton.drain(new_db, newcomer, "--name", "newcomer").lines("warning") == []
    assert_exactly_once(newcomer.read(), history.events)


def test_events_written_before_the_sequence_has_caught_up_keep_their_order(
    baton, db, new_db, make_file
):
    # As after clean-up, so that the new cluster's first ids are free.
    db.sql("SELECT setval('baton.outbox_id_seq', 1000)")
    history = History(baton, db, make_file)
    replicate(db, new_db)
    history.write_more(new_db)
    history.assert_completes(new_db)


@in_both_modes
def test_pending_and_parked_rows_survive_a_restore(db, new_db, jobs, file):
    events = jobs.fill(file.topic, 10)
    parked = jobs.insert(file.topic, "odd", headers="[")
    jobs.drain(file, code=3)
    events += jobs.fill(file.topic, 10)
    copy(db, new_db)
    jobs.db = new_db
    events += jobs.fill(file.topic, 10)
    jobs.drain(file, code=3)
    assert_exactly_once(file.read(), events)
    assert (parked_ids(new_db), jobs.pending()) == ([parked.id], [])
