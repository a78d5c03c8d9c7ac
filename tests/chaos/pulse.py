"""What a live consumer sees during the run. It paces the faults, and has no say in the audit."""

import time

# Longer than any back-off of a relay's or a client's.
SILENCE_S = 20


class Pulse:
    def __init__(self, journal):
        self.journal = journal
        self.arrived = {}  # when each tag first did
        self.newest = 0  # when the youngest of them was written

    def notice(self, arrival):
        tag = arrival.tag
        if tag in self.journal and tag not in self.arrived:
            self.arrived[tag] = time.monotonic()
            self.newest = max(self.newest, self.journal[tag].at)

    def await_all(self, tags):
        """Gives up once they stop coming, and leaves it to the audit to say what is lost."""
        missing = list(tags)
        deadline = time.monotonic() + SILENCE_S
        while missing and time.monotonic() < deadline:
            time.sleep(0.1)
            count = len(missing)
            missing = [tag for tag in missing if tag not in self.arrived]
            if len(missing) < count:
                deadline = time.monotonic() + SILENCE_S
