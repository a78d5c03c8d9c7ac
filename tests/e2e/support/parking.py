"""Parked events, as the database shows them."""

from support.audit import ids
from support.waiting import wait_until


def parked_ids(db):
    return [row[0] for row in db.sql("SELECT message_id::text FROM baton.parked ORDER BY id")]


def reasons(db):
    """By message id. Events that only wait behind another are left out."""
    return dict(db.sql("SELECT message_id::text, reason FROM baton.parked WHERE reason <> ''"))


def wait_until_parked(db, events):
    """Waits until exactly these are parked."""
    wanted = ids(sorted(events, key=lambda event: event.row_id))
    wait_until(lambda: parked_ids(db) == wanted, f"exactly {len(wanted)} parked events")


def assert_nothing_was_parked(db, relay):
    """The log also tells of events that have left the table since."""
    assert parked_ids(db) == []
    assert "parked event" not in relay.log


def without(events, others):
    unwanted = set(others)
    return [event for event in events if event not in unwanted]


def only(messages, events):
    wanted = set(ids(events))
    return [message for message in messages if message.id in wanted]


class Obstacle:
    """A destination that rejects every event of `topic` until remove() is called.

    `sink` receives them from then on. `open` is a sink of the same broker that always works.
    """

    def __init__(self, sink, open_sink, remove):
        self.sink, self.open, self.remove = sink, open_sink, remove
        self.url, self.topic = sink.url, sink.topic


def small_topic(make_topic):
    """Too small for any record."""
    topic = make_topic().create({"max.message.bytes": "70"})
    return Obstacle(
        topic, make_topic().create(), lambda: topic.alter({"max.message.bytes": "1000000"})
    )


def unbound_queue(make_queue):
    queue = make_queue()
    return Obstacle(queue, make_queue().bind(), queue.bind)
