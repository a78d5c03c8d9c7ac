"""An application's own outbox table, whose rows are marked or deleted once they are delivered."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from .commands import wait_for
from .postgres import Postgres
from .workload import Outbox

OUTBOX = Outbox("public.app_outbox", "topic, key, type, payload", "topic, key, type, payload")

TABLE = f"""
CREATE TABLE {OUTBOX.table} (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    message_id uuid NOT NULL DEFAULT gen_random_uuid(),
    created_at timestamptz NOT NULL DEFAULT now(),
    published boolean NOT NULL DEFAULT false,
    topic text NOT NULL,
    key text,
    type text,
    payload text
)
"""

# For what baton is compared with. A mark that a crash undoes costs only a duplicate, and a table
# that was never analyzed must not lead to a bad plan.
SESSION_SETTINGS = (
    "SET synchronous_commit = off; SET jit = off; SET plan_cache_mode = force_generic_plan;"
    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off"
)

POLL_S = 0.01
TIMEOUT_S = 600


@dataclass(frozen=True)
class Mode:
    name: str
    pending: str
    # To be followed by a WHERE clause.
    statement: str
    # What baton's mapping needs to know.
    columns: dict[str, str]


MARK = Mode(
    "mark",
    "NOT published",
    f"UPDATE {OUTBOX.table} SET published = true",
    {"pending": "NOT {published}", "mark": "{published} = true"},
)
DELETE = Mode("delete", "true", f"DELETE FROM {OUTBOX.table}", {})


def wait_until_none(postgres: Postgres, mode: Mode, check_alive: Callable[[], None]) -> float:
    """Returns the Unix time at which no row was pending."""
    asked_unix_s = 0.0

    def none_left() -> bool:
        nonlocal asked_unix_s
        check_alive()
        asked_unix_s = time.time()
        # From the far end, only the last of these queries has to pass the delivered rows.
        return not postgres.execute(
            "SET LOCAL enable_sort = off; SET LOCAL jit = off;"
            f"SELECT id FROM {OUTBOX.table} WHERE {mode.pending} ORDER BY id DESC LIMIT 1"
        )

    wait_for(f"the last row's {mode.name}", none_left, TIMEOUT_S, POLL_S)
    return asked_unix_s
