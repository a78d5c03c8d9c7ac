"""Copies of a message that arrive while the first is still being handled."""

from contextlib import closing

import pytest

from support.endpoint import Endpoint
from support.lines import write_lines
from support.waiting import wait_until


@pytest.fixture
def endpoint(cleanup):
    return cleanup.enter_context(closing(Endpoint())).listen()


def drain(baton, directory, endpoint, lines, **settings):
    pipeline = {
        "from": write_lines(directory, lines),
        "handlers": [{"url": endpoint.url}],
        "on_failure": "skip",
    }
    baton.run_file({"pipelines": [pipeline | settings]}, "--drain").ends()


def line(id, key, payload):
    return {"id": id, "key": key, "type": "same", "payload": payload}


def bodies(endpoint):
    return [request.body.decode() for request in endpoint.handled]


@pytest.mark.parametrize(("key", "template"), [("k", "{key}"), ("other", "{type}")])
def test_copy_of_a_failed_message_keeps_its_place(baton, tmp_path, endpoint, key, template):
    endpoint.answer = lambda request: 422 if request.body == b"first" else 200
    lines = [line("a", "k", "first"), line("a", "k", "copy"), line("a", "k", "second copy")]
    lines += [line("b", key, "later"), line(None, key, "last")]
    drain(baton, tmp_path, endpoint, lines, key=template)
    assert bodies(endpoint) == ["copy", "later", "last"]


def test_waiting_copy_holds_only_its_own_key(baton, tmp_path, endpoint):
    def answer(request):
        if request.body == b"first":
            wait_until(lambda: endpoint.handled, "another key's message")
        return 200

    endpoint.answer = answer
    lines = [line("a", "k", "first"), line("a", "k", "copy"), line("b", "k", "later")]
    drain(baton, tmp_path, endpoint, [*lines, line("c", "other", "free")])
    assert bodies(endpoint) == ["free", "first", "later"]


def test_stream_of_pairs_is_handled_once_and_in_order(baton, tmp_path, endpoint):
    lines = [line(str(number // 2), "k", str(number // 2)) for number in range(600)]
    drain(baton, tmp_path, endpoint, lines)
    assert bodies(endpoint) == [str(number) for number in range(300)]
