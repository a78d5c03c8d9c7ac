"""Any number of shards and threads, on either reactor."""

import os
from contextlib import suppress
from pathlib import Path

import pytest

from support.audit import assert_exactly_once
from support.marks import on_brokers_and_file
from support.io_uring import forbid_io_uring, io_uring_is_allowed

MORE_THAN_CORES = min(os.cpu_count() + 5, 256)


def event_loops(relay):
    count = 0
    for name in Path(f"/proc/{relay.popen.pid}/task").glob("*/comm"):
        with suppress(OSError):
            count += name.read_text().startswith("baton-core")
    return count


def io_urings(relay):
    count = 0
    for descriptor in Path(f"/proc/{relay.popen.pid}/fd").iterdir():
        with suppress(OSError):
            count += "[io_uring]" in os.readlink(descriptor)
    return count


@on_brokers_and_file
@pytest.mark.parametrize(
    "shards, threads", [(1, 1), (1, 3), (5, 1), (3, 2), (16, MORE_THAN_CORES)], ids=str
)
def test_any_shards_and_threads_deliver_once_and_in_order(baton, db, sink, shards, threads):
    events = db.fill(sink.topic, 2000, keys=97, size=300) + db.fill(sink.topic, 200, keys=0)
    baton.drain(db, sink, "--shards", shards, "--threads", threads, "--buffer", "256KiB")
    assert_exactly_once(sink.read(), events)


def test_shards_may_change_between_runs(baton, db, file):
    events = []
    for shards in (1, 7, 2):
        events += db.fill(file.topic, 500)
        baton.drain(db, file, "--shards", shards)
    assert_exactly_once(file.read(), events)


def test_thread_count_follows_the_cpuset(baton, db, file):
    one_cpu = [min(os.sched_getaffinity(0))]
    relay = baton.run(db, file, "--shards", 8, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    file.wait_for([db.insert(file.topic)])
    assert event_loops(relay) == 1


def test_each_thread_has_its_own_io_uring_where_that_is_allowed(baton, db, file):
    relay = baton.run(db, file, "--reactor", "auto", "--threads", 3)
    file.wait_for([db.insert(file.topic)])
    assert event_loops(relay) == 3
    assert io_urings(relay) == (3 if io_uring_is_allowed() else 0)


@on_brokers_and_file
def test_epoll_reactor_delivers(baton, db, sink):
    events = db.fill(sink.topic, 2000, keys=97, size=300)
    relay = baton.run(db, sink, "--reactor", "epoll", "--shards", 3, "--threads", 2)
    sink.wait_for(events)
    assert io_urings(relay) == 0
    relay.stop()
    assert_exactly_once(sink.read(), events)


def test_forbidden_io_uring_falls_back_to_epoll_with_one_line(baton, db, file):
    events = db.fill(file.topic, 2000)
    flags = ["--drain", "--reactor", "auto", "--threads", 3]
    relay = baton.run(db, file, *flags, preexec_fn=forbid_io_uring).ends()
    assert [line for line in relay.lines("info") if "epoll" in line] == [
        "io_uring is not available (Operation not permitted); using epoll"
    ]
    assert_exactly_once(file.read(), events)


def test_forbidden_io_uring_fails_if_it_was_demanded(baton, db, file):
    relay = baton.run(db, file, "--reactor", "io_uring", preexec_fn=forbid_io_uring)
    relay.fails(1, "io_uring is not available", "epoll")
