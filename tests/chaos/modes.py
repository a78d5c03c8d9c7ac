"""What differs between the ways of reading the outbox."""

from dataclasses import dataclass, field

JOBS = """
CREATE TABLE public.jobs (
    id bigserial PRIMARY KEY, message_id uuid DEFAULT gen_random_uuid(),
    topic text, key text, payload text, sent_at timestamptz
)
"""
JOBS_COLUMNS = {name: name for name in ("id", "message_id", "topic", "key", "payload")} | {
    "pending": "{sent_at} IS NULL",
    "mark": "{sent_at} = now()",
    "delivered_at": "sent_at",
}


@dataclass(frozen=True)
class Mode:
    table: str = "baton.outbox"
    definition: str | None = None
    settings: dict = field(default_factory=dict)
    spared: tuple = ()  # actions that the database does not suffer


MODES = {
    "window": Mode(),
    "mark": Mode("public.jobs", JOBS, {"columns": JOBS_COLUMNS, "clean": True}),
    "delete": Mode(),
    # This standby has no copy of the slot, so baton would rightly refuse to go on there.
    "wal": Mode(spared=("failover", "switchover")),
}
