"""An event as it was written, and as it arrived."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Event:
    row_id: int
    id: str
    key: str | None
    payload: bytes | None


@dataclass(frozen=True)
class Message:
    id: str
    topic: str
    key: str | None
    type: str | None
    headers: dict
    payload: bytes | None
    native: object = field(default=None, compare=False, repr=False)  # the client's own view
