"""What is particular to RabbitMQ: exchanges, queues that refuse, and amqps."""

import pytest

from support.audit import assert_exactly_once, ids
from support.marks import on_sinks
from support.names import unique
from support.parking import assert_nothing_was_parked
from support.waiting import wait_until


@on_sinks("rabbitmq", "quorum")
def test_backlog_arrives_persistent_and_in_order(baton, db, sink):
    events = db.fill(sink.topic, 1000, keys=50)
    baton.drain(db, sink)
    messages = sink.read()
    assert_exactly_once(messages, events)
    natives = [message.native for message in messages]
    assert {(method.exchange, props.delivery_mode) for method, props in natives} == {("baton", 2)}


def test_durable_topic_exchange_is_declared_in_the_urls_vhost(baton, db, rabbitmq, make_queue):
    vhost = unique("vhost")
    rabbitmq.command("ctl", "add_vhost", vhost)
    rabbitmq.command("ctl", "set_permissions", "-p", vhost, "baton", ".*", ".*", ".*")
    queue = make_queue(vhost=vhost)
    baton.drain(db, queue)
    with queue.channel() as channel:
        channel.exchange_declare("baton", passive=True)
    # This declares it again, which the broker refuses if the type or the durability differs.
    queue.bind(routing_key="orders.*")
    event = db.insert("orders.placed")
    baton.drain(db, queue)
    assert_exactly_once(queue.read(), [event])


@pytest.mark.parametrize("kind", ["direct", "fanout", "headers"])
def test_exchange_is_declared_with_the_given_type(baton, db, make_queue, kind):
    queue, exchange = make_queue(), unique("exchange")
    flags = ["--exchange", exchange, "--exchange-type", kind]
    baton.drain(db, queue, *flags)
    with queue.channel() as channel:
        channel.exchange_declare(exchange, passive=True)
    queue.bind(exchange, exchange_type=kind)
    event = db.insert(queue.topic)
    baton.drain(db, queue, *flags)
    assert_exactly_once(queue.read(), [event])


def test_exchange_of_another_type_works_only_undeclared(baton, db, make_queue):
    exchange = unique("exchange")
    queue = make_queue().bind(exchange, exchange_type="fanout")
    event = db.insert(queue.topic)
    baton.run(db, queue, "--exchange", exchange).fails(1, exchange, "inequivalent")
    baton.drain(db, queue, "--exchange", exchange, "--declare", "false")
    assert_exactly_once(queue.read(), [event])


def test_url_sets_the_exchange_and_routing_key(baton, db, make_queue):
    exchange = unique("exchange")
    queue = make_queue().bind(exchange, "fixed")
    event = db.insert("orders")
    baton.drain(db, f"{queue.url}?exchange={exchange}&routing_key=fixed")
    assert [(m.id, m.topic) for m in queue.read()] == [(event.id, "fixed")]


def test_next_host_is_tried_when_the_first_is_down(baton, db, queue, closed_port):
    event = db.insert(queue.topic)
    baton.drain(db, queue.url.replace("@", f"@127.0.0.1:{closed_port},"))
    assert_exactly_once(queue.read(), [event])


def test_busy_key_keeps_its_order_when_queues_never_reject(baton, db, queue):
    events = db.fill(queue.topic, 2000, keys=1)
    baton.drain(db, queue, "--queues-may-reject", "false")
    assert ids(queue.read()) == ids(events)


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_full_queue_gets_everything_in_order_once_it_is_drained(baton, db, make_queue, kind):
    limits = {"x-queue-type": kind, "x-max-length": 20, "x-overflow": "reject-publish"}
    queue = make_queue(arguments=limits).bind()
    events = db.fill(queue.topic, 200, keys=5)
    relay = baton.run(db, queue, "--drain").wait_for_log("queue is full")
    wait_until(lambda: queue.read() and not relay.running, "the end of the drain")
    relay.ends()
    assert_exactly_once(queue.read(), events)
    assert_nothing_was_parked(db, relay)


def tls_url(server, host):
    port = (server.directory / "tls_port").read_text().strip()
    return f"amqps://baton:{server.password}@{host}:{port}"


def test_amqps_delivers_to_a_trusted_broker(baton, db, rabbitmq, queue):
    events = db.fill(queue.topic, 1000, keys=50) + db.fill(queue.topic, 2, size=2 << 20)
    baton.drain(db, tls_url(rabbitmq, "localhost"), "--ca-file", rabbitmq.directory / "ca.pem")
    assert_exactly_once(queue.read(), events)


def test_amqps_refuses_an_untrusted_certificate(baton, db, rabbitmq, queue):
    db.insert(queue.topic)
    baton.run(db, tls_url(rabbitmq, "localhost")).fails(1, "certificate")
    assert queue.read() == []


def test_amqps_refuses_a_certificate_for_another_name(baton, db, rabbitmq, queue):
    db.insert(queue.topic)
    url = tls_url(rabbitmq, "127.0.0.1")
    baton.run(db, url, "--ca-file", rabbitmq.directory / "ca.pem").fails(1, "mismatch")
    assert queue.read() == []
