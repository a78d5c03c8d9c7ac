"""JSON Lines as a source: files as people save them, bad lines, and pipes."""

import os
import subprocess
from contextlib import closing

import pytest

from support.audit import ids
from support.events import Message
from support.lines import Pipe, encode, numbered, write_lines

CLEAN = encode(numbered([1, 2]))
BOM = b"\xef\xbb\xbf"


def test_the_file_sink_repeats_its_own_lines(baton, tmp_path, file):
    text = (
        '{"id":"1","topic":"t","key":"é\\n","type":"Made","headers":{"a":"1","a":"2","n":null},'
        '"payload":"{\\"x\\": 1}"}\n'
        '{"id":"2","topic":"t","key":"é\\n","type":null,"headers":{},"payload":null}\n'
        '{"id":"3","topic":"t","key":"é\\n","type":"","headers":{},"payload":"null"}\n'
        '{"id":"4","topic":"t","key":"é\\n","type":null,"headers":{},"payload_base64":"/wA="}\n'
    ).encode()
    baton.run(write_lines(tmp_path, text), file).ends()
    assert file.path.read_bytes() == text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(b"\n", b"\r\n"),
        BOM + CLEAN,
        BOM + CLEAN.replace(b"\n", b"\n" + BOM),
        b"\n" + CLEAN.replace(b"\n", b"\n \t\r\n\n"),
        CLEAN.rstrip(),
    ],
    ids=["crlf", "bom", "concatenated", "blank_lines", "no_last_line_feed"],
)
def test_files_as_people_save_them(baton, tmp_path, file, text):
    baton.run(write_lines(tmp_path, text), file).ends()
    assert file.read() == [Message(f"{n}", "events", "k", None, {}, b"p%d" % n) for n in (1, 2)]


def test_members_that_are_no_strings_keep_their_text(baton, tmp_path, file):
    line = b'{"payload": {"price": 1.10}, "id": 7, "headers": {"n": 2}}'
    baton.run(write_lines(tmp_path, [line]), file).ends()
    assert file.read() == [Message("7", "events", None, None, {"n": "2"}, b'{"price": 1.10}')]


def test_bad_lines_become_dead_letters(baton, tmp_path, file, make_file):
    bad = {
        b'{"id": "cut': "cut short",
        b"[1]": "not a JSON object",
        b'{"total": 3}': 'unknown member "total"',
        b'{"id": "a", "id": "b"}': "twice",
        b'{"headers": "{}"}': "headers are not",
        b'{"payload_base64": "a=b="}': "not padded base64",
        b'{"payload": "", "payload_base64": ""}': "both",
        b'{"payload": "\xe9"}': "invalid UTF-8",
        '{"id": "1"}'.encode("utf-16"): "UTF-16",
    }
    dead = make_file()
    source = write_lines(tmp_path, [b"", *bad, *numbered([1])])
    baton.run(source, file, "--dead-letters", dead.url).ends()
    assert ids(file.read()) == ["1"]
    letters = {letter.payload: letter.headers["baton-dead-reason"] for letter in dead.read()}
    assert letters.keys() == bad.keys()
    for number, (line, cause) in enumerate(bad.items(), 2):
        assert letters[line].startswith(f"line {number}: ") and cause in letters[line]


def test_a_bad_line_stops_the_pipeline_by_default(baton, tmp_path, file):
    baton.run(write_lines(tmp_path, [*numbered([1]), b"oops"]), file).fails(1, "line 2", "not JSON")
    assert ids(file.read()) == ["1"]


def test_an_endless_line_is_refused(baton, file):
    baton.run("file:/dev/zero", file).fails(1, "line 1", "decode.max_size")


def test_a_long_line_can_be_skipped(baton, tmp_path, file):
    source = write_lines(tmp_path, [*numbered([1]), {"payload": "x" * 900_000}, *numbered([3])])
    relay = baton.run(source, file, "--decode-max-size", "1KiB", "--on-failure", "skip").ends()
    assert ids(file.read()) == ["1", "3"]
    assert "line 2: it is longer than 1024 bytes" in relay.log


def test_a_file_larger_than_the_buffer_keeps_its_order(baton, tmp_path, file):
    lines = numbered(range(30_000))
    lines[100]["payload"] = "x" * 1_000_000
    baton.run(write_lines(tmp_path, lines), file, "--buffer", "256KiB").ends()
    assert [(m.id, m.payload.decode()) for m in file.read()] == [
        (line["id"], line["payload"]) for line in lines
    ]


def test_stdin_ends_with_its_writer(baton, file):
    relay = baton.run("stdin", file, stdin=subprocess.PIPE)
    os.write(relay.popen.stdin.fileno(), CLEAN + b'{"id": ')
    file.wait_for([Message("2", *[None] * 5)])
    os.write(relay.popen.stdin.fileno(), b'"3"}')
    relay.popen.stdin.close()
    relay.ends()
    assert sorted(ids(file.read())) == ["1", "2", "3"]


def test_empty_input_ends_at_once(baton, file):
    assert "after delivering 0" in baton.run("stdin", file).ends().log


def test_a_silent_pipe_holds_up_neither_other_pipelines_nor_a_stop(baton, tmp_path, make_file):
    os.mkfifo(tmp_path / "unopened")
    output = make_file()
    with closing(Pipe(tmp_path)) as silent:
        pipelines = [
            {"name": "unopened", "from": "file:unopened", "to": make_file()},
            {"name": "silent", "from": silent, "to": make_file()},
            {"name": "busy", "from": write_lines(tmp_path, CLEAN), "to": output},
        ]
        relay = baton.run_file({"threads": 1, "pipelines": pipelines})
        relay.wait_for_log("drained after delivering 2").stop()
    assert relay.log.count("stopped after") == 2


def test_a_missing_file_is_named(baton, file):
    baton.run("file:absent.jsonl", file).fails(1, "file:absent.jsonl", "No such file")


def test_named_handlers_cannot_share_a_pipe(baton, closed_port):
    handlers = [{"name": "mail", "url": f"http://127.0.0.1:{closed_port}/"}]
    baton.run_file({"pipelines": [{"from": "stdin", "handlers": handlers}]}).fails(2, "use a file")
