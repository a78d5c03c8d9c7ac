"""Brokers that die, freeze or stop reading, in whole or in part."""

import time
from contextlib import closing, contextmanager

import pytest
from confluent_kafka.admin import NewTopic

from support.audit import assert_at_least_once
from support.clusters import paused, running_two_kafka_brokers
from support.kafka import Topic
from support.waiting import TIMEOUT_S, assert_stays, wait_until


def wait_for_save(db):
    query = "SELECT lease_until FROM baton.positions"
    before = db.value(query)
    wait_until(lambda: db.value(query) != before, "a save")


@pytest.mark.parametrize("fault", ["close", "freeze"])
def test_next_rabbitmq_node_takes_over_from_one_that_fails(baton, db, queue, cleanup, fault):
    events = db.fill(queue.topic, 2000, keys=100, size=300)
    first = queue.proxy()
    if fault != "close":
        cleanup.callback(first.close)
    first.freeze(after_bytes=200_000)
    url = queue.url.replace("@", f"@127.0.0.1:{first.port},")
    relay = baton.run(db, url, "--drain", "--heartbeat", "1s")
    first.wait_until_frozen()
    # A frozen node still accepts connections, but never answers.
    getattr(first, fault)()
    relay.ends()
    assert_at_least_once(queue.read(), events)


@contextmanager
def memory_alarm(rabbitmq):
    rabbitmq.command("ctl", "set_vm_memory_high_watermark", "absolute", "1")
    try:
        yield
    finally:
        rabbitmq.command("ctl", "set_vm_memory_high_watermark", "0.4")


def test_memory_alarm_delays_delivery_but_not_sigterm(baton, db, rabbitmq, queue):
    # More than the sockets hold.
    events = db.fill(queue.topic, 400, keys=200, size=50_000)
    with memory_alarm(rabbitmq):
        stopped = baton.run(db, queue, "--stop-timeout", "1s").wait_for_log("stopped taking")
        start = time.monotonic()
        stopped.stop()
        assert time.monotonic() - start < 5
        relay = baton.run(db, queue, "--drain").wait_for_log("stopped taking")
    assert "takes messages again" in relay.ends().log
    assert_at_least_once(queue.read(), events)


def test_kafka_that_is_paused_beyond_every_timeout_gets_everything(baton, db, kafka, topic):
    timeouts = "request.timeout.ms=1000&socket.timeout.ms=1000"
    relay = baton.run(db, f"{topic.url}?{timeouts}&socket.connection.setup.timeout.ms=1000")
    events = db.fill(topic.topic, 100)
    topic.wait_for(events)
    with paused(kafka):
        events += db.fill(topic.topic, 3000, keys=100, size=300)
        assert_stays(lambda: relay.running, 3.5, "the relay to wait")
    topic.wait_for(events)
    assert "parked" not in relay.stop().log
    assert_at_least_once(topic.read(), events)


def test_kill_while_one_partition_stalls_loses_nothing(baton, db, tmp_path, cleanup):
    healthy, stalling = cleanup.enter_context(running_two_kafka_brokers(tmp_path / "services"))
    topic = cleanup.enter_context(closing(Topic(healthy, partitions=2)))
    # With one replica, a partition cannot move away from its broker.
    layout = NewTopic(
        topic.topic, 2, replica_assignment=[[1], [2]], config={"min.insync.replicas": "1"}
    )
    topic.admin.create_topics([layout])[topic.topic].result(TIMEOUT_S)
    wait_until(topic.end_offsets, "the topic's leaders")
    relay = baton.run(db, f"{topic.url}?max.in.flight=1", "--lease", "2s")
    events = db.fill(topic.topic, 20, keys=20)
    topic.wait_for(events)
    flowing, _stalled = topic.end_offsets()

    def wait_for_flowing_partition(count):
        partition = topic.partitions()[0]
        wait_until(
            lambda: topic.consumer.get_watermark_offsets(partition, TIMEOUT_S)[1] >= count,
            "the other partition to flow",
        )

    with paused(stalling):
        # The first wave waits in the broker's socket, and the second dies with the relay.
        for waves in (2, 3):
            events += db.fill(topic.topic, 20, keys=20)
            wait_for_flowing_partition(waves * flowing)
            wait_for_save(db)
        relay.kill()
    assert len(topic.read()) < len(events)
    baton.drain(db, topic)
    assert_at_least_once(topic.read(), events)
