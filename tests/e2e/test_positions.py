"""Where a pipeline starts and resumes, and who may run it."""

import signal

from support.audit import assert_at_least_once, assert_exactly_once
from support.load import Load
from support.marks import on_brokers


def test_start_now_skips_only_what_had_committed_before_the_first_run(baton, db, file):
    db.fill(file.topic, 5)
    slow = db.begin()
    events = [slow.insert(file.topic, "slow")]
    db.fill(file.topic, 500)
    baton.drain(db, file, "--start", "now")
    assert file.read() == []
    slow.sql("COMMIT")
    events += db.fill(file.topic, 5)
    baton.drain(db, file, "--start", "now")
    assert_exactly_once(file.read(), events)


def test_new_name_starts_at_the_oldest_event(baton, db, make_file):
    first, second = make_file(), make_file()
    events = db.fill("orders", 5)
    baton.drain(db, first)
    events += db.fill("orders", 5)
    baton.drain(db, second, "--name", "second")
    assert_exactly_once(first.read(), events[:5])
    assert_exactly_once(second.read(), events)


def test_changed_destination_is_logged_once_and_keeps_the_position(baton, db, make_file):
    old, new = make_file(), make_file()
    db.fill("orders", 5)
    baton.drain(db, old)
    events = db.fill("orders", 5)
    (warning,) = baton.drain(db, new).lines("warning")
    assert f"was {old.url} and is now {new.url}" in warning
    assert baton.drain(db, new).lines("warning") == []
    assert_exactly_once(new.read(), events)


def test_broker_password_is_not_stored_in_the_database(baton, db, queue):
    baton.drain(db, queue)
    assert db.sql("SELECT destination FROM baton.pipelines") == [
        (f"amqp://127.0.0.1:{queue.server.port}",)
    ]


@on_brokers
def test_two_relays_of_one_name_deliver_once_and_hand_over(baton, db, sink):
    with Load(db, sink.topic) as load:
        # With this lease, only a relay that gives it up can be succeeded in time.
        active = baton.run(db, sink, "--lease", "10m").wait_until_relaying()
        standby = baton.run(db, sink).wait_for_log("standing by")
        sink.wait_for_more(50)
        assert "relaying" not in standby.log
        active.stop()
        sink.wait_for_more(50)
    sink.wait_for(load.events)
    standby.stop()
    assert_exactly_once(sink.read(), load.events)


def test_paused_owner_loses_its_lease_and_stands_by(baton, db, topic):
    with Load(db, topic.topic) as load:
        paused = baton.run(db, topic, "--lease", "1s").wait_until_relaying()
        successor = baton.run(db, topic).wait_for_log("standing by")
        topic.wait_for_more(20)
        paused.send(signal.SIGSTOP)
        successor.wait_until_relaying()
        topic.wait_for_more(20)
        paused.send(signal.SIGCONT).wait_for_log("standing by")
    topic.wait_for(load.events)
    paused.stop()
    successor.stop()
    assert_at_least_once(topic.read(), load.events)
