"""`baton run --drain`."""

import os
import pty
import re

from support.audit import assert_exactly_once, ids
from support.load import Load
from support.marks import on_all_sinks, on_brokers
from support.waiting import wait_until


def test_drain_of_an_empty_outbox_ends(baton, db, file):
    relay = baton.drain(db, file)
    assert relay.lines("info")[-1].endswith("drained after delivering 0 events")
    assert (relay.output, file.read()) == ("", [])


def test_short_drains_exit_cleanly(baton, db, file):
    # Such a drain ends at about the same moment as the clean-up that it started.
    for _ in range(40):
        baton.drain(db, file)


@on_all_sinks
def test_healthy_run_logs_only_its_start_and_end(baton, db, sink):
    db.fill(sink.topic, 3)
    lines = baton.drain(db, sink).log.splitlines()
    start, end = (line for line in lines if "using epoll" not in line)
    assert f" info pipeline default: relaying from postgres://127.0.0.1:{db.port}/" in start
    assert end.endswith(" info pipeline default: drained after delivering 3 events")


def test_drain_ends_although_writes_continue(baton, db, file):
    backlog = db.fill(file.topic, 5000, keys=0)
    with Load(db, file.topic) as load:
        load.wait_for_commits(10)
        baton.drain(db, file)
        assert ids(file.read())[: len(backlog)] == ids(backlog)
    baton.drain(db, file)
    assert_exactly_once(file.read(), backlog + load.events)


def test_drain_waits_for_the_lease(baton, db, make_file):
    owner = baton.run(db, make_file(), "--poll-interval", "1h").wait_until_relaying()
    drain = baton.run(db, make_file(), "--drain").wait_for_log("standing by")
    owner.stop()
    drain.ends()


@on_brokers
def test_drain_waits_for_the_broker(baton, db, sink, sink_proxy):
    events = db.fill(sink.topic, 10)
    sink_proxy.refusing = True
    relay = baton.run(db, sink_proxy, "--drain")
    wait_until(lambda: sink_proxy.refused >= 3, "attempts to connect")
    sink_proxy.refusing = False
    relay.ends()
    assert_exactly_once(sink.read(), events)


def test_interrupted_drain_fails(baton, db, file, db_proxy):
    db.fill(file.topic, 10000, size=200)
    db_proxy.freeze(after_bytes=500_000)
    relay = baton.run(db_proxy, file, "--drain", "--stop-timeout", "500ms")
    db_proxy.wait_until_frozen()
    relay.stop(code=1)


def test_progress_is_shown_on_a_terminal(baton, db, file, db_proxy):
    events = db.fill(file.topic, 10000, size=200)
    db_proxy.freeze(after_bytes=1_000_000)
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    with open(screen, "rb", buffering=0) as screen, open(terminal, "wb") as terminal:
        relay = baton.run(db_proxy, file, "--drain", stderr=terminal)
        shown = bytearray()

        def shows(pattern):
            shown.extend(screen.read(65536) or b"")
            return re.search(pattern, shown)

        bar = rb"\[#+ +\] +(\d+)%  (\d+) of about 10000 events"
        percent, delivered = map(int, wait_until(lambda: shows(bar), "progress").groups())
        assert percent == delivered // 100
        db_proxy.thaw()
        wait_until(lambda: shows(b"drained after delivering 10000 events"), "the summary")
        relay.ends()
    assert_exactly_once(file.read(), events)


def test_no_progress_is_shown_off_a_terminal(baton, db, file, db_proxy):
    db.fill(file.topic, 10000, size=200)
    db_proxy.freeze(after_bytes=1_000_000)
    # Running into the timeout makes the drain last for several updates of a progress line.
    relay = baton.run(db_proxy, file, "--drain", "--timeout", "1s").wait_for_log("no answer")
    db_proxy.cut()
    assert re.fullmatch(r"(\S+Z (info|warning) [ -~]*\n)+", relay.ends().log)
