"""Crashes and failovers that reuse transaction ids, also where PgBouncer hides them."""

import signal
from contextlib import closing, contextmanager, nullcontext

import pytest

from support.audit import assert_at_least_once, assert_exactly_once, ids
from support.clusters import running_pair
from support.database import Database, administer, configure
from support.load import Load
from support.names import unique
from support.notify import wait_until_listening
from support.parking import only
from support.tables import in_both_modes
from support.waiting import wait_until

BURNED_TXIDS = 1000
# The relay must notice a fault by itself, long before it renews its lease.
LONG_LEASE = ("--lease", "10m")


@pytest.fixture(scope="module")
def servers(secrets):
    with running_pair(secrets) as servers:
        yield servers


@pytest.fixture
def pair(servers):
    return servers[0]


@pytest.fixture
def pooler(servers, pair):
    servers[1].point_at(pair.primary)
    return servers[1]


@pytest.fixture
def db(baton, pair, cleanup):
    name = unique("test")
    administer(pair.primary, f"CREATE DATABASE {name}")
    db = cleanup.enter_context(closing(Database(pair.primary, name)))
    baton.init(db)
    return db


def burn_txids(db, count):
    loop = f"FOR n IN 1..{count} LOOP PERFORM pg_current_xact_id(); ROLLBACK; END LOOP"
    db.sql(f"DO $$ BEGIN {loop}; END $$")


def txid_of(db, event):
    return int(db.value("SELECT txid::text FROM baton.outbox WHERE message_id = %s", event.id))


def saved_position(db):
    return db.sql("SELECT position, fence, owner, lease_until FROM baton.positions")


def write_and_catch_up(db, topic):
    """Then takes the counter past all that were burned, so that it never seems to have run back."""
    events = db.fill(topic, 20) + db.fill(topic, 20)
    burn_txids(db, 2 * BURNED_TXIDS)
    return events


@contextmanager
def hidden_by(pooler):
    with pooler.holding_queries():
        connections = pooler.relay_connections()
        yield
        assert len(connections & pooler.relay_connections()) >= 2


@pytest.mark.parametrize("route", ["host list", "pooler"])
def test_failover_to_a_standby_that_was_behind_loses_nothing(baton, db, pair, pooler, file, route):
    url = db.url_with(port=pooler.port)
    if route == "host list":
        url = db.url.replace("@", f"@127.0.0.1:{pair.standby.port},")
    relay = baton.run(url, file, *LONG_LEASE)
    events = db.fill(file.topic, 50)
    file.wait_for(events)
    pair.wait_for_standby()

    pair.freeze_process("walsender")
    burn_txids(db, BURNED_TXIDS)
    unreplicated = db.fill(file.topic, 200)
    last_txid = txid_of(db, unreplicated[-1])
    file.wait_for(unreplicated)
    with hidden_by(pooler) if route == "pooler" else nullcontext():
        pair.fail_over()
        pooler.point_at(pair.primary)
        with closing(Database(pair.primary, db.name)) as promoted:
            assert promoted.row_ids() == [event.row_id for event in events]
            later = write_and_catch_up(promoted, file.topic)
            assert txid_of(promoted, later[-1]) < last_txid
            assert later[-1].row_id < unreplicated[-1].row_id
        pair.standby.command("follow")

    file.wait_for(later)
    relay.stop()
    assert_at_least_once(file.read(), events + unreplicated + later)


def test_crash_that_a_pooler_hides_loses_nothing(baton, db, pair, pooler, file):
    relay = baton.run(db.url_with(port=pooler.port), file, *LONG_LEASE).wait_until_relaying()
    events = []

    def crash_reuses_txids():
        before = saved_position(db)
        events.extend(db.fill(file.topic, 5))
        wait_until(lambda: saved_position(db) != before, "a save")
        # From here on, nothing reaches the disk, unless the relay's next save beats the crash.
        pair.freeze_process("walwriter")
        burn_txids(db, BURNED_TXIDS)
        db.sql("SET synchronous_commit = off")
        events.append(db.insert(file.topic))
        last_txid = txid_of(db, events[-1])
        file.wait_for(events)
        with hidden_by(pooler):
            pair.primary.command("kill")
            pair.primary.command("start")
            db.reconnect()
            events.extend(write_and_catch_up(db, file.topic))
        file.wait_for(events)
        return txid_of(db, events[-1]) < last_txid

    wait_until(crash_reuses_txids, "a crash that makes the server reuse transaction ids")
    relay.stop()
    assert_at_least_once(file.read(), events)


def test_standby_behind_a_pooler_is_refused(baton, db, pair, pooler, file):
    db.insert(file.topic)
    pair.wait_for_standby()
    pooler.point_at(pair.standby)
    baton.run(db.url_with(port=pooler.port), file).fails(1, "standby", "primary")
    assert file.read() == []


def test_backlog_passes_a_pooler_once_and_without_a_pause(baton, db, pooler, file):
    events = db.fill(file.topic, 30000)
    relay = baton.drain(db.url_with(port=pooler.port), file, "--timeout", "5s")
    assert relay.lines("warning") == []
    assert_exactly_once(file.read(), events)


def test_two_relays_behind_a_pooler_deliver_once_and_hand_over(baton, db, pooler, make_file):
    url, first, second = db.url_with(port=pooler.port), make_file(), make_file()
    with Load(db, first.topic) as load:
        active = baton.run(url, first, *LONG_LEASE, "--retention", "0s").wait_until_relaying()
        standby = baton.run(url, second, "--retention", "0s").wait_for_log("standing by")
        first.wait_for_more(100)
        assert second.read() == []
        active.stop()
        second.wait_for_more(100)
    wait_until(lambda: db.row_ids() == [], "delivery and clean-up")
    standby.stop()
    assert_exactly_once(first.read() + second.read(), load.events)
    assert active.lines("warning") == []


@pytest.mark.parametrize("route", ["direct", "pooler"])
def test_owner_that_resumes_cannot_read_or_move_the_position(baton, db, pooler, make_file, route):
    url = db.url_with(port=pooler.port if route == "pooler" else None)
    first, second = make_file(), make_file()
    events = db.fill(first.topic, 10)
    old = baton.run(url, first, "--lease", "1s")
    first.wait_for(events)
    old.send(signal.SIGSTOP)

    new = baton.run(url, second, *LONG_LEASE).wait_until_relaying()
    taken = saved_position(db)
    events += db.fill(first.topic, 10)
    second.wait_for(events[10:])
    wait_until(lambda: saved_position(db) != taken, "a save")
    # With its successor paused too, any change can only be the old owner's.
    new.send(signal.SIGSTOP)
    events += db.fill(first.topic, 10)
    wait_until(lambda: ("active",) not in db.relay_sessions("state"), "the last save to end")
    before = saved_position(db)

    old.send(signal.SIGCONT).wait_for_log("standing by")
    assert saved_position(db) == before
    old.stop()
    assert saved_position(db) == before
    assert ids(first.read()) == ids(events[:10])
    new.send(signal.SIGCONT)
    second.wait_for(events[10:])
    assert_at_least_once(first.read() + second.read(), events)


def test_missing_synchronous_standby_stalls_neither_saves_nor_clean_up(baton, db, pair, file):
    db.sql("SET synchronous_commit = local")
    configure(pair.primary, synchronous_standby_names="absent")
    try:
        wait_until(lambda: db.value("SHOW synchronous_standby_names"), "the new setting")
        relay = baton.run(db, file, "--retention", "0s")
        events = db.fill(file.topic, 10)
        # A TRUNCATE that waited for the standby would keep its lock, and this query would fail.
        wait_until(lambda: db.row_ids() == [], "delivery and clean-up")
        assert relay.stop().lines("warning") == []
    finally:
        configure(pair.primary, synchronous_standby_names="")
    assert_exactly_once(file.read(), events)


def test_failover_that_reuses_ids_marks_no_row_unsent(db, jobs, pair, pooler, queue, cleanup):
    broker = cleanup.enter_context(closing(queue.proxy()))
    relay = jobs.run(broker, url=db.url_with(port=pooler.port), lease="10m")
    events = jobs.fill(queue.topic, 20)
    jobs.wait_until_done()
    pair.wait_for_standby()

    pair.freeze_process("walsender")
    broker.freeze(after_bytes=1)
    unreplicated = jobs.fill(queue.topic, 200, keys=0)
    broker.wait_until_frozen()
    with hidden_by(pooler):
        pair.fail_over()
        pooler.point_at(pair.primary)
        jobs.db = cleanup.enter_context(closing(Database(pair.primary, db.name)))
        later = jobs.fill(queue.topic, 100)
        assert later[-1].row_id < unreplicated[-1].row_id
        broker.thaw()
        pair.standby.command("follow")

    jobs.wait_until_done()
    relay.stop()
    assert_at_least_once(only(queue.read(), events + later), events + later)


@in_both_modes
def test_crash_under_writers_loses_no_pending_row(db, jobs, pair, file):
    relay = jobs.run(file, lease="10m")
    with jobs.load(file.topic, through_crashes=True) as load:
        file.wait_for_more(50)
        pair.primary.command("kill")
        pair.primary.command("start")
        load.wait_for_commits(50)
    db.reconnect()
    jobs.wait_until_done()
    relay.stop()
    assert_at_least_once(file.read(), load.events)


@in_both_modes
def test_rows_pass_a_pooler_once_and_a_paused_owner_takes_no_more(db, jobs, pooler, make_file):
    url, first, second = db.url_with(port=pooler.port), make_file(), make_file()
    events = jobs.fill(first.topic, 5000)
    old = jobs.run(first, url=url, lease="1s")
    jobs.wait_until_done()
    old.send(signal.SIGSTOP)
    with jobs.load(first.topic) as load:
        new = jobs.run(second, url=url, lease="10m").wait_until_relaying()
        old.send(signal.SIGCONT).wait_for_log("standing by")
        load.wait_for_commits(20)
    jobs.wait_until_done()
    new.stop()
    assert_exactly_once(first.read(), events)
    assert_exactly_once(second.read(), load.events)


def test_notifications_bypass_a_pooler_by_the_direct_url(baton, db, pooler, file):
    baton.init(db, "--notify", "wake")
    url, flags = db.url_with(port=pooler.port), ("--notify", "wake", "--fallback-interval", "1h")
    relay = baton.run(url, file, *flags).wait_for_log("set direct_url")
    events = [db.insert(file.topic)]
    file.wait_for(events)
    relay.stop()

    relay = baton.run(url, file, *flags, "--direct-url", db.url, "--poll-interval", "1h")
    wait_until_listening(db)
    events.append(db.insert(file.topic))
    assert_exactly_once(file.wait_for(events), events)
    assert relay.stop().lines("warning") == []
