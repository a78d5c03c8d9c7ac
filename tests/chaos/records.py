"""What the writers, the database and the consumers each have to say. Times are monotonic."""

import math
from dataclasses import dataclass
from typing import NamedTuple


@dataclass
class Transaction:
    commit_sent: float | None = None  # without this, it cannot have committed
    ended: float = math.inf
    acknowledged: bool = False


@dataclass
class Written:
    """An event as its writer knows it, whatever became of it."""

    tag: str  # unique, unlike a version, and independent of the message id
    key: str
    previous: str | None  # the tag that the entity held before
    padding: int
    at: float
    transaction: Transaction
    undone: bool = False  # by a rollback to a savepoint
    message_id: str | None = None

    @property
    def payload(self):
        return f"{self.tag} {'x' * self.padding}"


class Entry(NamedTuple):
    """A row of the ledger."""

    version: int
    message_id: str


class Gap(NamedTuple):
    """The standby had all that was committed before `since`. The primary was dead by `until`."""

    since: float
    until: float


class Arrival(NamedTuple):
    key: str | None
    message_id: str | None
    payload: str

    @property
    def tag(self):
        return self.payload.partition(" ")[0]
