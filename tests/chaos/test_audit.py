"""The audit must catch each broken promise, and excuse only what a failover explains."""

import pytest

from audit import Audit
from records import Arrival, Entry, Gap, Transaction, Written

GAP = Gap(since=10, until=20)


def written(tag, previous, transaction, undone=False):
    return Written(tag, "key", previous, 3, 0, transaction, undone, f"id-{tag}")


def committed(at):
    return Transaction(commit_sent=at, ended=at + 1, acknowledged=True)


EVENTS = [
    written("first", None, committed(1)),
    written("aborted", "first", Transaction(ended=3)),
    written("crashed", "first", Transaction(commit_sent=4, ended=5)),
    written("second", "first", committed(11)),
    written("orphan", "second", committed(13)),
    written("undone", "orphan", committed(13), undone=True),
    written("aborted-in-gap", "orphan", Transaction(ended=15)),
    written("unanswered", "orphan", Transaction(commit_sent=19, ended=21)),
    written("third", "second", committed(30)),
    written("crashed-later", "third", Transaction(commit_sent=40, ended=41)),
]
JOURNAL = {event.tag: event for event in EVENTS}
LEDGER = {tag: Entry(n, f"id-{tag}") for n, tag in enumerate(["first", "second", "third"], 1)}


def arrivals(tags):
    return [Arrival("key", f"id-{tag}", f"{tag} xxx") for tag in tags.split()]


def remarks(arrived):
    verdict = vars(Audit(JOURNAL, LEDGER, [GAP]).judge(arrived))
    return {name: " ".join(tags) for name, tags in verdict.items() if tags and name != "delivered"}


@pytest.mark.parametrize(
    "tags, expected",
    [
        ("first second third", {}),
        ("first second first third", {"duplicated": "first"}),
        ("first second", {"lost": "third"}),
        ("first third", {"lost": "second"}),
        ("first third second third", {"reordered": "second", "duplicated": "third"}),
        ("first second orphan unanswered third", {"orphans_delivered": "orphan unanswered"}),
        ("first second third orphan", {"orphans_delivered": "orphan"}),
        ("first second orphan", {"orphans_delivered": "orphan", "lost": "third"}),
        ("first orphan second third", {"orphans_delivered": "orphan", "reordered": "orphan"}),
        ("first second third stranger", {"garbled": "stranger"}),
    ],
)
def test_arrivals_are_judged(tags, expected):
    assert remarks(arrivals(tags)) == expected


@pytest.mark.parametrize("tag", ["aborted", "crashed", "undone", "aborted-in-gap", "crashed-later"])
def test_a_failover_excuses_no_rollback(tag):
    assert remarks(arrivals(f"first second third {tag}")) == {"rolled_back_but_delivered": tag}


@pytest.mark.parametrize(
    "change, expected",
    [
        ({"message_id": "other"}, {"duplicated": "first", "wrong_id": "first"}),
        ({"key": "other"}, {"garbled": "first"}),
        ({"payload": "first xx"}, {"garbled": "first"}),
    ],
)
def test_a_duplicate_must_be_the_same_message(change, expected):
    arrived = arrivals("first second third")
    assert remarks([*arrived, arrived[0]._replace(**change)]) == expected


def test_a_commit_may_vanish_only_in_a_failover():
    assert Audit(JOURNAL, LEDGER, [GAP]).vanished == []
    assert Audit(JOURNAL, LEDGER, []).vanished == ["orphan"]
