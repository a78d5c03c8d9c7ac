"""What a scenario may ask of a relay."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass

from ..commands import Daemon
from ..rig import Rig
from ..usage import CpuClock, CpuMeter
from ..workload import Backlog, Outbox


@dataclass(frozen=True)
class Running:
    daemon: Daemon
    # Events numbered below this went to warming up, and are already in the broker.
    first: int
    # Meters the relay, database and broker from the moment that the relay was let go.
    meter: CpuMeter
    started_unix_s: float


class Relay(ABC):
    outbox: Outbox

    def __init__(self, rig: Rig) -> None:
        self.rig = rig

    @abstractmethod
    def draining(
        self, backlog: Backlog, url: str, broker: CpuClock
    ) -> AbstractContextManager[Running]:
        """Writes a backlog, and then lets the relay at it, set up for throughput."""

    @abstractmethod
    def following(self, url: str, broker: CpuClock) -> AbstractContextManager[Running]:
        """Runs the relay with nothing left to send, set up for latency."""

    def wait_until_marked(self, running: Running) -> float | None:
        """For a relay that marks or deletes each row. Returns the Unix time at which it had."""
        return None

    def clean_up(self, url: str) -> float | None:
        """Removes the delivered events. Returns the database's CPU seconds, or None if not done."""
        return None
