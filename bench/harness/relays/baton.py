"""baton, with its default settings."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from .. import workload
from ..commands import BenchError, Daemon, daemon, output_of, say, wait_for
from ..rig import Rig
from ..usage import CpuClock, CpuMeter, process_cpu_s
from ..workload import Backlog, Outbox
from .base import Relay, Running

CLEAN_UP_TIMEOUT_S = 120


class Baton(Relay):
    outbox = Outbox("baton.outbox", "topic, key, type, payload", "topic, key, type, payload")

    def __init__(self, rig: Rig, source: str = "", arguments: tuple[str, ...] = ()) -> None:
        super().__init__(rig)
        self._source = source or rig.postgres.url
        self._arguments = (*arguments, *rig.options.baton_args)
        self._program = rig.build / "baton"
        if not self._program.exists():
            raise BenchError(f"{self._program} does not exist; run scripts/build")
        # A new pipeline reads a kept backlog from its start.
        self._pipeline = f"bench_{time.time_ns()}"

    @contextmanager
    def draining(self, backlog: Backlog, url: str, broker: CpuClock) -> Iterator[Running]:
        label = f"{backlog}, vacuum={self.rig.options.vacuum}"
        if not (self.rig.options.keep_backlog and self._label() == label):
            self._reset()
            workload.write(self.rig.postgres, self.outbox, backlog)
            if self.rig.options.keep_backlog:
                self.rig.postgres.execute("COMMENT ON SCHEMA baton IS %s", label)
        self.rig.settle(self.outbox)
        with self._metered(url, broker) as running:
            yield running

    @contextmanager
    def following(self, url: str, broker: CpuClock) -> Iterator[Running]:
        self._reset()
        self.rig.settle(self.outbox)
        with self._metered(url, broker) as running:
            yield running

    def clean_up(self, url: str) -> float | None:
        if self.rig.options.keep_backlog:
            return None
        say("waiting for baton to clean up")
        postgres = self.rig.postgres
        meter = CpuMeter(database=postgres.cpu_s)
        with self._run(url, "--retention", "1s") as child:

            def is_empty() -> bool:
                child.check()
                return not postgres.execute(f"SELECT 1 FROM {self.outbox.table} LIMIT 1")

            wait_for("an empty outbox", is_empty, CLEAN_UP_TIMEOUT_S, poll_s=0.25)
            return meter.seconds()["database"]

    def _label(self) -> object:
        query = "SELECT obj_description(to_regnamespace('baton'), 'pg_namespace')"
        return self.rig.postgres.execute(query)[0]

    def _reset(self) -> None:
        self.rig.postgres.execute("DROP SCHEMA IF EXISTS baton CASCADE")
        output_of(self._program, "init", "--from", self.rig.postgres.url)
        self.rig.postgres.disable_autovacuum(self.outbox.table)

    @contextmanager
    def _metered(self, url: str, broker: CpuClock) -> Iterator[Running]:
        """Start-up is billed to baton, since a new process starts on its backlog at once."""
        child: Daemon | None = None
        meter = CpuMeter(
            relay=lambda: process_cpu_s(child.pid) if child else 0.0,
            database=self.rig.postgres.cpu_s,
            broker=broker,
        )
        started_unix_s = time.time()
        with self._run(url) as child:
            say(f"the relay runs as process {child.pid}")
            yield Running(child, 0, meter, started_unix_s)

    def _flags(self, url: str) -> list[object]:
        return ["--name", self._pipeline, "--from", self._source, "--to", url, *self._arguments]

    @contextmanager
    def _run(self, url: str, *arguments: str) -> Iterator[Daemon]:
        wrapper = self.rig.options.baton_wrapper
        command = [*wrapper, self._program, "run", *self._flags(url), *arguments]
        with daemon(command, self.rig.logs / "baton.log") as child:
            yield child
            child.check()
            if status := child.terminate():
                raise child.failure(f"exited with status {status} on SIGTERM")
