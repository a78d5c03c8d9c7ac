"""What else goes on in a user's database: long snapshots, dumps, vacuums and other defaults."""

import subprocess
from contextlib import closing

from support.audit import assert_exactly_once
from support.database import Session
from support.load import Load
from support.waiting import wait_until
from test_retention import AT_ONCE, wait_for_clean_ups, wait_until_empty


def blocks_touched(db, *bystanders):
    """In baton's schema so far. A session's counts are sure to be in only once it has ended."""
    others = (
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() "
        "AND backend_type = 'client backend' AND pid NOT IN %s"
    )
    pids = tuple(session.connection.get_backend_pid() for session in (db, *bystanders))
    wait_until(lambda: not db.sql(others, pids), "other sessions to end")
    return db.value(
        "SELECT sum(heap_blks_read + heap_blks_hit + coalesce(idx_blks_read + idx_blks_hit, 0)) "
        "FROM pg_statio_user_tables WHERE schemaname = 'baton'"
    )


def test_held_snapshot_keeps_polls_cheap_and_own_tables_small(baton, db, file):
    transactions, rows = 1000, 200
    for part in range(8):
        # Its reads would be counted too.
        db.sql(f"ALTER TABLE baton.outbox_{part} SET (autovacuum_enabled = off)")
    db.reconnect()
    holder = db.begin("REPEATABLE READ")
    holder.sql("SELECT 1")

    def cost_of_a_short_drain():
        with closing(Session(db.url)) as writer:
            writer.fill(file.topic, 10)
        before = blocks_touched(db, holder)
        assert "10 events" in baton.drain(db, file).log
        return blocks_touched(db, holder) - before

    first_cost = cost_of_a_short_drain()
    relay = baton.run(db, file).wait_until_relaying()
    with closing(Session(db.url)) as writer:
        for _ in range(transactions):
            writer.sql(
                "INSERT INTO baton.outbox (topic) SELECT 't' FROM generate_series(1, %s)", rows
            )
    relay.stop()
    baton.drain(db, file)
    # Reading the delivered rows again, or just one of their indexes, takes more than 500 blocks.
    assert 0 < cost_of_a_short_drain() < first_cost + 200
    assert file.path.read_bytes().count(b"\n") == transactions * rows + 20
    own_bytes = db.value(
        "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables "
        "WHERE schemaname = 'baton' AND relname NOT LIKE 'outbox%'"
    )
    assert own_bytes < 1 << 20


def test_pg_dump_during_clean_up_stalls_nothing_and_is_complete(baton, db, file, cleanup):
    # More than a pipe holds, so the dump stops at the first partition until somebody reads it.
    events = db.fill(file.topic, 2000, size=200)
    db.sql("SELECT setval('baton.outbox_part', 1)")
    events += db.fill(file.topic, 10)
    pg_dump = db.program("pg_dump")
    dump = cleanup.enter_context(subprocess.Popen([pg_dump, db.url], stdout=subprocess.PIPE))
    dumped = b""
    while b"COPY baton.outbox_0" not in dumped:
        dumped += (line := dump.stdout.readline())
        assert line, "pg_dump ended early"

    relay = baton.run(db, file, *AT_ONCE)
    with Load(db, file.topic) as load:
        wait_for_clean_ups(db)
        load.wait_for_commits(20)
    file.wait_for(load.events)
    assert dump.poll() is None
    dumped += dump.stdout.read()
    assert dump.wait() == 0
    assert [event.row_id for event in events if event.id.encode() not in dumped] == []
    wait_until_empty(db)
    assert relay.stop().lines("warning") == []
    assert_exactly_once(file.read(), events + load.events)


def test_position_survives_freezing_and_rewriting_the_tables(baton, db, file):
    events = db.fill(file.topic, 10)
    baton.drain(db, file)
    for vacuum in ("VACUUM FREEZE", "VACUUM FULL"):
        events += db.fill(file.topic, 10)
        db.sql(vacuum)
        assert baton.drain(db, file).lines("warning") == []
        assert_exactly_once(file.read(), events)


def test_serializable_as_the_default_disturbs_neither_delivery_nor_clean_up(baton, db, file):
    db.sql(f"ALTER DATABASE {db.name} SET default_transaction_isolation = serializable")
    relay = baton.run(db, file, *AT_ONCE).wait_until_relaying()
    slow = db.begin()
    events = [slow.insert(file.topic, "slow"), *db.fill(file.topic, 10)]
    file.wait_for(events[1:])
    slow.sql("COMMIT")
    wait_until_empty(db)
    assert relay.stop().lines("warning") == []
    assert_exactly_once(file.read(), events)
