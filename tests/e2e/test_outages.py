"""The relay outlives its servers and its links to them."""

import pytest

from support.audit import assert_at_least_once, assert_exactly_once
from support.load import Load
from support.marks import on_brokers
from support.parking import assert_nothing_was_parked
from support.waiting import wait_until

FAULTS = pytest.mark.parametrize("fault", ["cut", "silence"])


def break_link(proxy, fault, times):
    """Breaks it while data flows, which it must do again before the next time."""
    for _ in range(times):
        proxy.freeze(after_bytes=200_000)
        proxy.wait_until_frozen()
        getattr(proxy, fault)()


@FAULTS
def test_broken_database_link_loses_nothing(baton, db, db_proxy, file, fault):
    events = db.fill(file.topic, 5000, keys=100, size=300)
    db_proxy.freeze()
    relay = baton.run(db_proxy, file, "--timeout", "1s", "--buffer", "256KiB")
    break_link(db_proxy, fault, times=2)
    file.wait_for(events)
    relay.stop()
    assert_at_least_once(file.read(), events)


@FAULTS
def test_broken_idle_database_link_is_noticed(baton, db, db_proxy, file, fault):
    baton.run(db_proxy, file, "--timeout", "1s")
    events = [db.insert(file.topic)]
    file.wait_for(events)
    getattr(db_proxy, fault)()
    events.append(db.insert(file.topic))
    assert_at_least_once(file.wait_for(events), events)


@on_brokers
@FAULTS
def test_broken_broker_link_loses_nothing(baton, db, sink, sink_proxy, fault):
    events = db.fill(sink.topic, 5000, keys=100, size=300)
    is_kafka = sink.url.startswith("kafka")
    url = sink_proxy.url + ("?socket.timeout.ms=1500" if is_kafka else "")
    sink_proxy.freeze()
    relay = baton.run(db, url, "--buffer", "256KiB", *([] if is_kafka else ["--heartbeat", "1s"]))
    break_link(sink_proxy, fault, times=2)
    sink.wait_for(events)
    relay.stop()
    assert_at_least_once(sink.read(), events)
    assert_nothing_was_parked(db, relay)


@on_brokers
def test_pause_of_the_broker_causes_no_duplicates(baton, db, sink, sink_proxy):
    events = db.fill(sink.topic, 3000, keys=100, size=300)
    sink_proxy.freeze(after_bytes=200_000)
    relay = baton.run(db, sink_proxy, "--drain", "--lease", "1s", "--timeout", "1s")
    sink_proxy.wait_until_frozen()
    # The pause outlasts the lease and the database's timeout.
    since = db.value("SELECT now()")
    renewed = "SELECT lease_until > %s + interval '2.5 s' FROM baton.positions"
    wait_until(lambda: db.value(renewed, since), "renewals of the lease")
    sink_proxy.thaw()
    relay.ends()
    assert_exactly_once(sink.read(), events)
    assert_nothing_was_parked(db, relay)


def test_database_crash_and_restart_lose_nothing(baton, db, postgres, file):
    relay = baton.run(db, file)
    markers = []
    with Load(db, file.topic, through_crashes=True) as load:
        file.wait_for_more(50)
        for verbs in (["kill", "start"], ["restart"]):
            for verb in verbs:
                postgres.command(verb)
            db.reconnect()
            load.wait_for_commits(30)
            markers.append(db.insert(file.topic, "marker"))
            file.wait_for(markers)
    file.wait_for(load.events)
    relay.stop()
    assert_at_least_once(file.read(), load.events + markers)


@on_brokers
def test_broker_restart_loses_nothing(baton, db, sink):
    relay = baton.run(db, sink, "--shards", 2).wait_until_relaying()
    with Load(db, sink.topic, writers=1) as load:
        load.wait_for_commits(100)
        sink.server.command("restart")
        load.wait_for_commits(50)
    sink.wait_for(load.events)
    relay.stop()
    assert_at_least_once(sink.read(), load.events)
    assert_nothing_was_parked(db, relay)
