"""Templates, and the choice among sinks and pipelines."""

import subprocess
from dataclasses import replace

import pytest

from support.audit import assert_exactly_once, ids
from support.file import parse_line
from support.names import unique
from support.waiting import TIMEOUT_S

ID = "0a1b2c3d-0000-4fff-8000-00000000000f"


@pytest.mark.parametrize(
    "template, expected",
    [
        ("{topic}/{key}/{type}/{id}", f"Orders/acme:order:1/ÉtéPlaced/{ID}"),
        ("{header.region}-{header.n}-{header.a.b}", "EU-7-dotted"),
        ("{key|before(:)} {key|after(:)}", "acme order:1"),
        ("{key|before(/)} {key|after(/)}", "acme:order:1 acme:order:1"),
        ("{key|after(:)|before(:)} {key|before(:order)}", "order acme"),
        ("{type|lower}", "Étéplaced"),
        ("{header.none|or(Unknown)|lower} {header.region|or(x)}", "unknown EU"),
        ("{{{topic}}} }}{{", "{Orders} }{"),
    ],
)
def test_templates_render_the_key_and_topic(baton, db, file, template, expected):
    headers = '{"region": "EU", "n": 7, "a.b": "dotted"}'
    db.insert("Orders", "acme:order:1", type="ÉtéPlaced", headers=headers, message_id=ID)
    baton.drain(db, file, "--key", template, "--topic", template)
    assert [(message.key, message.topic) for message in file.read()] == [(expected, expected)]


@pytest.mark.parametrize(
    "template, expected", [("x-{key|before(:)}", [None, "x-"]), ("{key|or(none)}", ["none", ""])]
)
def test_null_key_stays_null_unless_a_default_is_given(baton, db, file, template, expected):
    for key in (None, ""):
        db.insert(file.topic, key)
    baton.drain(db, file, "--key", template)
    assert [message.key for message in file.read()] == expected


def test_order_and_partition_follow_the_rendered_key(baton, db, topic):
    writer = db.begin()
    events = [writer.insert(topic.topic, f"tenant{n % 7}:order:{n}") for n in range(700)]
    writer.sql("COMMIT")
    baton.drain(db, topic, "--key", "{key|before(:)}", "--shards", 4)
    messages = topic.read()
    assert_exactly_once(messages, [replace(e, key=e.key.split(":")[0]) for e in events])
    assert len({(message.key, message.native.partition()) for message in messages}) == 7


def test_kafka_topic_comes_from_a_template(baton, db, make_topic):
    prefix = unique("topic")
    topics = {name: make_topic(name=f"{prefix}.{name.lower()}").create() for name in ("A", "B")}
    events = {name: db.insert(prefix, type=name) for name in topics}
    baton.drain(db, topics["A"], "--topic", "{topic}.{type|lower}")
    for name, topic in topics.items():
        assert_exactly_once(topic.read(), [events[name]])


def test_exchange_and_routing_key_come_from_templates(baton, db, make_queue):
    queues = {name: make_queue().bind(name, "orders.placed") for name in map(unique, "ab")}
    events = {name: db.insert("orders", f"{name}:1", type="Placed") for name in queues}
    flags = ["--exchange", "{key|before(:)}", "--routing-key", "{topic}.{type|lower}"]
    baton.drain(db, next(iter(queues.values())), *flags)
    for name, queue in queues.items():
        assert_exactly_once(queue.read(), [events[name]])


def test_event_goes_to_the_first_sink_that_matches(baton, db, topic, make_queue, file):
    exchange = unique("exchange")
    queue = make_queue().bind(exchange, "#")
    sinks = [
        {"url": queue, "exchange": exchange, "topics": ["mail.*", "*.urgent"]},
        {"url": topic, "topic": topic.topic, "topics": ["orders", "m*l*"]},
        file,
    ]
    routes = {
        queue: ["mail.", "mail.a.b", "orders.urgent"],
        topic: ["orders", "mail", "ml"],
        file: ["orders.x", "Orders", "email.a", "urgent"],
    }
    events = {sink: [db.insert(name) for name in names] for sink, names in routes.items()}
    baton.run_file({"pipelines": [{"from": db, "to": sinks}]}, "--drain").ends()
    for sink in routes:
        assert sorted(ids(sink.read())) == sorted(ids(events[sink]))


def test_pipelines_each_get_every_event_while_another_is_cut_off(
    baton, db, topic, make_queue, file, closed_port
):
    queue = make_queue().bind(routing_key=topic.topic)
    sinks = {"down": f"amqp://u:p@127.0.0.1:{closed_port}", "a": topic, "b": queue, "c": file}
    pipelines = [{"name": name, "to": sink} for name, sink in sinks.items()]
    events = db.fill(topic.topic, 500)
    relay = baton.run_file({"threads": 1, "defaults": {"from": db}, "pipelines": pipelines})
    for sink in (topic, queue, file):
        assert_exactly_once(sink.wait_for(events), events)
    relay.stop()


def test_two_pipelines_share_stdout_without_mixing_lines(baton, db):
    events = db.fill("orders", 3000, size=300) + db.fill("orders", 20, size=200_000)
    pipelines = [{"name": name, "to": [{"url": "stdout", "topic": name}]} for name in "ab"]
    config = {"threads": 2, "defaults": {"from": db, "shards": 2}, "pipelines": pipelines}
    # Unlike a file, a pipe takes a large write in pieces.
    relay = baton("run", "-c", baton.write_file(config), "--drain", stdout=subprocess.PIPE)
    output, _ = relay.popen.communicate(timeout=TIMEOUT_S)
    messages = [parse_line(line) for line in output.splitlines()]
    relay.ends()
    for name in "ab":
        assert_exactly_once([message for message in messages if message.topic == name], events)
