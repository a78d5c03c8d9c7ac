"""Kafka as a source: groups, commits, rebalances, outages and dead letters."""

import os
import re
import signal
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import ConfigResource, NewPartitions

from support.audit import assert_at_least_once, assert_exactly_once, ids
from support.kafka import Topic
from support.kafka_group import Group
from support.waiting import TIMEOUT_S, assert_stays, wait_until

JOINED = "in group"
TOO_LARGE = 5000


@pytest.fixture
def make_group(cleanup):
    return lambda topic: cleanup.enter_context(closing(Group(topic)))


@pytest.fixture
def group(make_group, topic):
    return make_group(topic)


@pytest.fixture
def target(make_topic):
    return make_topic().create()


@pytest.fixture
def narrow(make_topic):
    """A sink that rejects a record of TOO_LARGE bytes."""
    return make_topic().create({"max.message.bytes": "2000"})


@pytest.fixture
def gate(target, cleanup):
    """A way to the target that can be frozen."""
    proxy = cleanup.enter_context(closing(target.proxy()))
    proxy.url += f"/{target.topic}"
    return proxy


def url_of(topic):
    return f"{topic.url}/{topic.topic}"


def test_tail_shows_each_record_and_creates_nothing(baton, group, topic, stdout):
    events = group.write(500)
    relay = baton.run(group, stdout)
    stdout.wait_for(events)
    events += group.write(500)
    messages = stdout.wait_for(events)
    relay.stop()
    assert_exactly_once(messages, events)
    assert {(m.topic, m.type, m.headers["origin"]) for m in messages} == {
        (topic.topic, "Noted", "test")
    }
    assert group.committed() == topic.end_offsets()
    assert group.dead_topic not in topic.admin.list_topics(timeout=TIMEOUT_S).topics
    assert not relay.lines("warning")


def test_events_come_back_from_a_round_trip_as_they_left_the_outbox(
    baton, db, group, topic, make_file
):
    events = db.fill(topic.topic, 300)
    db.sql(
        "INSERT INTO baton.outbox (topic, type, headers) VALUES (%s, 'Gone', %s)",
        *(topic.topic, '{"a": "é"}'),
    )
    direct, relayed = make_file(), make_file()
    baton.drain(db, direct, "--name", "direct")
    baton.drain(db, topic)
    baton.drain(group, relayed)
    assert len(relayed.read()) == len(events) + 1
    assert {m.id: m for m in relayed.read()} == {m.id: m for m in direct.read()}


def test_records_without_id_key_or_value_all_pass(baton, group, topic, file):
    for value in (None, b"", b"", b"\xff\x00"):
        group.producer.produce(topic.topic, value, partition=0)
    assert group.producer.flush(TIMEOUT_S) == 0
    baton.drain(group, file)
    assert [(m.key, m.payload) for m in file.read()] == [
        (None, value) for value in (None, b"", b"", b"\xff\x00")
    ]


def test_several_topics_are_read_together(baton, group, topic, make_group, target, file):
    events = group.write(50)
    others = make_group(target).write(50, keys=1)
    baton.drain(group.url.replace("?", f",{target.topic}?"), file)
    assert_exactly_once([m for m in file.read() if m.topic == topic.topic], events)
    assert_exactly_once([m for m in file.read() if m.topic == target.topic], others)


def test_stop_in_mid_stream_repeats_nothing(baton, group, target, gate):
    events = group.write(20_000)
    gate.freeze(after_bytes=200_000)
    relay = baton.run(group, gate)
    gate.wait_until_frozen()
    relay.send(signal.SIGTERM).wait_for_log("stopping")
    gate.thaw()
    relay.ends()
    assert 0 < sum(group.committed()) == len(target.read()) < len(events)
    baton.drain(group, url_of(target))
    assert_exactly_once(target.read(), events)


def test_kill_loses_nothing(baton, group, target, gate):
    events = group.write(20_000)
    # A static member takes its own place, without waiting for the session to end.
    url = f"{group.url}&group.instance.id=one"
    gate.freeze(after_bytes=500_000)
    relay = baton.run(url, gate)
    gate.wait_until_frozen()
    wait_until(lambda: sum(group.committed()), "a commit")
    relay.kill()
    assert sum(group.committed()) <= len(target.read()) < len(events)
    baton.drain(url, url_of(target))
    assert_at_least_once(target.read(), events)


def test_commit_does_not_pass_a_record_that_is_being_retried(baton, group, narrow):
    before = group.write(10, partition=0)
    group.write(1, keys=1000, size=TOO_LARGE, partition=0)
    after = group.write(10, keys=5, partition=0)
    relay = baton.run(group, url_of(narrow), "--retry-delay", "1h", "--stop-timeout", "200ms")
    narrow.wait_for(before + after)
    wait_until(lambda: group.committed()[0], "a commit")
    relay.stop()
    assert group.committed() == [10, 0, 0]


def test_start_now_holds_for_a_new_group_only(baton, group, topic, file):
    group.write(30, partition=0)
    baton.drain(group, file, "--start", "now")
    assert file.read() == []
    events = group.write(30)
    topic.admin.create_partitions([NewPartitions(topic.topic, 4)])[topic.topic].result(TIMEOUT_S)
    wait_until(lambda: 3 in topic.admin.list_topics().topics[topic.topic].partitions, "a fourth")
    added = group.write(1, keys=1000, partition=3, producer=Producer(topic.client_settings))
    baton.drain(group, file, "--start", "now")
    assert_exactly_once(file.read(), events + added)


def test_drain_ends_behind_markers_aborts_and_empty_partitions(baton, group, topic, file):
    producer = Producer(topic.client_settings | {"transactional.id": group.name})
    producer.init_transactions(TIMEOUT_S)
    producer.begin_transaction()
    events = group.write(10, partition=0, producer=producer)
    producer.commit_transaction(TIMEOUT_S)
    producer.begin_transaction()
    group.write(10, partition=1, producer=producer)
    producer.abort_transaction(TIMEOUT_S)
    wait_until(lambda: topic.end_offsets() == [11, 11, 0], "the markers")
    baton.drain(group, file)
    assert_exactly_once(file.read(), events)
    assert group.committed() == [11, 11, 0]


def test_drain_leaves_later_records_for_the_next_run(baton, group, target, gate):
    events = group.write(5000)
    gate.freeze(after_bytes=50_000)
    relay = baton.run(group, gate, "--drain")
    gate.wait_until_frozen()
    later = group.write(100)
    gate.thaw()
    relay.ends()
    assert_exactly_once(target.read(), events)
    baton.drain(group, url_of(target))
    assert_exactly_once(target.read(), events + later)


def has_a_share(relay):
    return re.search("reading [12] partition", relay.log)


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
def test_instances_share_partitions_and_hand_them_over_in_order(
    baton, group, target, gate, strategy
):
    url = f"{group.url}&partition.assignment.strategy={strategy}"
    events = group.write(10_000)
    gate.freeze(after_bytes=100_000)
    first = baton.run(url, gate)
    gate.wait_until_frozen()
    second = baton.run(url, url_of(target)).wait_until_relaying()
    assert_stays(lambda: not has_a_share(second), 1, "the first to keep its partitions")
    gate.thaw()
    wait_until(lambda: has_a_share(second), "a share")
    events += group.write(2000)
    target.wait_for(events)
    first.stop()
    events += group.write(2000)
    assert_exactly_once(target.wait_for(events), events)
    for relay in (first, second.stop()):
        assert "after delivering 0" not in relay.log


def test_stalled_instance_holds_up_a_rebalance_until_the_handover_timeout(
    baton, group, target, gate
):
    events = group.write(5000)
    gate.freeze(after_bytes=50_000)
    stalled = baton.run(group, gate, "--handover-timeout", "200ms")
    gate.wait_until_frozen()
    baton.run(group, url_of(target)).wait_for_log(JOINED)
    stalled.wait_for_log("still in flight at the handover_timeout")
    gate.thaw()
    group.wait_until_committed()
    assert_at_least_once(target.read(), events)


def resident_mib(relay):
    pages = int(Path(f"/proc/{relay.popen.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") >> 20


def test_stalled_sink_costs_neither_the_membership_nor_memory(baton, group, target, gate):
    events = group.write(10, size=100_000)
    relay = baton.run(f"{group.url}&max.poll.interval.ms=6000", gate)
    target.wait_for(events)
    before_mib = resident_mib(relay)
    gate.freeze()
    group.write(2000, size=100_000)
    assert_stays(lambda: not relay.lines("warning"), 7.5, "no warning")
    assert resident_mib(relay) - before_mib < 100
    assert relay.log.count(JOINED) == 1
    relay.kill()


def test_broker_outage_is_waited_out(baton, group, topic, file, cleanup):
    proxy = cleanup.enter_context(closing(topic.proxy()))
    proxy.refusing = True
    events = group.write(100)
    relay = baton.run(group.url_at(proxy.url), file).wait_for_log("will retry")
    proxy.refusing = False
    file.wait_for(events)
    proxy.refusing, proxy.refused = True, 0
    proxy.cut()
    events += group.write(100)
    wait_until(lambda: proxy.refused, "an attempt to reconnect")
    proxy.refusing = False
    file.wait_for(events)
    group.wait_until_committed()
    relay.stop()
    assert_exactly_once(file.read(), events)


def test_commit_does_not_pass_a_damaged_batch(baton, group, topic, file, cleanup):
    proxy = cleanup.enter_context(closing(topic.proxy()))
    edit = proxy.edit_reply
    proxy.edit_reply = lambda data: edit(data).replace(b"5.....", b"5....!")
    before = group.write(5, partition=0)
    rest = group.write(1, partition=0) + group.write(3, partition=0)
    url = group.url_at(proxy.url) + "&check.crcs=true"
    baton.run(url, file, "--drain").fails(1, "cannot read a batch", "CRC32C")
    assert_exactly_once(file.read(), before)
    baton.drain(group, file)
    assert_exactly_once(file.read(), before + rest)


def test_stop_does_not_wait_for_a_silent_broker(baton, group, topic, file, cleanup):
    proxy = cleanup.enter_context(closing(topic.proxy()))
    group.write(10)
    relay = baton.run(group.url_at(proxy.url), file, "--stop-timeout", "1h")
    group.wait_until_committed()
    assert_stays(lambda: relay.running, 0.3, "the commit's answer to get through")
    proxy.freeze()
    relay.stop()


def test_instance_that_lost_its_partitions_joins_again(baton, group, target, gate):
    events = group.write(5000)
    gate.freeze(after_bytes=50_000)
    relay = baton.run(group, gate)
    gate.wait_until_frozen()
    relay.send(signal.SIGSTOP)
    baton.drain(group, url_of(target))
    relay.send(signal.SIGCONT).wait_for_log("took its partitions away")
    gate.thaw()
    events += group.write(100)
    assert_at_least_once(target.wait_for(events), events)
    relay.stop()
    assert group.committed() == group.topic.end_offsets()


def test_offset_that_is_gone_means_the_oldest_record_and_a_warning(baton, group, topic, file):
    events = group.write(10, partition=0)
    group.watcher.commit(offsets=[TopicPartition(topic.topic, 0, 999)], asynchronous=False)
    assert "offset reset" in baton.drain(group, file).lines("warning")[0]
    assert_exactly_once(file.read(), events)
    assert group.committed()[0] == 10


def test_dead_letter_has_its_reason_and_the_original_bytes(baton, group, topic, narrow, make_topic):
    events = group.write(20, keys=1, partition=1)
    headers = [("id", b"bad"), ("twice", b"1"), ("twice", b"\xff"), ("empty", b"")]
    value = os.urandom(TOO_LARGE)
    group.producer.produce(topic.topic, value, "k0", 1, timestamp=1234567, headers=headers)
    events += group.write(20, keys=1, partition=1)
    relay = baton.drain(group, url_of(narrow))
    assert_exactly_once(narrow.read(), events)
    assert group.committed() == topic.end_offsets()
    assert "1 dead letters" in relay.log
    assert len(relay.lines("warning")) == 1, relay.log

    (letter,) = make_topic(name=group.dead_topic, partitions=1, raw=True).read()
    assert (letter.key(), letter.value(), letter.timestamp()[1]) == (b"k0", value, 1234567)
    assert letter.headers()[:4] == headers
    added = {name: text.decode() for name, text in letter.headers()[4:]}
    assert "too large" in added.pop("baton-dead-reason")
    assert added == {
        "baton-dead-topic": topic.topic,
        "baton-dead-origin": f"{topic.topic}/1@20",
        "baton-dead-subscriber": group.name,
    }
    (future,) = topic.admin.describe_configs([ConfigResource("topic", group.dead_topic)]).values()
    assert future.result(TIMEOUT_S)["retention.ms"].value == "-1"


def test_on_failure_stops_at_the_record_or_skips_it(baton, group, topic, narrow):
    before = group.write(5, keys=1, partition=0)
    group.write(1, keys=1, size=TOO_LARGE, partition=0)
    after = group.write(5, keys=1, partition=0)
    baton.run(group, url_of(narrow), "--on-failure", "stop").fails(1, "too large")
    assert ids(narrow.read()) == ids(before)
    assert group.committed() == [5, 0, 0]
    assert "1 skipped" in baton.drain(group, url_of(narrow), "--on-failure", "skip").log
    assert_exactly_once(narrow.read(), before + after)
    assert group.dead_topic not in topic.admin.list_topics(timeout=TIMEOUT_S).topics


def test_dead_letters_log_in_as_their_source_does(baton, secure_kafka, make_group, file, cleanup):
    topic = cleanup.enter_context(closing(Topic(secure_kafka))).create()
    group = make_group(topic)
    events = group.write(3)
    baton.environment["SECRET"] = secure_kafka.password
    pipeline = {
        "from": group.url_at(secure_kafka.url_for(changes={"sasl.password": None})),
        "properties": {"sasl.password": "${SECRET}"},
        "to": {"url": file.url, "topics": "other"},
    }
    baton.run_file({"pipelines": [pipeline]}, "--drain").ends()
    letters = cleanup.enter_context(closing(Topic(secure_kafka, group.dead_topic, 1)))
    assert_exactly_once(letters.read(), events)
    baton.environment["SECRET"] = "wrong"
    baton.run_file({"pipelines": [pipeline]}).fails(1, "check the credentials")


def test_missing_topic_is_an_error_unless_it_is_waited_for(baton, make_topic, make_group, file):
    group = make_group(make_topic())
    baton.run(group, file).fails(1, "does not exist", "source_wait")
    wait = ("--source-wait", "--source-wait-interval", "50ms")
    baton.run(group, file, *wait, "--source-wait-timeout", "200ms").fails(1, "gave up")
    relay = baton.run(group, file, *wait).wait_for_log("does not exist yet")
    assert not group.topic.exists()
    group.topic.create()
    file.wait_for(group.write(5))
    relay.stop()


def test_group_that_the_broker_refuses_is_an_error(baton, group, file):
    baton.run(f"{group.url}&session.timeout.ms=1000", file).fails(1, group.name, "session timeout")


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("?group=g", "the topic is missing"),
        ("/t", "group is missing"),
        ("/t,?group=g", "no Kafka topic name"),
        ("/^t.*?group=g", "no Kafka topic name"),
        ("/t?group=g&group.id=h", "names the group"),
        ("/t?group=g&enable.auto.commit=true", "committed before they are handled"),
        ("/t?group=g&auto.offset.reset=latest", "the option start"),
        ("/t?group=g&nonsense=1", "nonsense"),
    ],
)
def test_bad_url_is_refused(baton, closed_port, file, rest, cause):
    baton.run(f"kafka://127.0.0.1:{closed_port}{rest}", file).fails(2, cause)
