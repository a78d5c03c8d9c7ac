"""What all destinations have in common."""

from support.audit import ids
from support.waiting import wait_until


class Sink:
    """A destination, read by a client that shares no code with baton's connectors.

    `url` is for --to. Events written with `topic` end up here. `read()` returns every message that
    was stored before the call, in order of arrival.
    """

    def wait_for(self, events):
        wanted = set(ids(events))
        wait_until(lambda: wanted <= set(ids(self.read())), f"{len(wanted)} events to arrive")
        return self.read()

    def wait_for_more(self, count=1):
        goal = len(self.read()) + count
        wait_until(lambda: len(self.read()) >= goal, f"{count} more messages")
