"""Topics and exchanges that someone else creates."""

import struct
import time
from contextlib import closing

import pika
import pytest

from support.audit import assert_exactly_once
from support.names import unique
from support.secure_kafka import ALL, CREATE_ACLS, DENY, acl
from support.waiting import assert_stays, wait_until

WAIT = ("--wait", "true", "--wait-interval", "100ms")


class MissingTopic:
    def __init__(self, topic):
        self.sink, self.name = topic, topic.topic
        self.flags = ["--topic", topic.topic]
        self.create, self.exists = topic.create, topic.exists


class MissingExchange:
    def __init__(self, queue):
        self.sink, self.name = queue, unique("exchange")
        self.flags = ["--exchange", self.name, "--declare", "false"]

    def create(self):
        self.sink.bind(self.name)

    def exists(self):
        with self.sink.channel() as channel:
            try:
                return bool(channel.exchange_declare(self.name, passive=True))
            except pika.exceptions.ChannelClosedByBroker:
                return False


@pytest.fixture(params=["kafka", "rabbitmq"])
def missing(request):
    if request.param == "kafka":
        return MissingTopic(request.getfixturevalue("make_topic")())
    return MissingExchange(request.getfixturevalue("make_queue")())


def test_missing_destination_fails_at_the_start(baton, db, missing):
    db.insert(missing.sink.topic)
    baton.run(db, missing.sink, *missing.flags).fails(1, missing.name, "does not exist", "wait")
    assert not missing.exists()


def test_missing_topic_in_the_url_fails_at_the_start(baton, db, make_topic):
    topic = make_topic()
    baton.run(db, f"{topic.url}/{topic.topic}").fails(1, topic.topic, "does not exist")
    assert not topic.exists()


def test_wait_ends_when_the_destination_appears(baton, db, missing):
    events = db.fill(missing.sink.topic, 20)
    relay = baton.run(db, missing.sink, *missing.flags, *WAIT).wait_for_log("does not exist")
    assert_stays(lambda: relay.running and not missing.exists(), 1, "looking to create nothing")
    missing.create()
    missing.sink.wait_for(events)
    relay.stop()
    assert_exactly_once(missing.sink.read(), events)
    assert relay.log.count("does not exist") == 1
    assert relay.log.count(": connected") == 1


def test_first_miss_and_recovery_are_logged_once_for_all_shards(baton, db, missing):
    relay = baton.run(db, missing.sink, *missing.flags, *WAIT, "--shards", 3)
    relay.wait_for_log("does not exist")
    missing.create()
    relay.wait_until_relaying().stop()
    assert relay.log.count("does not exist") == 1
    assert relay.log.count(": connected") == 1


def test_wait_gives_up_at_its_deadline(baton, db, missing):
    start = time.monotonic()
    flags = ["--wait", "true", "--wait-interval", "1h", "--wait-timeout", "1500ms"]
    baton.run(db, missing.sink, *missing.flags, *flags).fails(1, "wait_timeout", missing.name)
    assert time.monotonic() - start >= 1.5


def test_deadline_does_not_outlive_the_wait(baton, db, queue):
    relay = baton.run(db, queue, *WAIT, "--wait-timeout", "1500ms").wait_until_relaying()
    assert_stays(lambda: relay.running, 1.6, "the relay to go on")


def test_interval_is_kept_and_sigterm_does_not_wait_for_it(baton, db, missing):
    flags = ["--wait", "true", "--wait-interval", "1h", "--stop-timeout", "1h"]
    relay = baton.run(db, missing.sink, *missing.flags, *flags).wait_for_log("does not exist")
    missing.create()
    assert_stays(lambda: "relaying from" not in relay.log, 1, "no second look")
    assert relay.stop().lines("error") == []


def test_unreachable_broker_is_waited_out(baton, db, missing, cleanup):
    proxy = cleanup.enter_context(closing(missing.sink.proxy()))
    proxy.refusing = True
    events = db.fill(missing.sink.topic, 20)
    relay = baton.run(db, proxy, *missing.flags, *WAIT, "--drain")
    wait_until(lambda: proxy.refused >= 3, "three attempts to connect")
    proxy.refusing = False
    relay.wait_for_log("does not exist")
    missing.create()
    relay.ends()
    assert_exactly_once(missing.sink.read(), events)


def test_mismatched_declaration_is_not_waited_out(baton, db, make_queue):
    exchange = unique("exchange")
    queue = make_queue().bind(exchange, exchange_type="fanout")
    baton.run(db, queue, "--exchange", exchange, *WAIT).fails(1, exchange, "inequivalent")


def test_refused_login_is_not_waited_out(baton, db, rabbitmq):
    url = rabbitmq.url.replace(rabbitmq.password, "mistyped")
    baton.run(db, url, *WAIT).fails(1, "ACCESS_REFUSED")


def test_refused_kafka_login_is_not_waited_out(baton, db, secure_kafka):
    url = secure_kafka.url_for(changes={"sasl.password": "mistyped"})
    baton.run(db, url, "--topic", unique("topic"), *WAIT).fails(1, "uthentication")


def test_forbidden_kafka_topic_is_not_waited_out(baton, db, secure_kafka):
    name = unique("topic")
    denial = acl(name, ALL, DENY)
    secure_kafka.request(CREATE_ACLS, struct.pack(">i", 1) + denial)
    wait_until(lambda: secure_kafka.has(denial), "the denial to take effect")
    baton.run(db, secure_kafka.url_for(), "--topic", name, *WAIT).fails(1, name, "refused")


def test_user_who_may_not_declare_needs_declare_off(baton, db, rabbitmq, make_queue):
    user, exchange = unique("user"), unique("exchange")
    rabbitmq.command("ctl", "add_user", user, rabbitmq.password)
    rabbitmq.command("ctl", "set_permissions", user, "^$", ".*", "^$")
    queue = make_queue().bind(exchange)
    url = queue.url.replace("//baton:", f"//{user}:")
    event = db.insert(queue.topic)
    baton.run(db, url, "--exchange", exchange, *WAIT).fails(1, "ACCESS_REFUSED")
    baton.drain(db, url, "--exchange", exchange, "--declare", "false")
    assert_exactly_once(queue.read(), [event])


@pytest.mark.parametrize("scheme, flag", [("kafka://", "--topic"), ("amqp://u:p@", "--exchange")])
def test_name_with_placeholders_cannot_be_waited_for(baton, db, closed_port, scheme, flag):
    baton.run(db, f"{scheme}127.0.0.1:{closed_port}", flag, "{type}", *WAIT).fails(2, "wait")
