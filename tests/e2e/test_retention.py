"""Clean-up removes what every pipeline has delivered, and nothing else."""

import time

from support.audit import assert_exactly_once
from support.database import wait_for_clean_ups
from support.load import Load
from support.waiting import wait_until

AT_ONCE = ("--retention", "0s")


def wait_until_empty(db):
    wait_until(lambda: db.row_ids() == [], "the outbox to be emptied")


def open_partition(db):
    return db.value("SELECT coalesce(pg_sequence_last_value('baton.outbox_part'), 0)")


def test_default_retention_is_a_day(baton, db, file):
    baton.drain(db, file)
    assert db.value("SELECT retention = '24 hours' FROM baton.pipelines")


def test_delivered_events_vanish_after_the_retention_and_not_before(baton, db, file):
    events = db.fill(file.topic, 10)
    # The retention runs from delivery, however old the events are.
    db.sql("UPDATE baton.outbox SET created_at = now() - interval '1 year'")
    before_delivery = time.monotonic()
    baton.run(db, file, "--retention", "3s")
    wait_until(lambda: len(db.row_ids()) < len(events), "clean-up")
    assert time.monotonic() - before_delivery >= 3
    assert db.row_ids() == []
    events += db.fill(file.topic, 10)
    assert_exactly_once(file.wait_for(events), events)


def test_longest_retention_applies(baton, db, make_file):
    db.fill("orders", 3)
    baton.drain(db, make_file(), "--name", "archive", "--retention", "1h")
    baton.run(db, make_file(), *AT_ONCE)
    wait_for_clean_ups(db)
    assert db.row_ids() == [1, 2, 3]


def test_pipeline_that_is_behind_blocks_clean_up_until_it_is_forgotten(baton, db, make_file):
    baton.drain(db, make_file(), "--name", "behind", *AT_ONCE)
    db.fill("orders", 3)
    baton.run(db, make_file(), *AT_ONCE)
    wait_for_clean_ups(db)
    assert db.row_ids() == [1, 2, 3]
    forget = baton("forget", "behind", "--from", db.url).ends()
    assert forget.output == "forgot pipeline behind of baton.outbox\n"
    wait_until_empty(db)


def test_drains_alone_clean_up(baton, db, file):
    db.fill(file.topic, 3)
    wait_until(lambda: baton.drain(db, file, *AT_ONCE) and db.row_ids() == [], "clean-up")
    assert len(file.read()) == 3


def test_running_pipeline_cannot_be_forgotten(baton, db, file):
    relay = baton.run(db, file).wait_until_relaying()
    baton("forget", "default", "--from", db.url).fails(1, "is running", "stop it first")
    relay.stop()
    config = baton.write_file({"pipelines": [{"name": "other", "from": db, "to": file}]})
    baton("forget", "default", "-c", config).ends()
    assert db.sql("TABLE baton.pipelines") == []


def test_unknown_pipeline_cannot_be_forgotten(baton, db, file):
    baton.drain(db, file, "--name", "known")
    baton("forget", "typo", "--from", db.url).fails(1, "no pipeline typo", "it has: known")


def test_row_of_an_open_transaction_is_not_removed(baton, db, file):
    slow = db.begin()
    late = slow.insert(file.topic, "slow")
    events = db.fill(file.topic, 3)
    baton.run(db, file, *AT_ONCE)
    wait_for_clean_ups(db)
    slow.sql("COMMIT")
    assert_exactly_once(file.wait_for([late]), [*events, late])
    wait_until_empty(db)


def test_late_commit_is_kept_for_a_pipeline_that_has_passed_its_id(baton, db, make_file):
    stopped = make_file()
    slow = db.begin()
    late = slow.insert("orders", "slow")
    early = db.insert("orders", "quick")
    baton.drain(db, stopped, "--name", "stopped", *AT_ONCE)
    baton.run(db, make_file(), *AT_ONCE)
    wait_until(lambda: open_partition(db) != 0, "writers to move to the next partition")
    slow.sql("COMMIT")
    wait_for_clean_ups(db)
    assert db.row_ids() == [late.row_id, early.row_id]
    baton.drain(db, stopped, "--name", "stopped", *AT_ONCE)
    assert_exactly_once(stopped.read(), [early, late])
    wait_until_empty(db)


def test_writers_racing_with_clean_up_lose_nothing(baton, db, make_file):
    files = {name: make_file() for name in "ab"}
    pipelines = [{"name": name, "to": file} for name, file in files.items()]
    config = {"defaults": {"from": db, "retention": "0s"}, "pipelines": pipelines}
    relay = baton.run_file(config).wait_for_log("relaying from", count=2)
    with Load(db, "orders", writers=6) as load:
        # Far more often than a relay would, and twice around the ring of partitions.
        for _ in range(16):
            wait_until(lambda: db.value("SELECT baton.outbox_clean()"), "a truncation")
    for file in files.values():
        assert_exactly_once(file.wait_for(load.events), load.events)
    wait_until_empty(db)
    assert relay.stop().lines("warning") == []


def test_lock_held_by_a_dump_stalls_neither_writers_nor_delivery(baton, db, file):
    events = db.fill(file.topic, 3)
    dump = db.begin("REPEATABLE READ")
    dump.sql("LOCK baton.outbox IN ACCESS SHARE MODE")
    baton.run(db, file, *AT_ONCE)
    with Load(db, file.topic) as load:
        wait_for_clean_ups(db)
        file.wait_for_more(20)
    file.wait_for(load.events)
    assert len(db.row_ids()) == len(events + load.events)
    dump.sql("COMMIT")
    wait_until_empty(db)
    assert_exactly_once(file.read(), events + load.events)


def test_inserts_work_however_long_no_relay_has_cleaned_up(baton, db, file):
    baton.drain(db, file, *AT_ONCE)
    events = []
    for _ in range(20):
        events += db.fill(file.topic, 2)
        db.sql("SELECT baton.outbox_clean()")
    assert db.value("SELECT count(DISTINCT part) FROM baton.outbox") == 8
    month_ago = "now() - interval '31 days'"
    db.sql(f"UPDATE baton.parts SET opened_at = {month_ago} WHERE opened_at IS NOT NULL")
    db.sql(f"UPDATE baton.parts SET delivered_at = {month_ago}")
    events += db.fill(file.topic, 2)
    baton.run(db, file, *AT_ONCE)
    assert_exactly_once(file.wait_for(events), events)
    wait_until_empty(db)
