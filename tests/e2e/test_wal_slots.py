"""Mode wal: making, adopting, losing and dropping the slot."""

import re
import signal
import subprocess
import time
from contextlib import closing

import pytest

from support.audit import assert_at_least_once, assert_exactly_once, ids
from support.clusters import running_pair
from support.database import Database, administer, configure
from support.load import Load
from support.marks import on_sinks
from support.names import unique
from support.services import ROOT
from support.waiting import wait_until
from support.wal import (
    Wal,
    drop_slots,
    emit,
    slots,
    wait_until_slots_are_free,
)

PUBLISH = "CREATE PUBLICATION mine FOR TABLE baton.outbox WITH (publish_via_partition_root)"
MAKE_SLOT = "SELECT pg_create_logical_replication_slot(%s, 'pgoutput')"
OWN_NAMES = ("--slot=mine", "--publication=mine")


def publications(db):
    return [row[0] for row in db.sql("SELECT pubname FROM pg_publication")]


def has_failover_slots(db):
    return db.connection.server_version >= 170000


def test_older_rows_go_first_and_once_although_writers_run_during_init(wal, db, file):
    with Load(db, file.topic) as load:
        load.wait_for_commits(50)
        output = wal.init().output
        load.wait_for_commits(50)
    assert int(re.search(r"after (\d+) older rows", output)[1]) >= 50
    wal.drain(file)
    assert_exactly_once(file.read(), load.events)


def test_init_waits_for_an_open_transaction_and_can_be_interrupted(wal, db, file):
    writer = db.begin()
    events = [writer.insert(file.topic)]
    init = wal.start_init()
    wait_until(lambda: slots(db), "the slot to be begun")
    init.kill()
    wal.run(file).fails(1, "no replication slot", "baton init")
    init = wal.start_init()
    waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    wait_until(lambda: db.sql(waiting), "the second init to wait")
    events.append(writer.insert(file.topic))
    writer.sql("COMMIT")
    init.ends()
    events.append(db.insert(file.topic))
    wal.drain(file)
    assert_exactly_once(file.read(), events)


@pytest.mark.parametrize(
    "flags", [["--slot=mine"], ["--publication=mine"]], ids=["slot", "publication"]
)
def test_users_own_slot_or_publication_is_adopted(baton, wal, db, file, flags):
    events = db.fill(file.topic, 10)
    db.sql(PUBLISH)
    if "--slot=mine" in flags:
        db.sql(MAKE_SLOT, "mine")
    events += db.fill(file.topic, 10)
    assert "with publication mine" in wal.init(*flags).output
    events += db.fill(file.topic, 10)
    wal.drain(file)
    assert_exactly_once(file.read(), events)
    if has_failover_slots(db):
        assert slots(db, "failover") == [(True,)]
    wait_until_slots_are_free(db)
    baton("forget", "default", "--from", db.url).ends()
    assert (slots(db), publications(db)) == ([], ["mine"])


def test_older_rows_can_be_skipped_and_init_repeated(wal, db, file):
    db.fill(file.topic, 10)
    assert "skips older rows" in wal.init("--existing-rows=skip").output
    events = db.fill(file.topic, 10)
    wal.run(file)
    file.wait_for(events)
    assert "skips older rows" in wal.init().output
    events += db.fill(file.topic, 10)
    assert_exactly_once(file.wait_for(events), events)


def test_older_rows_without_an_order_follow_their_writers(baton, wal, db, file):
    db.sql(
        "CREATE TABLE public.outbox (id uuid PRIMARY KEY DEFAULT gen_random_uuid(),"
        " aggregatetype text DEFAULT 'Order', aggregateid char(3) DEFAULT 'k', payload text)"
    )
    fill = "INSERT INTO public.outbox (payload) SELECT generate_series(%s, %s + 9)"
    for start in range(0, 50, 10):
        db.sql(fill, start, start)
    outbox = Wal(baton, db, "--layout=debezium")
    outbox.init()
    db.sql(fill, 50, 50)
    outbox.drain(file)
    assert [(m.key, int(m.payload)) for m in file.read()] == [("k  ", n) for n in range(60)]


def test_older_rows_need_ids_that_find_them(baton, wal, db, file):
    db.sql(
        "CREATE TABLE public.outbox (id int, aggregatetype text, aggregateid text, payload text)"
    )
    outbox = Wal(baton, db, "--layout=debezium")
    for rows, cause in [
        ("VALUES (1), (NULL)", "null or repeated"),
        ("VALUES (1), (1)", "null or repeated"),
        ("SELECT generate_series(1, 5000)", "needs an index"),
    ]:
        db.sql(f"DELETE FROM public.outbox; INSERT INTO public.outbox {rows}")
        db.sql("UPDATE public.outbox SET aggregatetype = 'Order'")
        outbox.start_init().fails(1, "column id", cause)
    assert not slots(db)
    db.sql("CREATE INDEX ON public.outbox (id)")
    outbox.init()
    outbox.drain(file)
    assert sorted(map(int, ids(file.read()))) == list(range(1, 5001))


def test_slots_and_publications_that_would_lose_events_are_refused(wal, db, file):
    wal.run(file).fails(1, "no replication slot", "baton init")
    db.sql("SELECT pg_create_physical_replication_slot('physical')")
    try:
        Wal(wal.baton, db, "--name=a").start_init("--slot=physical").fails(1, "not a pgoutput slot")
    finally:
        db.sql("SELECT pg_drop_replication_slot('physical')")
    db.sql(MAKE_SLOT, "mine")
    wal.start_init("--slot=mine").fails(1, "no publication")
    definitions = [
        "baton.outbox",
        "baton.outbox WITH (publish = update, publish_via_partition_root)",
    ]
    if db.connection.server_version >= 150000:
        definitions.append("baton.outbox (id, topic) WITH (publish_via_partition_root)")
    for definition in definitions:
        db.sql(f"CREATE PUBLICATION mine FOR TABLE {definition}")
        wal.start_init(*OWN_NAMES).fails(1, "publication mine lacks")
        db.sql("DROP PUBLICATION mine")
    assert not db.sql("TABLE baton.pipelines")

    # At rows that are older than the publication, the server fails, or from 18 on skips them.
    events = db.fill(file.topic, 3)
    db.sql(PUBLISH)
    if db.connection.server_version < 180000:
        for rows in ("skip", "send"):
            init = wal.start_init(*OWN_NAMES, "--existing-rows", rows)
            init.fails(1, "publication mine is younger than", "drop the slot")
        drop_slots(db)
    wal.init(*OWN_NAMES)
    Wal(wal.baton, db, "--name=b").start_init(*OWN_NAMES).fails(1, "belongs to pipeline default")
    wal.drain(file)
    assert_exactly_once(file.read(), events)


def invalidate(db, name):
    configure(db.server, max_slot_wal_keep_size=0)
    try:

        def is_lost():
            emit(db, "filler", prefix="other")
            db.sql("SELECT pg_switch_wal()")
            db.sql("CHECKPOINT")
            return slots(db, "wal_status") == [("lost",)]

        wait_until(is_lost, f"slot {name} to be invalidated")
    finally:
        configure(db.server, max_slot_wal_keep_size=-1)


def remake(db, name):
    drop_slots(db)
    db.sql(MAKE_SLOT, name)


def unpublish(db, _):
    db.sql(f"ALTER PUBLICATION {publications(db)[0]} DROP TABLE baton.outbox")


LOSSES = {
    "is gone": lambda db, _: drop_slots(db),
    "was invalidated": invalidate,
    "was made anew": remake,
    "read by another program": lambda db, name: db.sql(
        "SELECT pg_replication_slot_advance(%s, pg_current_wal_flush_lsn())", name
    ),
    "lacks the inserts": unpublish,
}


@pytest.mark.parametrize("cause", LOSSES)
def test_lost_slot_is_refused_until_it_is_recovered(wal, db, file, cause):
    wal.init()
    events = db.fill(file.topic, 10)
    wal.drain(file)
    wait_until_slots_are_free(db)
    events += db.fill(file.topic, 10)
    LOSSES[cause](db, slots(db)[0][0])
    events += db.fill(file.topic, 10)
    before = slots(db, "slot_name, confirmed_flush_lsn")
    wal.run(file).fails(1, cause, "--recover")
    wal.start_init().fails(1, cause, "--recover")
    assert slots(db, "slot_name, confirmed_flush_lsn") == before
    wal.init("--recover")
    events += db.fill(file.topic, 10)
    wal.drain(file)
    assert_at_least_once(file.read(), events)
    assert_exactly_once(file.read()[10:], events)


def test_running_relay_ends_when_its_table_leaves_the_publication(wal, db, file):
    wal.init()
    relay = wal.run(file, "--retention", "0s")
    file.wait_for([db.insert(file.topic)])
    unpublish(db, None)
    missed = db.fill(file.topic, 10)
    relay.fails(1, "lacks the inserts", "--recover")
    wait_until_slots_are_free(db)
    wal.init("--recover")
    wal.drain(file)
    assert set(ids(missed)) <= set(ids(file.read()))


def test_init_steps_over_ids_that_a_logical_migration_left_taken(baton, wal, db, file):
    Wal(baton, db, "--name=other").init()
    db.sql("ALTER TABLE baton.pipelines ALTER id RESTART")
    wal.init()
    events = db.fill(file.topic, 10)
    wal.drain(file)
    assert_exactly_once(file.read(), events)


def test_printed_script_does_the_same_as_init(baton, empty_db, cleanup, file):
    cleanup.callback(drop_slots, empty_db)
    db, wal = empty_db, Wal(baton, empty_db, "--name", "It's")
    script = baton("init", "--print", *wal.flags).ends().output
    assert not slots(db)
    events = []
    for _ in range(2):
        psql = [db.program("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", db.url]
        subprocess.run(psql, input=script, text=True, check=True, stdout=subprocess.DEVNULL)
        events += db.fill(file.topic, 10)
    wal.drain(file)
    assert_exactly_once(file.read(), events)


def test_forget_drops_the_slot_and_at_last_the_publication(baton, wal, db, file):
    db.fill(file.topic, 10)
    wal.init()
    Wal(baton, db, "--name=other").init()
    relay = wal.run(file)
    wait_until(lambda: (True,) in slots(db, "active"), "the stream")
    baton("forget", "default", "--from", db.url).fails(1)
    assert len(slots(db)) == 2
    relay.stop()
    baton("forget", "default", "--from", db.url).ends()
    assert len(slots(db)) == len(publications(db)) == 1
    baton("forget", "other", "--from", db.url).ends()
    assert slots(db) == publications(db) == db.sql("TABLE baton.backlog") == []


def test_documented_privileges_are_enough(baton, empty_db, cleanup, make_role, file):
    cleanup.callback(drop_slots, empty_db)
    db, wal = empty_db, Wal(baton, empty_db, "--layout=debezium")
    owner, relay = make_role(), make_role()
    owner_url, relay_url = db.url_with(*owner), db.url_with(*relay)
    db.sql(f"GRANT CREATE ON DATABASE {db.name} TO {owner[0]}")
    db.sql(f"GRANT CREATE ON SCHEMA public TO {owner[0]}")
    wal.start_init(source=owner_url).fails(1, "replication")
    db.sql(f"ALTER ROLE {owner[0]} REPLICATION")
    insert = "INSERT INTO public.outbox VALUES (DEFAULT, 'Order', %s, 'T', %s)"
    db.sql(insert, "older", "1")
    wal.init(source=owner_url)
    db.sql(insert, "newer", "2")
    db.sql(insert, "parked", None)

    section = (ROOT / "docs/modes.md").read_text().partition("### Privileges")[2]
    db.sql(re.search(r"```sql\n(.*?)```", section, re.S)[1].replace("relay", relay[0]))
    wal.drain(file, "--topic", "{header.absent}", source=relay_url, code=3)
    process = wal.run(file, "--retention", "0s", source=relay_url)
    wait_until(lambda: len(file.read()) == 3 and not db.sql("TABLE baton.backlog"), "delivery")
    assert "denied" not in process.stop().log
    baton("forget", "default", "--layout=debezium", "--from", owner_url).ends()
    assert slots(db) == publications(db) == []


@pytest.fixture(scope="module")
def servers(secrets):
    with running_pair(secrets) as servers:
        yield servers


@pytest.fixture
def own_db(baton, servers, cleanup):
    """On a server that may crash."""
    name, primary = unique("test"), servers[0].primary
    administer(primary, f"CREATE DATABASE {name}")
    db = cleanup.enter_context(closing(Database(primary, name)))
    cleanup.callback(drop_slots, db)
    Wal(baton, db).init()
    return db


def test_pooler_needs_a_direct_url(baton, servers, own_db, file):
    db, wal = own_db, Wal(baton, own_db, "--name=pooled")
    pooled = db.url_with(port=servers[1].port)
    events = db.fill(file.topic, 100)
    wal.init(source=pooled)
    wal.run(file, source=pooled).fails(1, "direct_url")
    relay = wal.run(file, "--direct-url", db.url, source=pooled)
    events += db.fill(file.topic, 100)
    file.wait_for(events)
    relay.stop()
    assert_exactly_once(file.read(), events)


def test_crash_and_restart_lose_nothing(baton, own_db, file):
    db, server = own_db, own_db.server
    with Load(db, file.topic, through_crashes=True) as load:
        relay = Wal(baton, db).run(file)
        for fault in ("kill", "restart"):
            file.wait_for_more(50)
            server.command(fault)
            server.start()
            db.reconnect()
        load.wait_for_commits(20)
    assert_at_least_once(file.wait_for(load.events), load.events)
    assert relay.running


@on_sinks("kafka")
def test_shutdown_does_not_wait_for_a_stalled_broker(baton, own_db, sink, sink_proxy):
    db, server = own_db, own_db.server
    Wal(baton, db).run(sink_proxy, "--buffer", "256KiB", "--lease", "10m")
    events = [db.insert(sink.topic)]
    sink.wait_for(events)
    sink_proxy.freeze()
    events += db.fill(sink.topic, 2000, size=1000)
    start = time.monotonic()
    server.command("restart")
    assert time.monotonic() - start < 10
    db.reconnect()
    sink_proxy.thaw()
    assert_at_least_once(sink.wait_for(events), events)


def test_failover_keeps_the_slot_or_says_that_it_is_gone(baton, servers, own_db, cleanup, file):
    """It is the last to use these servers."""
    pair, db, wal = servers[0], own_db, Wal(baton, own_db)
    standby = cleanup.enter_context(closing(Database(pair.standby, "baton")))
    hosts = f"127.0.0.1:{pair.primary.port},127.0.0.1:{pair.standby.port}"
    url = db.url.replace(f"127.0.0.1:{db.port}", hosts)
    relay = wal.run(file, source=url)
    events = db.fill(file.topic, 10)
    file.wait_for(events)
    if has_failover_slots(db):
        synchronise_slots(pair, db, standby)
    relay.send(signal.SIGSTOP)
    events += db.fill(file.topic, 10)
    pair.wait_for_standby()
    pair.fail_over()
    db.server, db.port = pair.primary, pair.primary.port
    db.url = db.url_with()
    db.reconnect()
    events += db.fill(file.topic, 10)
    relay.send(signal.SIGCONT)
    if not has_failover_slots(db):
        relay.fails(1, "is gone, as after a failover", "--recover")
        wal.init("--recover", source=url)
        wal.run(file, source=url)
    assert_at_least_once(file.wait_for(events), events)


def synchronise_slots(pair, db, standby):
    """The standby keeps only a slot that moves on, so a relay must be running."""
    db.sql("SELECT pg_create_physical_replication_slot('standby', true)")
    conninfo = (
        f"host=127.0.0.1 port={db.port} user=baton password={db.server.password} dbname=baton"
    )
    configure(
        pair.standby,
        primary_slot_name="standby",
        hot_standby_feedback="on",
        primary_conninfo=conninfo,
    )
    pinned = "SELECT xmin IS NOT NULL FROM pg_replication_slots WHERE slot_name = 'standby'"
    wait_until(lambda: db.value(pinned), "the standby's feedback")
    configure(pair.standby, sync_replication_slots="on")

    def is_synchronised():
        db.sql("SELECT pg_log_standby_snapshot()")
        return standby.sql("SELECT 1 FROM pg_replication_slots WHERE synced AND NOT temporary")

    wait_until(is_synchronised, "the slot to reach the standby")
