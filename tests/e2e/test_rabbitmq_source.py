"""RabbitMQ as a source: topology, acknowledgements, outages and dead letters."""

import json
import os
import re
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pika
import pytest

from support.audit import assert_exactly_once, ids
from support.endpoint import Endpoint
from support.file import parse_line
from support.names import unique
from support.waiting import assert_stays, wait_until

PLAIN = ("--dedup", "none")
QUORUM = {"x-queue-type": "quorum"}
on_queue_types = pytest.mark.parametrize("arguments", [None, QUORUM], ids=["classic", "quorum"])


def source(queue, parameters="", url=None):
    return f"{url or queue.url}?queue={queue.name}{parameters}"


def fill(queue, count, size=10, first=0):
    """Returns the message ids, once the broker has stored the messages."""
    names = [str(number) for number in range(first, first + count)]
    with queue.channel() as channel:
        channel.tx_select()
        for name in names:
            properties = pika.BasicProperties(message_id=name, delivery_mode=2)
            channel.basic_publish("", queue.name, b"x" * size, properties)
        channel.tx_commit()
    return names


def publish(queue, body, exchange="", routing_key=None, **properties):
    with queue.channel() as channel:
        channel.confirm_delivery()
        channel.basic_publish(
            exchange, routing_key or queue.name, body, pika.BasicProperties(**properties)
        )


def state(queue, name=None):
    with queue.channel() as channel:
        return channel.queue_declare(name or queue.name, passive=True).method


def delete(queue):
    with queue.channel() as channel:
        channel.queue_delete(queue.name)
    return queue


def take_dead_letter(queue, arguments=None):
    with queue.channel() as channel:
        # The broker refuses this unless the queue is durable, and of this type.
        channel.queue_declare(f"{queue.name}.dead", durable=True, arguments=arguments)
        return channel.basic_get(f"{queue.name}.dead", auto_ack=True)[1:]


def consuming(relay, count=1):
    return relay.wait_for_log("consuming queue", count)


def wait_for_ids(sink, names):
    wait_until(lambda: set(names) <= set(ids(sink.read())), f"{len(names)} messages")


class Stalled:
    """A relay that writes to a pipe, and gets no further than the test has read."""

    def __init__(self, baton, url, *flags):
        output, into = os.pipe()
        self.relay = consuming(baton.run(url, "stdout", *PLAIN, *flags, stdout=into))
        os.close(into)
        self.output = open(output, "rb")

    def read(self, count):
        return [parse_line(self.output.readline()).id for _ in range(count)]

    def read_to_end(self):
        with self.output:
            return [parse_line(line).id for line in self.output if line.endswith(b"\n")]


@on_queue_types
def test_drain_takes_the_backlog_in_order_and_acknowledges_it(baton, make_queue, file, arguments):
    queue = make_queue(arguments=arguments)
    names = fill(queue, 2000)
    baton.drain(source(queue), file, *PLAIN)
    baton.drain(source(queue), file, *PLAIN)
    assert ids(file.read()) == names


def test_events_make_the_round_trip_from_the_outbox(baton, db, make_queue, make_file):
    queue, direct, relayed = delete(make_queue()), make_file(), make_file()
    url = source(queue, f"&exchange=baton&binding_keys={queue.topic}")
    baton.drain(url, relayed)
    events = db.fill(queue.topic, 300)
    events.append(db.insert(queue.topic, headers=json.dumps({"tenant": "acme"})))
    baton.drain(db, queue)
    baton.drain(db, direct, "--name", "direct")
    baton.drain(url, relayed)
    assert_exactly_once(relayed.read(), events)
    assert {m.id: m for m in relayed.read()} == {m.id: m for m in direct.read()}


def test_queue_and_exchange_are_declared_and_bound(baton, make_queue, file):
    queue, exchange = delete(make_queue()), unique("exchange")
    settings = {
        "exchange": exchange,
        "binding_keys": ["orders.*", "mail"],
        "queue_type": "quorum",
        "queue_arguments": {"x-max-length": 77, "x-overflow": "reject-publish"},
    }
    pipeline = {"from": source(queue), "to": file, "rabbitmq": settings}
    consuming(baton.run_file({"pipelines": [pipeline]}))
    with queue.channel() as channel:
        channel.exchange_declare(exchange, "topic", durable=True)
        arguments = QUORUM | settings["queue_arguments"]
        channel.queue_declare(queue.name, durable=True, arguments=arguments)
    for key in ("orders.placed", "other", "mail"):
        publish(queue, b"", exchange, key, message_id=key)
    wait_for_ids(file, ["orders.placed", "mail"])
    assert sorted(message.topic for message in file.read()) == ["mail", "orders.placed"]


def test_queue_of_another_type_than_asked_for_is_an_error(baton, make_queue, file):
    baton.run(source(make_queue(), "&queue_type=quorum"), file).fails(1, "x-queue-type")


def test_missing_queue_is_an_error_if_it_may_not_be_declared(baton, make_queue, file):
    queue = delete(make_queue())
    baton.run(source(queue, "&declare=false"), file).fails(1, queue.name, "source_wait")


@pytest.mark.parametrize("missing", ["queue", "exchange"])
def test_someone_elses_topology_is_waited_for(baton, make_queue, file, missing):
    queue, exchange = delete(make_queue()), unique("exchange")
    url = source(queue, f"&exchange={exchange}" if missing == "exchange" else "")
    relay = baton.run(url, file, "--source-wait", "--source-wait-interval", "50ms")
    relay.wait_for_log(f"{missing} {exchange if missing == 'exchange' else queue.name} does not")
    with queue.channel() as channel:
        if missing == "queue":
            channel.queue_declare(queue.name, durable=True, arguments={"x-max-length": 9})
        else:
            channel.exchange_declare(exchange, "fanout")
    consuming(relay)
    publish(queue, b"", exchange if missing == "exchange" else "", message_id="first")
    wait_for_ids(file, ["first"])


def test_wait_ends_at_its_timeout(baton, make_queue, file):
    flags = ["--source-wait", "--source-wait-timeout", "1s"]
    baton.run(source(delete(make_queue())), file, *flags).fails(1, "gave up", "does not exist")


@pytest.mark.parametrize(
    "parameters, cause",
    [
        ("", "?queue=NAME"),
        ("?queue=q&prefech=1", "prefetch"),
        ("?queue=q&prefetch=0", "1 to 65535"),
        ("?queue=q&queue=r", "twice"),
        ("?queue=" + "q" * 256, "255 bytes"),
        ("?queue=q&binding_keys=a", "needs an exchange"),
        ("?queue=q&exchange=e&exchange_type=direct", "binding_keys"),
        ("?queue=q&ca_file=ca.pem", "amqps"),
    ],
)
def test_bad_settings_are_refused(baton, closed_port, parameters, cause):
    baton.run(f"amqp://127.0.0.1:{closed_port}{parameters}", "stdout").fails(2, cause)


def test_typed_headers_arrive_as_json(baton, make_queue, file):
    queue = make_queue()
    headers = {
        "text": "5",
        "small": -5,
        "large": 2**40,
        "flag": True,
        "nothing": None,
        "price": Decimal("0.05"),
        "time": datetime(1970, 1, 2),
        "table": {"list": [1, "é", b"\xff", {}]},
    }
    publish(queue, b"body", headers=headers, type="Placed", correlation_id="c")
    baton.drain(source(queue), file)
    [message] = file.read()
    assert (message.type, message.payload) == ("Placed", b"body")
    assert message.headers == {
        "text": "5",
        "small": "-5",
        "large": str(2**40),
        "flag": "true",
        "nothing": "null",
        "price": "0.05",
        "time": "86400",
        "table": '{"list":[1,"é","/w==",{}]}',
        "amqp-correlation-id": "c",
    }


def test_typed_headers_keep_their_types_in_another_queue(baton, make_queue, queue):
    first = make_queue()
    headers = {"text": "5", "number": 5, "price": Decimal("1.50"), "table": {"list": [True]}}
    publish(first, b"body", headers=headers)
    baton.drain(source(first), queue, "--routing-key", queue.topic)
    assert [message.headers for message in queue.read()] == [headers]


@on_queue_types
def test_clean_stop_repeats_nothing(baton, make_queue, file, arguments):
    queue = make_queue(arguments=arguments)
    names = fill(queue, 3000, size=200)
    stalled = Stalled(baton, source(queue, "&prefetch=1500"))
    seen = stalled.read(100)
    stalled.relay.popen.terminate()
    seen += stalled.read_to_end()
    stalled.relay.ends()
    baton.drain(source(queue), file, *PLAIN)
    assert sorted(seen + ids(file.read()), key=int) == names


def test_kill_loses_nothing(baton, make_queue, file):
    queue = make_queue()
    names = fill(queue, 2000, size=200)
    stalled = Stalled(baton, source(queue))
    seen = stalled.read(100)
    stalled.relay.kill()
    seen += stalled.read_to_end()
    assert len(seen) < len(names)
    baton.run(source(queue), file)
    wait_for_ids(file, set(names) - set(seen))


def test_prefetch_limits_what_is_taken(baton, make_queue):
    queue = make_queue()
    names = fill(queue, 20, size=100_000)
    stalled = Stalled(baton, source(queue, "&prefetch=3"), "--drain")
    wait_until(lambda: state(queue).message_count == 17, "three deliveries")
    assert_stays(lambda: state(queue).message_count == 17, 0.2, "no more deliveries")
    assert stalled.read_to_end() == names


@on_queue_types
def test_stalled_sink_gives_back_what_waits_and_keeps_order(baton, make_queue, arguments):
    queue = make_queue(arguments=arguments)
    names = fill(queue, 160, size=1_000_000)
    stalled = Stalled(baton, source(queue, "&heartbeat=1s"), "--buffer", "4MiB")
    stalled.relay.wait_for_log("lowering the prefetch")
    wait_until(lambda: state(queue).message_count > 150, "the rest to be given back")
    status = Path(f"/proc/{stalled.relay.popen.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 150 << 10
    assert stalled.read(len(names)) == names
    more = fill(queue, 300, first=len(names))
    assert stalled.read(len(more)) == more
    assert not stalled.relay.stop().lines("warning")
    assert stalled.read_to_end() == []


def test_heartbeats_go_on_while_nothing_is_read(baton, make_queue):
    queue = make_queue()
    names = fill(queue, 3, size=300_000)
    stalled = Stalled(baton, source(queue, "&heartbeat=1s"), "--buffer", "256KiB", "--drain")
    assert_stays(lambda: not stalled.relay.lines("warning"), 3.5, "the connection to last")
    assert stalled.read_to_end() == names
    assert not stalled.relay.ends().lines("warning")


def test_drain_ends_when_another_consumer_takes_the_rest(baton, make_queue):
    queue = make_queue()
    names = fill(queue, 20, size=100_000)
    stalled = Stalled(baton, source(queue, "&prefetch=2"), "--drain")
    rest = ids(queue.read())
    assert sorted(stalled.read_to_end() + rest, key=int) == names
    stalled.relay.ends()


@pytest.mark.parametrize("fault", ["cut", "silence"])
def test_lost_connection_loses_nothing(baton, make_queue, file, cleanup, fault):
    queue = make_queue()
    names = fill(queue, 1000, size=500)
    proxy = cleanup.enter_context(closing(queue.proxy()))
    proxy.freeze(after_bytes=200_000)
    relay = consuming(baton.run(source(queue, "&heartbeat=1s", proxy.url), file))
    proxy.wait_until_frozen()
    getattr(proxy, fault)()
    consuming(relay, 2)
    wait_for_ids(file, names)


def test_deleted_queue_is_declared_again(baton, make_queue, file):
    queue = make_queue()
    relay = consuming(baton.run(source(queue), file))
    delete(queue)
    consuming(relay.wait_for_log("cancelled the consumer"), 2)
    wait_for_ids(file, fill(queue, 3))


def test_broker_restart_loses_nothing(baton, rabbitmq, make_queue):
    queue = make_queue()
    names = fill(queue, 2000, size=200)
    stalled = Stalled(baton, source(queue))
    seen = set(stalled.read(100))
    rabbitmq.command("restart")
    while seen != set(names):
        seen.update(stalled.read(1))
    consuming(stalled.relay, 2).popen.terminate()
    stalled.read_to_end()
    stalled.relay.ends()


def refusing_sink(queue):
    """No queue is bound to it."""
    return f"{queue.url}?exchange={unique('nowhere')}"


@on_queue_types
def test_dead_letter_is_the_message_with_its_reason(baton, make_queue, arguments):
    queue = make_queue(arguments=arguments)
    headers = {"key": "k", "n": 2**40, "bytes": b"\xff", "time": datetime(2020, 1, 2), "t": {}}
    kept = {
        "content_type": "text/plain",
        "priority": 3,
        "correlation_id": "c",
        "reply_to": "r",
        "message_id": "m",
        "timestamp": 1_700_000_000_000,
        "type": "Placed",
        "app_id": "shop",
    }
    sent = headers | {"CC": ["elsewhere"], "baton-dead-reason": "an older one"}
    publish(queue, b"\x00body", headers=sent, expiration="600000", user_id="baton", **kept)
    baton.drain(source(queue, "&queue_type=quorum" if arguments else ""), refusing_sink(queue))

    properties, body = take_dead_letter(queue, arguments)
    assert body == b"\x00body"
    assert {name: getattr(properties, name) for name in kept} == kept
    assert (properties.delivery_mode, properties.expiration) == (2, None)
    assert "unroutable" in properties.headers.pop("baton-dead-reason")
    properties.headers.pop("x-delivery-count", None)
    assert properties.headers == headers | {
        "baton-dead-topic": queue.name,
        "baton-dead-origin": queue.name,
        "baton-dead-subscriber": queue.name,
        "baton-original-expiration": "600000",
        "baton-original-user-id": "baton",
        "baton-original-cc": ["elsewhere"],
    }
    assert queue.read() == []


def test_dead_letter_queue_is_declared_whenever_it_is_needed(baton, make_queue):
    queue = make_queue()
    relay = consuming(baton.run(source(queue), refusing_sink(queue)))
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="NOT_FOUND"):
        state(queue, f"{queue.name}.dead")
    for body in (b"first", b"after a deletion"):
        publish(queue, body)
        wait_until(lambda: exists(queue, f"{queue.name}.dead"), "the dead-letter queue")
        assert wait_until(lambda: take_dead_letter(queue)[1], "a dead letter") == body
        with queue.channel() as channel:
            channel.queue_delete(f"{queue.name}.dead")
    relay.stop()


def exists(queue, name):
    try:
        return state(queue, name)
    except pika.exceptions.ChannelClosedByBroker:
        return None


def test_message_stays_while_its_dead_letter_is_refused(baton, make_queue, file):
    queue = make_queue()
    full = {"x-max-length": 0, "x-overflow": "reject-publish"}
    with queue.channel() as channel:
        channel.queue_declare(f"{queue.name}.dead", durable=True, arguments=full)
    names = fill(queue, 1)
    relay = baton.run(source(queue), refusing_sink(queue), "--stop-timeout", "500ms")
    relay.wait_for_log("dead-lettering").stop()
    baton.run(source(queue), file)
    wait_for_ids(file, names)


def test_source_and_dead_letters_log_in_by_certificate(baton, rabbitmq, make_queue):
    queue, directory = make_queue(), rabbitmq.directory
    publish(queue, b"over TLS")
    url = source(
        queue,
        f"&auth=external&ca_file={directory}/ca.pem"
        f"&cert_file={directory}/client.pem&key_file={directory}/client.key",
        f"amqps://localhost:{int((directory / 'tls_port').read_text())}",
    )
    baton.drain(url, refusing_sink(queue))
    assert take_dead_letter(queue)[1] == b"over TLS"


def test_wrong_password_is_an_error(baton, rabbitmq, make_queue, file):
    url = source(make_queue()).replace(rabbitmq.password, "wrong")
    baton.run(url, file).fails(1, "ACCESS_REFUSED")


def test_dead_letter_in_a_file_keeps_its_content_type_and_encoding(baton, make_queue, make_file):
    queue, sink, dead = make_queue(), make_file(), make_file()
    publish(queue, b"not gzip", content_type="text/plain", content_encoding="gzip")
    baton.drain(source(queue), sink, "--dead-letters", dead.url)
    (letter,) = dead.read()
    assert letter.payload == b"not gzip" and not sink.read()
    assert letter.headers["content-type"] == "text/plain"
    assert letter.headers["content-encoding"] == "gzip"


def test_slow_message_holds_back_no_acknowledgement_but_its_own(baton, make_queue, file, cleanup):
    queue, endpoint = make_queue(), cleanup.enter_context(closing(Endpoint())).listen()
    endpoint.answer = lambda request: endpoint.hang(request) if request.id == "0" else 200
    slow, *others = fill(queue, 50)
    relay = baton.run(source(queue, "&prefetch=4"), endpoint)
    wait_for_ids(endpoint, others)
    relay.kill()
    baton.run(source(queue), file)
    wait_for_ids(file, [slow])


def test_named_handlers_have_their_own_queues_and_dead_letters(baton, make_queue, cleanup):
    queue, endpoint = delete(make_queue()), cleanup.enter_context(closing(Endpoint())).listen()
    endpoint.answer = lambda request: 422 if request.path == "/mail" else 200
    exchange = unique("exchange")
    handlers = [{"name": name, "url": endpoint.at(name)} for name in ("mail", "audit")]
    pipeline = {"from": source(queue, f"&exchange={exchange}"), "handlers": handlers}
    relay = consuming(baton.run_file({"pipelines": [pipeline]}), 2)
    publish(queue, b"body", exchange, message_id="m")
    wait_for_ids(endpoint, ["m"])
    relay.wait_for_log("dead-lettering").stop()
    assert ids(endpoint.read("audit")) == ["m"]
    assert state(queue, f"{queue.name}.mail.dead").message_count == 1
    assert not exists(queue, f"{queue.name}.audit.dead")
