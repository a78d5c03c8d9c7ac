"""baton on tables that are not its own, which takes a configuration file."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import pending, workload
from ..commands import output_of
from ..rig import Rig
from ..usage import CpuClock
from ..workload import Backlog
from . import debezium
from .base import Running
from .baton import Baton

SLOT = "bench_baton"
PROCESS_SETTINGS = ("threads", "reactor")


class ForeignBaton(Baton):
    def __init__(self, rig: Rig, table: str, settings: dict[str, object]) -> None:
        super().__init__(rig)
        self._table = table
        source = {"name": self._pipeline, "from": self._source, "table": self.outbox.table}
        self._settings: dict[str, object] = {**source, **settings}
        directory = rig.enter_context(tempfile.TemporaryDirectory(prefix="baton-bench-"))
        self._file = Path(directory) / "baton.yaml"

    def clean_up(self, url: str) -> None:
        return None

    def _write(self, backlog: Backlog, *init_flags: str) -> None:
        postgres = self.rig.postgres
        postgres.execute(
            f"DROP SCHEMA IF EXISTS baton CASCADE; DROP TABLE IF EXISTS {self.outbox.table}"
        )
        postgres.execute(self._table)
        postgres.disable_autovacuum(self.outbox.table)
        output_of(self._program, "init", *self._flags(self.rig.kafka.url), *init_flags)
        workload.write(postgres, self.outbox, backlog)
        self.rig.settle(self.outbox)

    def _flags(self, url: str) -> list[object]:
        # Flags do not go with a file, so each pair of --baton-args becomes a setting.
        names = (flag.removeprefix("--").replace("-", "_") for flag in self._arguments[::2])
        given = dict(zip(names, self._arguments[1::2]))
        process = {name: given.pop(name) for name in PROCESS_SETTINGS if name in given}
        sink = {"url": url, "topic": "{topic}"}
        pipeline: dict[str, object] = {**self._settings, **given, "to": [sink]}
        self._file.write_text(json.dumps(dict(process, pipelines=[pipeline])))
        return ["-c", self._file]


class PollingBaton(ForeignBaton):
    outbox = pending.OUTBOX

    def __init__(self, rig: Rig, mode: pending.Mode) -> None:
        columns = {name: name for name in ("id", "message_id", "topic", "key", "type", "payload")}
        settings = {"layout": "custom", "mode": mode.name, "columns": columns | mode.columns}
        super().__init__(rig, pending.TABLE, dict(settings))
        self._mode = mode

    def write(self, backlog: Backlog) -> None:
        """Leaves a backlog in a new table, which has the index that baton asks for."""
        self._write(backlog, "--index")

    @contextmanager
    def draining(self, backlog: Backlog, url: str, broker: CpuClock) -> Iterator[Running]:
        self.write(backlog)
        with self._metered(url, broker) as running:
            yield running

    def wait_until_marked(self, running: Running) -> float:
        return pending.wait_until_none(self.rig.postgres, self._mode, running.daemon.check)


class WalBaton(ForeignBaton):
    outbox = debezium.Debezium.outbox

    def __init__(self, rig: Rig) -> None:
        settings: dict[str, object] = {
            "layout": "debezium",
            "mode": "wal",
            "slot": SLOT,
            "publication": SLOT,
            # As for Debezium, the whole backlog must come from the WAL, with a header for the type.
            "existing_rows": "skip",
            "columns": {"headers": {"type": "type"}},
        }
        super().__init__(rig, debezium.TABLE, settings)

    @contextmanager
    def draining(self, backlog: Backlog, url: str, broker: CpuClock) -> Iterator[Running]:
        self.rig.postgres.stop_publishing(SLOT, self.outbox.table)
        try:
            self._write(backlog)
            with self._metered(url, broker) as running:
                yield running
        finally:
            self.rig.postgres.stop_publishing(SLOT, self.outbox.table)
