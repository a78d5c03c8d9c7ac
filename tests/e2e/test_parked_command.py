"""`baton parked list`, `show`, `retry` and `discard`."""

import base64
import json

import pytest

from support.audit import assert_exactly_once, ids
from support.parking import parked_ids, wait_until_parked
from support.waiting import assert_stays, wait_until

# Parks an event that lacks a type or the header, each with its own reason.
PICKY = ("--topic", "{topic}.{type}.{header.region}")
REGION = '{"region": "eu"}'


@pytest.fixture
def events(baton, db, file):
    """Rows 1 to 5 are parked. 2 and 3 share the key of 1."""
    events = [
        db.insert("orders.placed", "a", created_at="2020-01-01Z"),
        db.insert("orders.placed", "a", created_at="2020-01-02Z"),
        db.insert("orders.placed", "a", created_at="2020-01-03Z"),
        db.insert("orders_paid", "b", type="Paid", created_at="2020-01-04Z"),
        db.insert("mail", None),
    ]
    db.insert("fine", "c", type="T", headers=REGION)
    baton.drain(db, file, *PICKY, code=3)
    return events


def listed(baton, db, *flags):
    return [row["id"] for row in baton.parked(db, "list", "--json", *flags).ends().objects]


def postpone_retries(db):
    db.sql("UPDATE baton.parked_keys SET retry_at = now() + interval '1 hour', failures = 9")


def test_filters_choose_events(baton, db, events):
    cases = {
        (): [1, 2, 3, 4, 5],
        ("--all",): [1, 2, 3, 4, 5],
        ("2",): [2],
        ("6",): [],
        ("--id", "2..4"): [2, 3, 4],
        ("4..",): [4, 5],
        ("..2",): [1, 2],
        (events[3].id,): [4],
        ("--key", "a"): [1, 2, 3],
        ("--key", "A"): [],
        ("--topic", "orders"): [],
        ("--topic", "orders.*"): [1, 2, 3],
        ("--topic", "orders_*"): [4],
        ("--topic", "%"): [],
        ("--topic", "*ai*"): [4, 5],
        ("--reason", "HEADER"): [4],
        ("--reason", "%"): [],
        ("--since", "2020-01-03T00:00Z"): [3, 4, 5],
        ("--until", "2020-01-03T00:00Z"): [1, 2],
        ("--since", "1h"): [5],
        ("--name", "default"): [1, 2, 3, 4, 5],
        ("--key", "a", "--id", "2..", "--until", "2020-01-03T00:00Z"): [2],
    }
    assert {flags: listed(baton, db, *flags) for flags in cases} == cases


def test_list_is_a_table(baton, db, events):
    heading, *rows = baton.parked(db, "list").ends().output.splitlines()
    assert "REASON" in heading.upper()
    assert [row.split()[:4] for row in rows[2:]] == [
        ["default", "3", "orders.placed", "a"],
        ["default", "4", "orders_paid", "b"],
        ["default", "5", "mail", "-"],
    ]
    assert "no type" in rows[0]
    assert baton.parked(db, "list", "--key", "z").ends().output == "no parked event matches\n"


def test_empty_list_says_so_except_in_json(baton, db):
    assert baton.parked(db, "list").ends().output == "no events are parked\n"
    assert baton.parked(db, "list", "--json").ends().output == ""


def test_json_has_the_documented_fields(baton, db, obstacle):
    first = db.insert(obstacle.topic, type="T", headers=REGION, payload="é")
    db.insert(obstacle.topic)
    baton.drain(db, obstacle, code=3)
    head, follower = baton.parked(db, "list", "--json").ends().objects
    known = {"pipeline": "default", "id": 1, "message_id": first.id, "topic": obstacle.topic}
    known |= {"key": "k", "type": "T", "held": False, "origin": None}
    others = {"size", "created_at", "parked_at", "reason", "failures", "retry_at"}
    assert head.items() >= known.items() and head.keys() == known.keys() | others
    assert head["failures"] >= 1 and head["retry_at"] >= head["parked_at"] >= head["created_at"]
    assert follower["held"] is True
    (shown,) = baton.parked(db, "show", 1, "--json").ends().objects
    body = {"headers": {"region": "eu"}, "payload": "é", "payload_base64": None}
    assert shown.items() >= (known | body).items() and shown.keys() == head.keys() | body.keys()


def test_long_lists_are_complete(baton, db, file):
    rows = [event.row_id for event in db.fill(file.topic, 5100)]
    baton.drain(db, file, *PICKY, code=3)
    assert listed(baton, db) == rows
    assert [row["id"] for row in baton.parked(db, "show", "..25", "--json").ends().objects] == (
        rows[:25]
    )
    assert baton.parked(db, "discard", "--all", "--json").ends().objects == [{"discarded": 5100}]
    assert parked_ids(db) == []


def test_odd_text_and_binary_payloads_stay_text(baton, db, topic):
    odd = "x'); DELETE FROM baton.parked; -- $1 $!3 :'outbox' %s %n \\ \"\n\x1b[2J\r é"
    blob = bytes(range(256))
    db.insert(odd, odd, type=odd, headers=json.dumps({odd: odd}), payload=odd)
    db.insert(odd, "other", payload_bytes=blob)
    baton.drain(db, topic, code=3)
    for command, lines in (["list"], 3), (["show", 1], 17), (["show", 2], 17):
        output = baton.parked(db, *command).ends().output_path.read_bytes().decode()
        assert output.count("\n") == lines
        assert output.replace("\n", "").isprintable()
    text, binary = baton.parked(db, "show", "--topic", odd, "--json").ends().objects
    assert [text[name] for name in ("topic", "key", "type", "payload")] == [odd] * 4
    assert text["headers"] == {odd: odd}
    assert base64.b64decode(binary["payload_base64"], validate=True) == blob
    assert listed(baton, db, "--reason", text["reason"]) == [1, 2]
    assert baton.parked(db, "discard", "--key", odd, "--json").ends().objects == [{"discarded": 1}]
    assert listed(baton, db) == [2]
    assert not any("\x1b" in process.log for process in baton.processes)


def test_pipelines_are_told_apart_by_name(baton, db, make_file):
    db.fill("orders", 2)
    pipelines = [{"name": n, "to": [{"url": make_file(), "topic": "{type}"}]} for n in ("a", "b")]
    config = baton.write_file({"defaults": {"from": db}, "pipelines": pipelines})
    baton("run", "-c", config, "--drain").ends(3)

    def rows(*flags):
        objects = baton("parked", "list", "--json", "-c", config, *flags).ends().objects
        return sorted((row["pipeline"], row["id"]) for row in objects)

    assert rows() == [("a", 1), ("a", 2), ("b", 1), ("b", 2)]
    assert rows("--name", "b") == [("b", 1), ("b", 2)]
    baton("parked", "discard", 1, "--name", "a", "-c", config).ends()
    assert rows() == [("a", 2), ("b", 1), ("b", 2)]
    baton.parked(db, "discard", "--all", "--name", "typo").fails(1, "no pipeline typo")


def test_retry_cuts_short_the_back_off_of_the_chosen_keys(baton, db, obstacle):
    chosen, other = db.insert(obstacle.topic, "a"), db.insert(obstacle.topic, "b")
    baton.run(db, obstacle)
    wait_until_parked(db, [chosen, other])
    # Just after a failed retry, no other is under way.
    wait_until(lambda: db.value("SELECT min(failures) > 1 FROM baton.parked_keys"), "a retry")
    postpone_retries(db)
    obstacle.remove()
    assert baton.parked(db, "retry", "--key", "a", "--json").ends().objects == [{"due": 1}]
    wait_until_parked(db, [other])
    assert_stays(lambda: parked_ids(db) == [other.id], 0.7, "the other key to wait")
    assert_exactly_once(obstacle.sink.read(), [chosen])


def test_retry_without_a_relay_only_makes_events_due(baton, db, events):
    postpone_retries(db)
    assert "3 events are due" in baton.parked(db, "retry", "--key", "a").ends().output
    assert db.value("SELECT count(*) FROM baton.parked_keys WHERE retry_at <= now()") == 1
    assert parked_ids(db) == ids(events)


@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
@pytest.mark.parametrize("discarded", ["1", "1..3"], ids=["first", "all"])
def test_key_goes_on_after_a_discard(baton, db, queue, discarded, running):
    events = [db.insert(queue.topic, type="t" * 256), *(db.insert(queue.topic) for _ in range(2))]
    bystander = db.insert(queue.topic, "other", type="t" * 256)
    relay = baton.run(db, queue)
    wait_until_parked(db, [*events, bystander])
    if not running:
        relay.stop()
    baton.parked(db, "discard", discarded).ends()
    expected = [*(events[1:] if discarded == "1" else []), db.insert(queue.topic)]
    if not running:
        baton.run(db, queue)
    assert_exactly_once(queue.wait_for(expected), expected)
    wait_until_parked(db, [bystander])


def test_key_stays_held_after_its_last_event_is_discarded(baton, db, queue):
    bad, follower = db.insert(queue.topic, type="t" * 256), db.insert(queue.topic)
    baton.run(db, queue)
    wait_until_parked(db, [bad, follower])
    assert baton.parked(db, "discard", follower.id).ends().output == "discarded 1 events\n"
    later = db.insert(queue.topic)
    wait_until_parked(db, [bad, later])
    assert queue.read() == []
    baton.parked(db, "discard", bad.id).ends()
    assert_exactly_once(queue.wait_for([later]), [later])


def test_bad_usage_changes_nothing(baton, db, events):
    for arguments in [
        [],
        ["purge"],
        ["show"],
        ["discard"],
        ["discard", "--name", "default"],
        ["discard", "1", "2"],
        ["discard", "1", "--id", "2"],
        *(["discard", "--id", id] for id in ("", "..", "x", "3..1", "1..2..3", "9" * 30, "1 OR 1")),
        ["discard", "--since", "last year"],
        ["discard", "--all", "--force"],
    ]:
        assert baton.parked(db, *arguments).fails(2).output == ""
    baton("parked", "list").fails(2, "--from")
    baton.parked(db, "show", 6).fails(1, "no such event")
    assert parked_ids(db) == ids(events)
