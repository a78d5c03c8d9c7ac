"""Handlers behind HTTP: what they receive, and what their answers lead to."""

import base64
import json
import ssl
import subprocess
from contextlib import closing

import pytest

from support.audit import assert_at_least_once, assert_exactly_once, ids
from support.endpoint import HANG_UP, Endpoint
from support.events import Event
from support.names import unique
from support.parking import parked_ids, reasons, wait_until_parked, without
from support.services import ROOT
from support.waiting import wait_until


@pytest.fixture
def silent_endpoint(cleanup):
    return cleanup.enter_context(closing(Endpoint()))


@pytest.fixture
def endpoint(silent_endpoint):
    return silent_endpoint.listen()


class Input:
    """A file of messages."""

    def __init__(self, path):
        self.path, self.url, self.events = path, f"file:{path}", []
        path.touch()

    def add(self, key="k", **fields):
        number = len(self.events)
        line = {"id": f"m{number}", "topic": "orders", "key": key, "payload": f"body {number}"}
        line |= fields
        with self.path.open("a") as file:
            print(json.dumps(line), file=file)
        self.events.append(Event(number, line["id"], key, line["payload"].encode()))
        return self.events[-1]

    def fill(self, count, keys=10):
        return [self.add(f"k{number % keys}") for number in range(count)]

    def change(self, entity, change):
        return self.add(headers={"entity_type": entity, "entity_id": "7", "change_type": change})


@pytest.fixture
def lines(tmp_path):
    return Input(tmp_path / "input.jsonl")


def subscribe(baton, source, handlers, *flags, **settings):
    pipeline = {"from": source, "handlers": handlers, "retry_delay": "1ms"} | settings
    return baton.run_file({"pipelines": [pipeline]}, *flags)


def failing(*events, status=500):
    """Answers so to any request that holds one of the events."""
    return lambda request: status if set(ids(request.messages)) & set(ids(events)) else 200


def test_events_arrive_in_order_over_kept_connections(baton, lines, endpoint):
    events = lines.fill(300)
    baton.drain(lines, endpoint, "--concurrency", 3)
    assert_exactly_once(endpoint.read(), events)
    assert len({request.peer for request in endpoint.requests}) <= 3


def test_request_describes_the_event(baton, db, endpoint):
    headers = {"entity_type": "Order", "entity_id": "7", "change_type": "Update"}
    event = db.insert("orders", "Order:7", type="t", payload="{}", headers=json.dumps(headers))
    binary = db.insert("orders", "Order:7", payload_bytes=bytes(range(256)) * 8000)
    db.insert("orders", "Order:7", payload=None)
    baton.drain(db, endpoint)
    first, second, third = endpoint.requests
    names = ["Id", "Topic", "Key", "Type", "Entity-Type", "Entity-Id", "Change", "Attempt"]
    values = [event.id, "orders", "Order:7", "t", "Order", "7", "update", "1"]
    assert [first.field(name) for name in names] == values
    assert (first.messages[0].headers, first.body) == (headers, b"{}")
    assert first.headers["Content-Type"] == "application/json"
    assert second.headers["Content-Type"] == "application/octet-stream"
    assert second.body == binary.payload and "Expect" not in second.headers
    assert (second.field("Entity-Type"), second.field("Change")) == ("orders", None)
    assert third.body == b""


def test_event_cannot_add_or_choose_a_header(baton, lines, endpoint):
    headers = {"Host": "other", "a\r\nX-Added: 1": "b\r\nX-Added: 1\r\n\r\n", "é": " 5% ", "e": ""}
    event = lines.add("k\r\nX-Added: 1\0", headers=headers)
    baton.drain(lines, endpoint)
    (request,) = endpoint.requests
    assert (request.messages[0].key, request.messages[0].headers) == (event.key, headers)
    others = {name for name in request.headers if not name.startswith("Baton-")}
    assert others == {"Host", "User-Agent", "Accept", "Content-Type", "Content-Length"}
    assert request.headers["Host"] == f"127.0.0.1:{endpoint.port}"


def test_credentials_are_sent_and_never_logged(baton, lines, endpoint, secrets, closed_port):
    secret = unique("secret")
    secrets.add(secret)
    baton.environment |= {"TOKEN": secret, "http_proxy": f"http://127.0.0.1:{closed_port}"}
    endpoint.answer = lambda request: 500 if request.field("Attempt") == "1" else 204
    lines.add()
    url = f"http://app:{secret}@127.0.0.1:{endpoint.port}/{secret}?token={secret}"
    handler = {"url": url, "request_headers": {"X-Token": "${TOKEN}", "Content-Type": "text/x"}}
    assert "status 500" in subscribe(baton, lines, [handler], "--drain").ends().log
    (request,) = endpoint.handled
    assert base64.b64decode(request.headers["Authorization"].split()[1]).decode() == f"app:{secret}"
    assert request.headers["X-Token"] == secret
    assert request.headers.get_all("Content-Type") == ["text/x"]


def test_refused_token_is_waited_out_until_it_rotates(baton, lines, endpoint, tmp_path):
    (tmp_path / "token").write_text("old\n")
    endpoint.answer = lambda request: 200 if request.headers["X-Token"] == "new" else 401
    events = lines.fill(5)
    handler = {"url": endpoint, "request_headers": {"X-Token": "${file:token}"}}
    relay = subscribe(baton, lines, [handler], "--drain", retry_attempts=1)
    relay.wait_for_log("status 401; waiting for it")
    (tmp_path / "token").write_text("new\n")
    relay.ends()
    assert_exactly_once(endpoint.read(), events)


def test_handlers_are_chosen_by_entity_and_change(baton, lines, endpoint):
    inserted, deleted = lines.change("Order", "Insert"), lines.change("Order", "Delete")
    customer = lines.change("Customer", "Update")
    lines.change("Customer", "Delete")
    handlers = [
        {"url": endpoint.at("new"), "entity": "Order", "on": "insert"},
        {"url": endpoint.at("orders"), "entity": "Order"},
        {"url": endpoint.at("customers"), "entity": "Customer", "on": ["insert", "update"]},
    ]
    log = subscribe(baton, lines, handlers, "--drain").ends().log
    assert [(request.path, request.id) for request in endpoint.requests] == [
        ("/new", inserted.id),
        ("/orders", inserted.id),
        ("/orders", deleted.id),
        ("/customers", customer.id),
    ]
    assert "messages without a handler" in log and "1 skipped" in log


def test_unknown_types_are_logged_and_counted(baton, lines, endpoint):
    lines.change("Invoice", "Insert")
    lines.change("Invoice", "Update")
    log = subscribe(baton, lines, [{"url": endpoint, "entity": "Order"}], "--drain").ends().log
    assert "messages of an unknown type" in log and "2 skipped" in log
    assert endpoint.requests == []


def test_messages_without_ids_are_all_handled(baton, lines, endpoint):
    for message_id in (None, None, "twice", "twice"):
        lines.add(id=message_id, payload="same")
    baton.drain(lines, endpoint)
    assert ids(endpoint.read()) == [None, None, "twice"]


@pytest.mark.parametrize(
    "answer, attempts, reason",
    [
        (500, 3, "status 500"),
        (422, 1, "status 422"),
        ((307, {"Location": "/elsewhere"}), 3, "redirects are not followed"),
        (HANG_UP, 3, "Empty reply"),
    ],
)
def test_handler_that_fails_for_good_leaves_a_dead_letter(
    baton, lines, endpoint, file, answer, attempts, reason
):
    events = lines.fill(20, keys=2)
    bad = events[4]
    endpoint.answer = failing(bad, status=answer)
    subscribe(baton, lines, [endpoint], "--drain", dead_letters=file).ends()
    assert_exactly_once(endpoint.read(), without(events, [bad]))
    tried = {(r.path, int(r.field("Attempt"))) for r in endpoint.requests if r.id == bad.id}
    assert tried == {("/events", number + 1) for number in range(attempts)}
    assert_exactly_once(file.read(), [bad])
    assert reason in file.read()[0].headers["baton-dead-reason"]


def test_failure_with_no_place_for_dead_letters_drops_nothing(baton, lines, endpoint):
    events = lines.fill(3, keys=1)
    endpoint.answer = failing(events[1])
    subscribe(baton, lines, [endpoint], "--drain").fails(1, events[1].id, "status 500")
    assert_exactly_once(endpoint.read(), events[:1])


def test_dead_letters_may_go_to_an_endpoint(baton, lines, endpoint):
    event = lines.add()
    endpoint.answer = lambda request: 200 if request.path == "/dead" else 422
    subscribe(baton, lines, [endpoint], "--drain", dead_letters=endpoint.at("dead")).ends()
    assert_exactly_once(endpoint.read("dead"), [event])
    assert "status 422" in endpoint.read()[0].headers["baton-dead-reason"]


def test_timeout_uses_up_an_attempt(baton, lines, endpoint, file):
    event = lines.add()
    endpoint.answer = endpoint.hang
    handler = {"url": endpoint, "request_timeout": "300ms", "retry_attempts": 2}
    subscribe(baton, lines, [handler], "--drain", dead_letters=file).ends()
    assert_exactly_once(file.read(), [event])
    assert "timed out" in file.read()[0].headers["baton-dead-reason"]


def test_refused_connection_is_waited_out(baton, lines, silent_endpoint):
    events = lines.fill(30)
    relay = baton.run(lines, silent_endpoint, "--drain", "--retry-attempts", 1)
    relay.wait_for_log("waiting for it")
    silent_endpoint.listen()
    relay.ends()
    assert_exactly_once(silent_endpoint.read(), events)


@pytest.mark.parametrize("status", [429, 502, 503, 504])
def test_busy_endpoint_uses_up_no_attempt(baton, lines, endpoint, status):
    event = lines.add()
    endpoint.answer = lambda request: status if len(endpoint.requests) < 3 else 200
    baton.drain(lines, endpoint, "--retry-attempts", 1)
    assert_exactly_once(endpoint.read(), [event])
    assert [request.field("Attempt") for request in endpoint.requests] == ["1"] * 3


@pytest.mark.parametrize("status, keys", [(429, 2), (500, 1)])
def test_retry_after_is_honoured(baton, lines, endpoint, status, keys):
    events = lines.fill(2, keys)
    endpoint.answer = lambda _: 200 if endpoint.requests[1:] else (status, {"Retry-After": 1})
    baton.drain(lines, endpoint, "--concurrency", 1)
    assert_exactly_once(endpoint.read(), events)
    assert endpoint.requests[1].time - endpoint.requests[0].time >= 1


def test_retry_after_is_honoured_for_a_failed_batch(baton, lines, endpoint):
    events = lines.fill(6, keys=1)
    endpoint.answer = lambda _: 200 if endpoint.requests[1:] else (500, {"Retry-After": 1})
    baton.drain(lines, endpoint, "--batch", 20, "--concurrency", 1)
    assert_exactly_once(endpoint.read(), events)
    assert endpoint.requests[1].time - endpoint.requests[0].time >= 1


def test_stuck_key_holds_up_neither_the_others_nor_a_stop(baton, lines, endpoint):
    events = lines.fill(100)
    endpoint.answer = lambda r: endpoint.hang(r) if r.field("Key") == "k3" else 200
    relay = baton.run(lines, endpoint, "--concurrency", 2, "--stop-timeout", "300ms")
    others = [event for event in events if event.key != "k3"]
    assert_exactly_once(endpoint.wait_for(others), others)
    assert "not acknowledged in time" in relay.stop().log


def test_batches_keep_order_and_single_out_a_bad_event(baton, lines, endpoint, file):
    events = lines.fill(200, keys=3)
    lines.add(topic="other")
    bad = events[77]
    endpoint.answer = failing(bad)
    handler = {"url": endpoint, "batch": 25, "entity": "orders"}
    log = subscribe(baton, lines, [handler], "--drain", dead_letters=file).ends().log
    assert_exactly_once(endpoint.read(), without(events, [bad]))
    assert_exactly_once(file.read(), [bad])
    assert max(len(request.messages) for request in endpoint.requests) == 25
    assert sum(ids(request.messages) == [bad.id] for request in endpoint.requests) == 3
    assert "1 skipped" in log


def test_busy_endpoint_gets_its_batch_again(baton, lines, endpoint):
    events = lines.fill(60, keys=4)
    endpoint.answer = lambda request: 503 if len(endpoint.requests) < 4 else 200
    baton.drain(lines, endpoint, "--batch", 20, "--retry-attempts", 1)
    assert_exactly_once(endpoint.read(), events)
    assert len(endpoint.requests) < 20


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    subprocess.run([ROOT / "scripts/certificates", directory], check=True, capture_output=True)
    return directory


@pytest.mark.parametrize(
    "host, trusted, identity, problem",
    [
        ("localhost", "ca", "client", None),
        ("localhost", "stranger", "client", "certificate problem"),
        ("127.0.0.1", "ca", "client", "host name"),
        ("localhost", "ca", "stranger", ""),
    ],
)
def test_tls(baton, lines, silent_endpoint, certificates, host, trusted, identity, problem):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificates / "ca.pem")
    context.load_cert_chain(certificates / "server.pem", certificates / "server.key")
    context.verify_mode = ssl.CERT_REQUIRED
    endpoint = silent_endpoint.listen(context)
    event = lines.add()
    flags = ["--ca-file", certificates / f"{trusted}.pem", "--stop-timeout", "100ms"]
    # A server that resets the connection may lose its alert, which then costs an attempt.
    flags += ["--retry-attempts", 1000, "--retry-backoff", 1]
    flags += ["--cert-file", certificates / f"{identity}.pem"]
    flags += ["--key-file", certificates / f"{identity}.key"]
    relay = baton.run(lines, f"https://{host}:{endpoint.port}/", *flags)
    if problem is None:
        assert_exactly_once(endpoint.wait_for([event]), [event])
    else:
        assert problem in relay.wait_for_log("waiting for it").log
        assert endpoint.requests == []


def test_failure_behind_the_outbox_parks_the_key_until_it_is_fixed(baton, db, endpoint):
    events = db.fill("orders", 30, keys=3)
    key = [event for event in events if event.key == "k1"]
    endpoint.answer = failing(key[4])
    relay = subscribe(baton, db, [endpoint])
    wait_until_parked(db, key[4:])
    assert "status 500" in reasons(db)[key[4].id]
    flowing = without(events, key[4:])
    assert_exactly_once(endpoint.wait_for(flowing), flowing)
    endpoint.answer = lambda request: 200
    assert_exactly_once(endpoint.wait_for(events), events)
    wait_until(lambda: not parked_ids(db), "the parked events to leave")
    relay.stop()


def test_message_in_a_handler_at_a_crash_is_handled_again(baton, db, queue, endpoint):
    events = db.fill(queue.topic, 1)
    baton.drain(db, queue)
    source = f"{queue.url}?queue={queue.name}"
    endpoint.answer = endpoint.hang
    relay = subscribe(baton, source, [endpoint])
    wait_until(lambda: endpoint.requests, "the handler to start")
    relay.kill()
    endpoint.answer = lambda request: 200
    subscribe(baton, source, [endpoint])
    assert_exactly_once(endpoint.wait_for(events), events)


def test_named_handlers_are_isolated(baton, db, topic, endpoint, file):
    events = db.fill(topic.topic, 40)
    baton.drain(db, topic)
    source = f"{topic.url}/{topic.topic}?group={unique('group')}"
    handlers = [
        {"name": "mail", "url": endpoint.at("mail")},
        {"name": "audit", "url": endpoint.at("audit"), "dead_letters": file},
        endpoint.at("shared"),
    ]
    bad = events[5]
    answers = {"/mail": lambda _: 503, "/audit": failing(bad), "/shared": lambda _: 200}
    endpoint.answer = lambda request: answers[request.path](request)
    config = {"from": source, "handlers": handlers, "retry_delay": "1ms"}
    relay = baton.run_file({"stop_timeout": "2s", "pipelines": [config]})
    wait_until(lambda: len(endpoint.read()) == 2 * len(events) - 1, "two handlers to finish")
    wait_until(file.read, "the dead letter")
    assert "pipeline default.mail" in relay.stop().log

    answers["/mail"] = lambda _: 200
    subscribe(baton, source, handlers, "--drain").ends()
    assert_exactly_once(endpoint.read("mail"), events)
    assert_exactly_once(endpoint.read("shared"), events)
    assert_at_least_once(endpoint.read("audit"), without(events, [bad]))
    (letter,) = file.read()
    assert letter.payload == bad.payload
    assert letter.headers["baton-dead-subscriber"].endswith(".audit")


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"handlers": []}, "expected 1 to"),
        ({"handlers": ["URL"], "to": "stdout"}, "take the place of to"),
        ({"handlers": [{"entity": "Order"}]}, "either a url or a callback"),
        ({"handlers": [{"callback": "f"}]}, "links libbaton"),
        ({"handlers": ["file:///tmp/x"]}, "expected http://"),
        ({"handlers": ["http:///events"]}, "expected http://"),
        ({"handlers": [{"url": "URL", "on": "upsert"}]}, "expected insert"),
        ({"handlers": [{"url": "URL", "dedup": "none"}]}, "unknown setting"),
        ({"handlers": [{"url": "URL", "name": "a", "retries": 1}]}, "unknown setting"),
        ({"handlers": [{"url": "URL", "name": "a b"}]}, "letters, digits"),
        ({"handlers": [{"url": "URL", "ca_file": "ca.pem"}]}, "https://"),
        ({"handlers": [{"url": "URL", "request_headers": {"A": "b\r\nC: d"}}]}, "printable"),
        ({"handlers": [{"url": "URL", "batch": 5}, "URL"]}, "give it a name"),
        ({"handlers": ["URL"], "entities": {"Order": {"retry_attempts": 0}}}, "from 1 to 1000"),
        ({"handlers": [{"url": "URL", "name": "a"}], "from": "host=127.0.0.1"}, "no subscriptions"),
    ],
)
def test_bad_settings_are_refused(baton, lines, closed_port, settings, cause):
    text = json.dumps(settings).replace("URL", f"http://127.0.0.1:{closed_port}/")
    baton.run_file({"pipelines": [{"from": lines} | json.loads(text)]}).fails(2, cause)
