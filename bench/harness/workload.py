"""Writes the events of workload.sql into an outbox."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .commands import say
from .postgres import Postgres

TOPIC = "orders"
# Must divide the 16 lanes of workload.sql.
WRITERS = 2


@dataclass(frozen=True)
class Outbox:
    """A table, and how to fill it from the columns of bench.event."""

    table: str
    columns: str
    values: str

    def insert_one(self, number: str) -> str:
        return self._insert(f"bench.event({number})")

    def insert_series(self, first: str, last: str, step: int) -> str:
        return self._insert(f"generate_series({first}, {last}, {step}) n, bench.event(n)")

    def _insert(self, source: str) -> str:
        return f"INSERT INTO {self.table} ({self.columns}) SELECT {self.values} FROM {source}"


@dataclass(frozen=True)
class Backlog:
    events: int
    per_transaction: int = 100


def install(postgres: Postgres) -> None:
    postgres.execute(Path(__file__).with_suffix(".sql").read_text())


def write(postgres: Postgres, outbox: Outbox, backlog: Backlog, first: int = 0) -> None:
    """Commits the events numbered from `first`, in loops that run inside the server."""
    say(f"writing {backlog.events:,} events, {backlog.per_transaction} per transaction")
    last = first + backlog.events - 1
    stride = backlog.per_transaction * WRITERS
    if backlog.per_transaction == 1:
        insert = outbox.insert_one("head")
    else:
        insert = outbox.insert_series("head", f"least(head + {stride - 1}, {last})", WRITERS)

    def run_writer(index: int) -> None:
        with postgres.session() as cursor:
            cursor.execute("SET synchronous_commit = off; SET plan_cache_mode = force_generic_plan")
            cursor.execute("SET jit = off")
            cursor.execute(
                f"DO $$ BEGIN FOR head IN {first + index}..{last} BY {stride} LOOP"
                f" {insert}; COMMIT; END LOOP; END $$"
            )

    with ThreadPoolExecutor(WRITERS) as pool:
        try:
            list(pool.map(run_writer, range(WRITERS)))
        except KeyboardInterrupt:
            postgres.end_other_sessions()
            raise


def export(postgres: Postgres, events: int, path: Path) -> None:
    """Writes the events to a file for tools/amqp_publish.c."""
    with postgres.session() as cursor, path.open("w") as file:
        cursor.copy_expert(
            "COPY (SELECT topic, key, gen_random_uuid(), type, payload"
            f" FROM generate_series(0, {events - 1}) n, bench.event(n)) TO STDOUT",
            file,
        )
