"""Deduplication in Redis."""

import subprocess
from contextlib import closing

import pika
import pytest

from support.audit import ids
from support.endpoint import Endpoint
from support.lines import Pipe, numbered, write_lines
from support.names import unique
from support.proxy import Proxy
from support.redis import Redis
from support.services import ROOT, running
from support.waiting import assert_stays, wait_until


@pytest.fixture(scope="module")
def server():
    with running("redis") as server:
        yield server


@pytest.fixture
def redis(server):
    return Redis(server)


@pytest.fixture
def pipe(tmp_path):
    with closing(Pipe(tmp_path)) as pipe:
        yield pipe


@pytest.fixture
def endpoint():
    with closing(Endpoint().listen()) as endpoint:
        yield endpoint


@pytest.fixture
def relay(baton, tmp_path, make_file):
    """Relays lines to their end, and returns the ids that came through."""

    def relay(lines, dedup, **settings):
        output = make_file()
        pipeline = {"from": write_lines(tmp_path, lines), "to": output, "dedup": dedup}
        baton.run_file({"pipelines": [pipeline | settings]}).ends()
        return ids(output.read())

    return relay


def texts(numbers):
    return [str(number) for number in numbers]


def test_handled_ids_outlast_the_process(relay, redis):
    assert relay(numbered([*range(3000), *range(10)]), redis.url) == texts(range(3000))
    assert relay(numbered(range(2000, 4000)), redis.url) == texts(range(3000, 4000))


def test_messages_without_an_id_are_all_handled(relay, redis):
    assert relay([{"payload": "same"}, {"payload": "same"}], redis.url) == [None, None]
    assert redis.keys() == []


def test_two_services_never_suppress_each_other(relay, redis):
    assert relay([{"id": "b:c"}, {"id": "c"}], redis.url, name="a") == ["b:c", "c"]
    assert relay([{"id": "c"}], redis.url, name="a:b") == ["c"]
    assert redis.keys() == ["a%3Ab:c", "a:b:c", "a:c"]


def test_keys_get_their_prefix_database_and_retention(relay, redis):
    address = f"redis://127.0.0.1:{redis.server.port}"
    relay(numbered([1]), {"url": address, "prefix": redis.prefix, "database": 3, "retention": "2h"})
    relay(numbered([2]), f"{address}/4")
    assert (redis.keys(), redis.keys(database=3)) == ([], ["default:1"])
    assert 7000 < redis("TTL", f"{redis.prefix}:default:1", database=3) <= 7200
    assert 86000 < redis("TTL", "baton:dedup:default:2", database=4) <= 86400


def test_a_dead_letter_is_not_remembered(relay, redis, make_file):
    damaged = {"id": "1", "headers": {"content-encoding": "gzip"}, "payload": "plain"}
    assert relay([damaged], redis.url, dead_letters=make_file()) == []
    assert relay(numbered([1]), redis.url) == ["1"]


@pytest.mark.parametrize("mode, handled", [("ignore", "12"), ("honour", "2"), ("write", "2")])
def test_raytree_s_keys(relay, redis, mode, handled):
    theirs = f"raytree:dedup:{redis.prefix}"
    redis("SET", f"{theirs}:1", "1")
    prefix = "" if mode == "ignore" else f"&raytree_prefix={redis.prefix}"
    assert relay(numbered([1, 2]), f"{redis.url}&raytree_keys={mode}{prefix}") == list(handled)
    assert redis("GET", f"{theirs}:2") == ("1" if mode == "write" else None)


def test_named_handlers_have_keys_of_their_own(baton, tmp_path, redis, endpoint):
    theirs = f"raytree:dedup:{redis.prefix}"
    redis("SET", f"{theirs}:1:mail", "1")
    pipeline = {
        "from": write_lines(tmp_path, numbered([1, 2])),
        "handlers": [{"name": name, "url": endpoint.at(name)} for name in ("audit", "mail")],
        "dedup": f"{redis.url}&raytree_keys=honour&raytree_prefix={redis.prefix}",
    }
    baton.run_file({"pipelines": [pipeline]}).ends()
    assert (ids(endpoint.read("audit")), ids(endpoint.read("mail"))) == (["1", "2"], ["2"])
    assert redis.keys() == ["default.audit:1", "default.audit:2", "default.mail:2"]


def test_unnamed_services_that_read_files_are_told_apart(baton, tmp_path, redis, endpoint, queue):
    lines = write_lines(tmp_path, numbered([1]))
    for sink in (endpoint, queue, endpoint):
        routing = ("--routing-key", queue.topic) if sink is queue else ()
        baton.run(lines, sink, "--dedup", redis.url, *routing).ends()
    assert ids(endpoint.read()) == ids(queue.read()) == ["1"]


def publish(queue, names):
    with queue.channel() as channel:
        channel.confirm_delivery()
        for name in names:
            channel.basic_publish("", queue.name, b"{}", pika.BasicProperties(message_id=name))


def test_a_kill_between_check_and_handling_loses_nothing(baton, redis, queue, endpoint):
    publish(queue, ["1"])
    arguments = (f"{queue.url}?queue={queue.name}", endpoint, "--dedup", redis.url)
    endpoint.answer = endpoint.hang
    first = baton.run(*arguments)
    wait_until(lambda: endpoint.requests, "the handler to be called")
    first.kill()
    assert redis.keys() == []
    endpoint.answer = lambda request: 200
    baton.run(*arguments)
    wait_until(lambda: ids(endpoint.read()) == ["1"], "the redelivery")
    wait_until(lambda: redis.keys() == [f"{queue.name}:1"], "the id to be stored")


def test_a_lost_broker_connection_drops_the_open_questions(baton, cleanup, redis, queue, file):
    """Their answers would otherwise be taken for those of the redeliveries."""
    broker = cleanup.enter_context(closing(queue.proxy()))
    store = cleanup.enter_context(closing(Proxy(redis.server.port)))
    source = f"{broker.url}?queue={queue.name}"
    process = baton.run(source, file, "--dedup", redis.url_with(port=store.port))
    publish(queue, ["1"])
    wait_until(redis.keys, "the first id")
    store.freeze(after_bytes=10)
    publish(queue, ["2", "1", "3"])
    store.wait_until_frozen()
    broker.cut()
    process.wait_for_log("resuming")
    store.thaw()
    publish(queue, ["4", "5", "6"])
    wait_until(lambda: len(redis.keys()) == 6, "all ids")
    process.stop()
    assert sorted(ids(file.read())) == list("123456")


def test_it_waits_while_redis_is_down(baton, redis, pipe, file):
    process = baton.run(pipe, file, "--dedup", redis.url)
    pipe.write(numbered([1]))
    wait_until(redis.keys, "the first id")
    redis.server.command("kill")
    try:
        pipe.write(numbered([1, 2]))
        process.wait_for_log("cannot connect")
        assert ids(file.read()) == ["1"]
    finally:
        redis.server.start()
    pipe.close()
    process.ends()
    assert (ids(file.read()), redis.keys()) == (["1", "2"], ["default:1", "default:2"])


def test_it_stops_reading_while_redis_refuses_writes(baton, tmp_path, redis, file):
    count = 20_000
    redis("CONFIG", "SET", "maxmemory", 1)
    try:
        process = baton.run(
            write_lines(tmp_path, numbered(range(count))), file, "--dedup", redis.url
        )
        process.wait_for_log("OOM")
        assert_stays(lambda: len(file.read()) < count / 4, 0.5, "the relay to wait")
    finally:
        redis("CONFIG", "SET", "maxmemory", 0)
    process.ends()
    assert ids(file.read()) == texts(range(count))
    assert len(redis.keys()) == count


def test_a_silent_connection_is_replaced(baton, redis, pipe, file):
    with closing(Proxy(redis.server.port)) as proxy:
        url = redis.url_with("&timeout=500ms", port=proxy.port)
        process = baton.run(pipe, file, "--dedup", url)
        pipe.write(numbered([1]))
        wait_until(redis.keys, "the first id")
        proxy.silence()
        pipe.write(numbered([1, 2]))
        pipe.close()
        assert "no reply" in process.ends().log
    assert ids(file.read()) == ["1", "2"]


def test_a_stop_does_not_wait_for_redis_for_ever(baton, closed_port, tmp_path, file):
    flags = ("--dedup", f"redis://127.0.0.1:{closed_port}", "--stop-timeout", "200ms")
    process = baton.run(write_lines(tmp_path, numbered([1])), file, *flags)
    process.wait_until_relaying().wait_for_log("cannot connect").stop()
    assert file.read() == []


def test_users_and_passwords(baton, relay, redis, secrets, pipe, file):
    user, password, wrong = unique("user"), unique("password"), unique("wrong")
    secrets.update((password, wrong))
    redis("ACL", "SETUSER", user, "on", f">{password}", f"~{redis.prefix}:*", "+mget", "+set")
    assert relay(numbered([1]), redis.url_with(login=f"{user}:{password}@")) == ["1"]
    assert relay(numbered([1]), {"url": redis.url, "user": user, "password": password}) == []
    for url, cause in (
        (redis.url_with(login=f"{user}:{wrong}@"), "check the user and password"),
        (redis.url_with("x", login=f"{user}:{password}@"), "NOPERM"),
        (redis.url_with(database=99), "check the database"),
    ):
        baton.run(pipe, file, "--dedup", url).fails(1, cause)


def test_a_server_with_one_password(baton, relay, redis, secrets, pipe, file):
    password = unique("password")
    secrets.add(password)
    redis("CONFIG", "SET", "requirepass", password)
    try:
        baton.run(pipe, file, "--dedup", redis.url).fails(1, "give a password")
        assert relay(numbered([1, 1]), redis.url_with(login=f":{password}@")) == ["1"]
    finally:
        redis("-a", password, "--no-auth-warning", "CONFIG", "SET", "requirepass", "")


def test_tls(baton, relay, redis, tmp_path, pipe, file):
    subprocess.run([ROOT / "scripts/certificates", tmp_path], check=True, capture_output=True)
    url = f"rediss://localhost:{redis.listen_by_tls(tmp_path)}?prefix={redis.prefix}"
    files = {"ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.key"}
    assert relay(numbered(range(2000)), {"url": url} | files) == texts(range(2000))
    assert len(redis.keys()) == 2000
    baton.run(pipe, file, "--dedup", url).fails(1, "not trusted")


@pytest.mark.parametrize(
    "rest, cause",
    [
        ("/first", "database"),
        ("?retention=soon", "retention"),
        ("?prefx=a", "prefix"),
        ("?ca_file=ca.pem", "rediss://"),
        ("?raytree_prefix=a", "raytree_keys"),
    ],
)
def test_bad_settings_are_named(baton, closed_port, file, rest, cause):
    baton.run("stdin", file, "--dedup", f"redis://127.0.0.1:{closed_port}{rest}").fails(2, cause)
