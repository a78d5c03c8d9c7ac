"""Compares what arrived with what was written."""

from collections import defaultdict


def ids(items):
    return [item.id for item in items]


def ids_by_key(items):
    grouped = defaultdict(list)
    for item in items:
        if item.key is not None:
            grouped[item.key].append(item.id)
    return grouped


def assert_at_least_once(messages, events):
    """Nothing is lost, added or altered, and each key's events first arrive in the given order."""
    assert events, "nothing was written, so there is nothing to check"
    written = {event.id: event for event in events}
    first = {}
    for message in messages:
        assert message.id in written, "this event was never committed"
        event = written[message.id]
        intact = (message.key, message.payload) == (event.key, event.payload)
        assert intact, f"row {event.row_id} arrived with another key or payload"
        repeats_exactly = first.setdefault(message.id, message) == message
        assert repeats_exactly, f"row {event.row_id} arrived in two versions"
    lost = [event.row_id for event in events if event.id not in first]
    assert not lost, f"{len(lost)} of {len(events)} events are missing"
    arrived = ids_by_key(first.values())
    reordered = [key for key, order in ids_by_key(events).items() if arrived[key] != order]
    assert not reordered


def assert_exactly_once(messages, events):
    assert_at_least_once(messages, events)
    duplicates = len(messages) - len(events)
    assert duplicates == 0
