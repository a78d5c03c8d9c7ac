"""Events that do not fit the buffer."""

import subprocess

from support.audit import assert_exactly_once
from support.file import parse_line
from support.marks import on_sinks
from support.waiting import assert_stays

MIB = 1 << 20


def write_large_among_small(db, topic):
    events = db.fill(topic, 50, keys=2)
    events += db.fill(topic, 3, keys=2, size=3 * MIB)
    return events + db.fill(topic, 50, keys=2)


@on_sinks("rabbitmq", "file", "stdout")
def test_events_larger_than_the_buffer_arrive_in_order(baton, db, sink):
    events = write_large_among_small(db, sink.topic)
    baton.drain(db, sink, "--buffer", "256KiB")
    assert_exactly_once(sink.read(), events)


def test_events_larger_than_the_buffer_reach_a_topic_that_allows_them(baton, db, make_topic):
    topic = make_topic().create({"max.message.bytes": str(4 * MIB)})
    events = write_large_among_small(db, topic.topic)
    baton.drain(db, topic, "--buffer", "256KiB")
    assert_exactly_once(topic.read(), events)


def test_stalled_sink_holds_no_snapshot_when_events_grow_within_a_page(baton, db):
    small = db.fill("orders", 3000)
    large = db.fill("orders", 200, size=MIB // 4)
    relay = baton.run(db, "stdout", "--drain", "--buffer", "1MiB", stdout=subprocess.PIPE)
    lines = [relay.popen.stdout.readline() for _ in range(len(small) + 1)]

    def holds_no_snapshot():
        old = "backend_xmin IS NOT NULL AND xact_start < now() - interval '1.5 s'"
        return (True,) not in db.relay_sessions(old)

    assert_stays(holds_no_snapshot, 2.5, "no lasting snapshot while the pipe is full")
    assert relay.running
    lines += relay.popen.stdout.readlines()
    relay.ends()
    assert_exactly_once([parse_line(line) for line in lines], small + large)
