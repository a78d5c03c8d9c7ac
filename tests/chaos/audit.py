"""Compares what arrived with what was written.

The ledger in the final primary is the truth: all of it must arrive, in order, failover or not.
An event outside it must not arrive, unless it is an orphan: one whose COMMIT an old primary got
while its standby lagged. An orphan need not arrive, but if it does, then after its predecessor.
Events are told apart by tag, since the new primary gives an orphan's version to another event.
"""

from dataclasses import dataclass, field

FAILURES = ("lost", "reordered", "rolled_back_but_delivered", "wrong_id", "garbled")


@dataclass
class Verdict:
    """Lists of tags."""

    delivered: list = field(default_factory=list)
    lost: list = field(default_factory=list)
    reordered: list = field(default_factory=list)
    duplicated: list = field(default_factory=list)
    rolled_back_but_delivered: list = field(default_factory=list)
    wrong_id: list = field(default_factory=list)
    garbled: list = field(default_factory=list)
    orphans_delivered: list = field(default_factory=list)


class Audit:
    def __init__(self, journal, ledger, gaps):
        """The journal and the ledger map tags to Written and Entry."""
        self.journal = journal
        self.ledger = ledger
        absent = [event for tag, event in journal.items() if tag not in ledger]
        self.orphans = {event.tag for event in absent if is_orphan(event, gaps)}
        self.rolled_back = {event.tag for event in absent} - self.orphans
        # If the database drops a commit with no failover to explain it, the ledger is no truth.
        self.vanished = [
            tag
            for tag in self.rolled_back
            if journal[tag].transaction.acknowledged and not journal[tag].undone
        ]

    def judge(self, arrivals):
        """Takes the arrivals in the broker's order."""
        verdict = Verdict()
        seen = set()
        highest = {}
        for arrival in arrivals:
            tag = arrival.tag
            event = self.journal.get(tag)
            if not event or (arrival.key, arrival.payload) != (event.key, event.payload):
                verdict.garbled.append(tag)
                continue
            if arrival.message_id != self.ledger.get(tag, event).message_id:
                verdict.wrong_id.append(tag)
            if tag in seen:
                verdict.duplicated.append(tag)
            elif tag in self.ledger:
                verdict.delivered.append(tag)
                version = self.ledger[tag].version
                if version < highest.get(event.key, 0):
                    verdict.reordered.append(tag)
                else:
                    highest[event.key] = version
            elif tag in self.orphans:
                verdict.orphans_delivered.append(tag)
                if event.previous and event.previous not in seen:
                    verdict.reordered.append(tag)
            else:
                verdict.rolled_back_but_delivered.append(tag)
            seen.add(tag)
        verdict.lost = [tag for tag in self.ledger if tag not in seen]
        return verdict


def is_orphan(event, gaps):
    transaction = event.transaction
    if event.undone or transaction.commit_sent is None:
        return False
    return any(
        transaction.ended >= gap.since and transaction.commit_sent <= gap.until for gap in gaps
    )
