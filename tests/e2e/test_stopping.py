"""Signals."""

import signal
import subprocess
import time

import pytest

from support.audit import assert_at_least_once, assert_exactly_once
from support.load import Load
from support.marks import on_brokers, on_brokers_and_file
from support.waiting import wait_until

# Well above a stop timeout of 1 s on a busy machine, and below the default one.
DEADLINE_S = 5


def start_and_freeze(baton, source, sink, proxy, *flags):
    """Returns a relay whose link through the proxy has frozen in the middle of a backlog."""
    proxy.freeze(after_bytes=300_000)
    relay = baton.run(source, sink, *flags)
    proxy.wait_until_frozen()
    return relay


def write_backlog(db, sink):
    return db.fill(sink.topic, 5000, keys=100, size=300)


def assert_stops_in_time(relay):
    start = time.monotonic()
    relay.stop()
    assert time.monotonic() - start < DEADLINE_S


@on_brokers_and_file
def test_repeated_kills_lose_nothing(baton, db, sink):
    backlog = write_backlog(db, sink)
    with Load(db, sink.topic) as load:
        for kill in range(6):
            relay = baton.run(db, sink, "--shards", 1 + kill % 3, "--buffer", "256KiB")
            relay.wait_until_relaying()
            sink.wait_for_more(1 + 30 * kill)
            relay.kill()
    baton.drain(db, sink)
    assert_at_least_once(sink.read(), backlog + load.events)


@on_brokers
def test_kill_with_unacknowledged_events_loses_nothing(baton, db, sink, sink_proxy):
    events = write_backlog(db, sink)
    relay = start_and_freeze(baton, db, sink_proxy, sink_proxy, "--lease", "1s")
    renewals = "SELECT lease_until FROM baton.positions"
    frozen_at = db.value(renewals)
    wait_until(lambda: db.value(renewals) != frozen_at, "a save")
    relay.kill()
    sink_proxy.cut()
    assert len(sink.read()) < len(events)
    baton.drain(db, sink)
    assert_at_least_once(sink.read(), events)


def stop_midway_and_resume(baton, db, sink, relay, proxy, events):
    relay.send(signal.SIGTERM).wait_for_log("stopping")
    proxy.thaw()
    relay.ends()
    delivered = len(sink.read())
    assert 0 < delivered < len(events)
    assert f"stopped after delivering {delivered} events" in relay.log
    baton.drain(db, sink)
    assert_exactly_once(sink.read(), events)


@on_brokers
def test_sigterm_with_events_in_flight_causes_no_duplicates(baton, db, sink, sink_proxy):
    events = write_backlog(db, sink)
    relay = start_and_freeze(baton, db, sink_proxy, sink_proxy, "--buffer", "512KiB")
    stop_midway_and_resume(baton, db, sink, relay, sink_proxy, events)


def test_sigterm_in_the_middle_of_a_page_causes_no_duplicates(baton, db, db_proxy, file):
    events = write_backlog(db, file)
    relay = start_and_freeze(baton, db_proxy, file, db_proxy, "--buffer", "512KiB")
    stop_midway_and_resume(baton, db, file, relay, db_proxy, events)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_repeated_stops_under_load_cause_no_duplicates(baton, db, file, number):
    with Load(db, file.topic) as load:
        for _ in range(4):
            relay = baton.run(db, file).wait_until_relaying()
            file.wait_for_more(30)
            relay.send(number).ends()
    baton.drain(db, file)
    assert_exactly_once(file.read(), load.events)


@on_brokers
def test_sigterm_meets_its_deadline_with_a_frozen_broker(baton, db, sink, sink_proxy):
    events = write_backlog(db, sink)
    relay = start_and_freeze(baton, db, sink_proxy, sink_proxy, "--stop-timeout", "1s")
    assert_stops_in_time(relay)
    assert "not acknowledged in time" in relay.log
    baton.drain(db, sink)
    assert_at_least_once(sink.read(), events)


def test_sigterm_meets_its_deadline_with_a_frozen_database(baton, db, db_proxy, file):
    events = write_backlog(db, file)
    relay = start_and_freeze(baton, db_proxy, file, db_proxy, "--stop-timeout", "1s")
    assert_stops_in_time(relay)
    assert "not saved in time" in relay.log
    baton.drain(db, file)
    assert_at_least_once(file.read(), events)


def test_sigterm_meets_its_deadline_with_a_full_pipe(baton, db):
    db.fill("orders", 5000, size=300)
    relay = baton.run(db, "stdout", "--stop-timeout", "1s", stdout=subprocess.PIPE)
    relay.popen.stdout.readline()
    assert_stops_in_time(relay)


@on_brokers
def test_sigterm_meets_its_deadline_during_a_frozen_broker_login(baton, db, sink_proxy):
    sink_proxy.freeze(after_bytes=1)
    relay = baton.run(db, sink_proxy, "--stop-timeout", "1s")
    sink_proxy.wait_until_frozen()
    assert_stops_in_time(relay)


def test_sigterm_meets_its_deadline_during_a_frozen_database_login(baton, db_proxy, file):
    db_proxy.freeze(after_bytes=1)
    relay = baton.run(db_proxy, file, "--stop-timeout", "1s")
    db_proxy.wait_until_frozen()
    assert_stops_in_time(relay)


def test_second_sigint_ends_at_once(baton, db, db_proxy, file):
    write_backlog(db, file)
    relay = start_and_freeze(baton, db_proxy, file, db_proxy, "--stop-timeout", "1h")
    relay.send(signal.SIGINT).wait_for_log("stopping")
    relay.send(signal.SIGINT).fails(1, "without a last save")
