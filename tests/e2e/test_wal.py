"""Mode wal: what the stream delivers, and when the slot moves.

With BATON_FULL_SIZE=1, the large transaction, the stall and the neighbours' writes have the sizes
that are too slow for every run.
"""

import io
import json
import math
import os
import re
import signal
import time
from pathlib import Path

import pytest

from support.audit import assert_at_least_once, assert_exactly_once
from support.database import wait_for_clean_ups
from support.events import Event
from support.marks import on_sinks
from support.parking import assert_nothing_was_parked, reasons, wait_until_parked
from support.waiting import assert_stays, wait_until
from support.wal import (
    Wal,
    confirmed_lsn,
    current_lsn,
    drop_slots,
    emit,
    set_for_database,
    slots,
)

FULL_SIZE = os.environ.get("BATON_FULL_SIZE") == "1"
MIB = 1 << 20
SMALL_BUFFER = ("--buffer", "256KiB")


def copy_rows(db, topic, count):
    """COPY writes many rows in one WAL record, so they share an LSN."""
    lines = io.StringIO("".join(f"{topic}\tk{n % 50}\t{n}\n" for n in range(count)))
    with db.connection.cursor() as cursor:
        cursor.copy_expert("COPY baton.outbox (topic, key, payload) FROM STDIN", lines)


def peak_memory(relay):
    status = Path(f"/proc/{relay.popen.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


def saved_position(db):
    return db.value("SELECT position FROM baton.positions")


def test_only_committed_inserts_arrive_in_the_order_of_commits(wal, db, file):
    wal.init()
    wal.run(file)
    late, undone = db.begin(), db.begin()
    first = late.insert(file.topic, payload="written first")
    undone.insert(file.topic)
    events = [db.insert(file.topic, type="Placed", headers='{"n": 1, "s": "é"}')]
    (message,) = file.wait_for(events)
    assert (message.type, message.headers) == ("Placed", {"n": "1", "s": "é"})
    late.sql("SAVEPOINT s")
    late.insert(file.topic)
    late.sql("ROLLBACK TO s")
    events += [first, late.insert(file.topic, payload_bytes=b"\x00\xff")]
    late.sql("UPDATE baton.outbox SET payload = 'changed' WHERE id = %s", first.row_id)
    late.sql("DELETE FROM baton.outbox WHERE id = %s; COMMIT", events[-1].row_id)
    undone.sql("ROLLBACK")
    db.sql("TRUNCATE baton.outbox")
    events += [db.insert(file.topic, payload=None), db.insert(file.topic, payload="")]
    events += db.fill(file.topic, 1, size=3 * MIB)
    assert_exactly_once(file.wait_for(events), events)


def test_drain_confirms_the_slot_and_the_next_repeats_nothing(wal, db, file):
    wal.init()
    events = []
    for count in (100, 0, 1):
        events += db.fill(file.topic, count)
        end = db.value("SELECT pg_current_wal_flush_lsn() - '0/0'")
        wal.drain(file)
        assert end <= confirmed_lsn(db) == saved_position(db)["lsn"]
        assert_exactly_once(file.read(), events)


@on_sinks("kafka")
def test_slot_follows_other_writers_but_waits_for_the_broker(wal, db, empty_db, sink, sink_proxy):
    def write_elsewhere():
        rows = 100_000 if FULL_SIZE else 4000
        for session in (db, empty_db):
            session.sql(
                "INSERT INTO other SELECT repeat('x', 1000) FROM generate_series(1, %s)", rows
            )
        return current_lsn(db)

    for session in (db, empty_db):
        session.sql("CREATE TABLE other (filler text)")
    wal.init()
    wal.run(sink_proxy)
    events = [db.insert(sink.topic)]
    sink.wait_for(events)
    end = write_elsewhere()
    wait_until(lambda: confirmed_lsn(db) >= end, "the slot to follow")

    sink_proxy.freeze()
    events.append(db.insert(sink.topic))
    committed = current_lsn(db)
    end = write_elsewhere()
    sent = "SELECT sent_lsn - '0/0' >= %s FROM pg_stat_replication"
    wait_until(lambda: db.value(sent, end), "the server to send it all")
    assert_stays(lambda: confirmed_lsn(db) < committed, 0.7, "the slot to wait")
    sink_proxy.thaw()
    wait_until(lambda: confirmed_lsn(db) >= end, "the slot to follow again")
    assert_at_least_once(sink.read(), events)


def test_idle_relay_hardly_writes(wal, db, file):
    """Its own saves are in the WAL too, and must not chase each other."""
    wal.init()
    wal.run(file)
    file.wait_for([db.insert(file.topic)])
    first = db.value("SELECT pg_current_xact_id()::text::bigint")
    latest = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
    assert_stays(lambda: db.value(latest) - first < 8, 1.2, "few transactions")


@on_sinks("kafka")
def test_copy_beside_open_transactions_survives_a_kill(wal, db, sink, sink_proxy):
    wal.init()
    early, late = db.begin(), db.begin()
    early.insert(sink.topic, "early")
    late.insert(sink.topic, "late")
    copier = db.begin()
    copy_rows(copier, sink.topic, 100_000)
    early.insert(sink.topic, "early")
    early.sql("COMMIT")
    late.insert(sink.topic, "late")
    copier.sql("COMMIT")
    late.sql("COMMIT")

    sink_proxy.freeze(after_bytes=2 * MIB)
    relay = wal.run(sink_proxy, *SMALL_BUFFER)
    sink_proxy.wait_until_frozen()
    wait_until(lambda: len(saved_position(db)) > 2, "a save within the transaction")
    relay.kill()
    sink_proxy.cut()
    sent = sum(sink.end_offsets())
    assert 0 < sent < 100_000
    wal.drain(sink)
    assert_at_least_once(sink.read(), db.events())
    assert len(sink.read()) < 100_000 + sent


@pytest.mark.parametrize("older", [True, False], ids=["backlog", "transaction"])
def test_clean_stops_in_the_middle_repeat_nothing(wal, db, db_proxy, file, older):
    if not older:
        wal.init()
    copy_rows(db, file.topic, 30_000)
    wal.init()
    for stop in range(3):
        before = len(file.read())
        # The server sends a transaction from its start each time.
        db_proxy.freeze(after_bytes=300_000 * (1 if older else 1 + 2 * stop))
        relay = wal.run(file, *SMALL_BUFFER, "--direct-url", db_proxy.url)
        db_proxy.wait_until_frozen()
        wait_until(lambda: len(file.read()) > before, "some events")
        relay.send(signal.SIGTERM).wait_for_log("stopping")
        db_proxy.thaw()
        relay.ends()
    assert len(file.read()) < 30_000
    wal.drain(file)
    assert_exactly_once(file.read(), db.events())


def test_memory_stays_flat_through_a_large_transaction(wal, db, file):
    size = 1500  # too small for the server to compress
    count = (1024 if FULL_SIZE else 80) * MIB // size
    if not FULL_SIZE:
        set_for_database(db, logical_decoding_work_mem="4MB")
    wal.init()
    relay = wal.run(file)
    file.wait_for([db.insert(file.topic, payload="0")])
    before = peak_memory(relay)
    db.sql(
        "INSERT INTO baton.outbox (topic, key, payload) "
        "SELECT 'orders', 'k', rpad(n::text, %s, ' ' || n) FROM generate_series(1, %s) n",
        *(size, count),
    )
    end = current_lsn(db)
    wait_until(lambda: confirmed_lsn(db) >= end, "the whole transaction")
    print(f"peak memory: {before / MIB:.0f} MiB before, {peak_memory(relay) / MIB:.0f} MiB after")
    assert peak_memory(relay) - before < 40 * MIB
    with file.path.open() as lines:
        numbers = [int(json.loads(line)["payload"].split()[0]) for line in lines]
    file.path.unlink()
    assert numbers == list(range(count + 1))


@on_sinks("kafka")
def test_stream_outlasts_a_stalled_broker(wal, db, sink, sink_proxy):
    timeout_s, stall_s = (5, 30) if FULL_SIZE else (1.2, 2.5)
    set_for_database(db, wal_sender_timeout=f"{timeout_s * 1000:.0f}ms")
    wal.init()
    relay = wal.run(sink_proxy, *SMALL_BUFFER)
    events = [db.insert(sink.topic)]
    sink.wait_for(events)
    sender = slots(db, "active_pid")
    sink_proxy.freeze()
    # More than the relay and the sockets hold, so that the server cannot send either.
    events += db.fill(sink.topic, 3000, size=8000)
    assert_stays(lambda: slots(db, "active_pid") == sender, stall_s, "the stream to stay")
    sink_proxy.thaw()
    assert_at_least_once(sink.wait_for(events), events)
    assert_nothing_was_parked(db, relay)


def test_partitions_may_come_and_go(baton, wal, db, file):
    def add_partition(day):
        db.sql(f"CREATE TABLE public.day_{day} PARTITION OF public.days FOR VALUES IN ({day})")

    def insert(day):
        row = "INSERT INTO public.days (day, aggregatetype, aggregateid, payload) VALUES %s"
        row_id = db.value(row + " RETURNING id::text", (day, "Order", "k", str(len(events))))
        events.append(Event(len(events), row_id, "k", b"%d" % len(events)))

    db.sql(
        "CREATE TABLE public.days (day int, id uuid DEFAULT gen_random_uuid(), aggregatetype text,"
        " aggregateid text, payload text) PARTITION BY LIST (day)"
    )
    events = []
    add_partition(1)
    insert(1)
    days = Wal(baton, db, "--layout=debezium", "--table=days")
    days.init()
    relay = days.run(file)
    add_partition(2)
    insert(2)
    file.wait_for(events)
    db.sql("DROP TABLE public.day_1")
    insert(2)
    file.wait_for(events)
    relay.stop()

    # A table that is attached may have its columns in another order.
    db.sql(
        "CREATE TABLE public.day_3 (payload text, aggregateid text, aggregatetype text, id uuid,"
        " day int); ALTER TABLE public.days ATTACH PARTITION public.day_3 FOR VALUES IN (3)"
    )
    for day in (3, 2, 3):
        insert(day)
    db.sql("DROP TABLE public.day_2; ALTER TABLE public.days DETACH PARTITION public.day_3")
    days.drain(file)
    assert_exactly_once(file.read(), events)


def test_columns_may_change_while_the_slot_holds_older_rows(baton, wal, db, file):
    def config(**columns):
        columns |= {"id": "id", "topic": "'orders'"}
        return {
            "pipelines": [
                {"from": db, "to": file, "table": "log", "mode": "wal", "columns": columns}
            ]
        }

    def arrived(count):
        wait_until(lambda: len(file.read()) >= count, f"{count} events")
        return [(message.payload.decode(), message.headers) for message in file.read()]

    db.sql("CREATE TABLE public.log (id serial, body text, note text)")
    baton("init", "-c", baton.write_file(config(payload="body"))).ends()
    relay = baton.run_file(config(payload="body"))
    db.sql("INSERT INTO log (body) VALUES ('a'); ALTER TABLE log ADD tenant int")
    db.sql("ALTER TABLE log RENAME note TO remark; INSERT INTO log (body) VALUES ('b')")
    assert arrived(2) == [("a", {}), ("b", {})]

    db.sql(
        "INSERT INTO log (body) VALUES ('c'); ALTER TABLE log RENAME body TO content;"
        "ALTER TABLE log ADD region text; INSERT INTO log (content, region) VALUES ('d', 'eu')"
    )
    relay.fails(1, "no column body")
    renamed = config(payload="content", headers={"region": "region"})
    baton.run_file(renamed, "--drain").ends()
    assert list(dict(arrived(4))) == ["a", "b", "c", "d"]
    assert arrived(4)[-1] == ("d", {"region": "eu"})

    # Another column in its place is no new name for it.
    db.sql("INSERT INTO log (content) VALUES ('e'); ALTER TABLE log DROP content, ADD other text")
    baton.run_file(config(payload="other"), "--drain").fails(1, "no column other", "NAME?")
    baton.run_file(config(payload="other?", payload_bytes="content?"), "--drain").ends()
    assert arrived(5)[-1] == ("e", {})


def test_messages_and_rows_keep_their_order(wal, db, file):
    wal.init()
    writer, undone = db.begin(), db.begin()
    row = {"topic": "orders", "key": "k"}
    emit(writer, row | {"payload": "1", "type": "Placed", "headers": {"a": "é"}})
    writer.insert("orders", payload="2")
    emit(writer, row | {"payload": {"total": 19.99}, "message_id": "own"})
    emit(writer, row | {"payload": "for another reader"}, prefix="baton2")
    emit(writer, row | {"payload": "loose"}, transactional=False)
    emit(writer, row | {"payload_bytes": "\\x00ff", "payload": None})
    emit(undone, row | {"payload": "undone"})
    undone.sql("ROLLBACK")
    writer.sql("COMMIT")
    assert "not transactional" in wal.drain(file).log
    messages = file.read()
    assert [m.payload for m in messages] == [b"1", b"2", b'{"total": 19.99}', b"\x00\xff"]
    assert (messages[0].type, messages[0].headers, messages[2].id) == ("Placed", {"a": "é"}, "own")
    assert len({message.id for message in messages}) == 4


def test_messages_need_no_table_and_malformed_ones_are_parked(baton, empty_db, cleanup, file):
    cleanup.callback(drop_slots, empty_db)
    db, wal = empty_db, Wal(baton, empty_db, "--table=none")
    wal.init()
    assert db.value("SELECT to_regclass('baton.outbox')") is None
    malformed = {
        b"": "it is empty",
        b"\xff\x00": "not JSON",
        b"[1]": "not a JSON object",
        b"{}": "members",
        b'{"key": "k"}': "its topic is null",
        b'{"topic": "t", "paylod": "x"}': 'unknown member "paylod"',
        b'{"topic": "t", "key": "\\u0000"}': "its key has a NUL",
        b'{"topic": "t", "payload_bytes": "\\\\xf"}': "hex digits",
        b'{"topic": "t", "headers": [1]}': "must hold a JSON object",
        b'{"topic": "t", "created_at": "yesterday"}': "is not a time",
    }
    for content in (
        {"topic": "t", "payload": "same"},
        *malformed,
        {"topic": "t", "payload": "same"},
    ):
        emit(db, content)
    for _ in range(2):
        wal.drain(file, code=3)
        found = db.sql("SELECT reason FROM baton.parked ORDER BY id")
        assert len(found) == len(malformed)
        for (reason,), cause in zip(found, malformed.values()):
            assert cause in reason
        assert [message.payload for message in file.read()] == [b"same", b"same"]
    assert len({message.id for message in file.read()}) == 2
    assert (
        bytes(db.value("SELECT payload_bytes FROM baton.parked ORDER BY id OFFSET 1")) == b"\xff\0"
    )


def test_parked_events_outlive_their_rows_and_the_slot_moves_on(baton, wal, db, obstacle):
    held = db.fill(obstacle.topic, 3, keys=1)
    wal.init()
    held += db.fill(obstacle.topic, 3, keys=1)
    relay = wal.run(obstacle)
    free = db.fill(obstacle.open.topic, 5)
    end = current_lsn(db)
    assert_exactly_once(obstacle.open.wait_for(free), free)
    wait_until_parked(db, held)
    assert list(reasons(db)) == [held[0].id]
    wait_until(lambda: confirmed_lsn(db) >= end, "the slot to pass them")
    relay.kill()

    db.sql("TRUNCATE baton.outbox")
    held += db.fill(obstacle.topic, 3, keys=1)
    wal.run(obstacle)
    wait_until_parked(db, held)
    obstacle.remove()
    baton.parked(db, "retry").ends()
    wait_until_parked(db, [])
    assert_exactly_once(obstacle.sink.wait_for(held), held)


def test_standby_takes_the_slot_from_a_paused_owner(wal, db, make_file):
    first, second = make_file(), make_file()
    wal.init()
    owner = wal.run(first, "--lease", "1s")
    events = db.fill("orders", 100)
    first.wait_for(events)
    heir = wal.run(second, "--lease", "1s").wait_for_log("standing by")
    owner.send(signal.SIGSTOP)
    events += db.fill("orders", 100)
    second.wait_for(events[-1:])
    sender = slots(db, "active_pid")
    owner.send(signal.SIGCONT).wait_for_log("standing by")
    later = db.fill("orders", 100)
    second.wait_for(later)
    assert slots(db, "active_pid") == sender
    assert not {event.id for event in later} & {message.id for message in first.read()}
    assert_at_least_once(first.read()[:100] + second.read(), events + later)
    heir.stop()
    first.wait_for([db.insert("orders")])


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
def test_broken_links_repeat_nothing(request, wal, db, db_proxy, file, secure):
    url = db_proxy.url + (request.getfixturevalue("tls") if secure else "")
    events = db.fill(file.topic, 5000, size=200)
    wal.init()
    events += db.fill(file.topic, 10_000, size=200) + db.fill(file.topic, 1, size=2 * MIB)
    db_proxy.freeze(after_bytes=500_000)
    relay = wal.run(file, "--direct-url", url, "--timeout", "1s", *SMALL_BUFFER)
    for fault, following_bytes in [(db_proxy.cut, 2 * MIB), (db_proxy.silence, math.inf)]:
        db_proxy.wait_until_frozen()
        with db_proxy.changed:
            fault()
            db_proxy.freeze(after_bytes=following_bytes)
    file.wait_for(events)
    streams = "SELECT ssl FROM pg_stat_replication JOIN pg_stat_ssl USING (pid)"
    assert db.sql(streams) == [(secure,)]
    end = current_lsn(db)
    wait_until(lambda: confirmed_lsn(db) >= end, "the slot to be confirmed")
    relay.stop()
    assert_exactly_once(file.read(), events)


def test_tls_does_not_slow_a_backlog_to_a_crawl(wal, db, file, tls):
    """With a nap after every few TLS records, this would take 10 s."""
    wal.init()
    copy_rows(db, file.topic, 30_000)
    time.sleep(0.2)  # so that it counts as a backlog
    start = time.monotonic()
    wal.drain(file, source=db.url + tls)
    assert time.monotonic() - start < 5
    assert len(file.read()) == 30_000


def test_own_outbox_is_cleaned_up_once_its_rows_are_delivered(baton, wal, db, make_file):
    first, second, at_once = make_file(), make_file(), ("--retention", "0s")
    behind = Wal(baton, db, "--name=behind")
    events = db.fill("orders", 100)
    wal.init()
    behind.init()
    events += db.fill("orders", 100)
    wal.run(first, *at_once)
    first.wait_for(events)
    db.sql("CHECKPOINT")
    wait_for_clean_ups(db)
    assert len(db.row_ids()) == len(events)
    behind.run(second, *at_once)
    # Otherwise the server says only every 15 s which transactions the slot is done with.
    wait_until(lambda: db.sql("CHECKPOINT") or db.row_ids() == [], "the outbox to be emptied")
    wait_until(lambda: not db.sql("TABLE baton.backlog"), "the backlog to be emptied")
    events += db.fill("orders", 10)
    for file in (first, second):
        assert_exactly_once(file.wait_for(events), events)
