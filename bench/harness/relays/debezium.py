"""Debezium's PostgreSQL connector and outbox event router, in a standalone Connect worker."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from .. import workload
from ..commands import Daemon, daemon, output_of, say, script, wait_for
from ..progress import follow
from ..usage import CpuClock, CpuMeter, process_cpu_s
from ..workload import Backlog, Outbox
from . import debezium_settings as settings
from .base import Relay, Running

SLOT = "bench_debezium"
START_TIMEOUT_S = 120
WARM_UP_EVENTS = 400_000

# The payload is text, as in Debezium's Quarkus extension: jsonb would rewrite its bytes, and cost
# the database more to decode. The connector needs no index, so it does not pay for one.
TABLE = """
CREATE TABLE public.outboxevent (
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    aggregatetype varchar(255) NOT NULL,
    aggregateid varchar(255) NOT NULL,
    type varchar(255) NOT NULL,
    payload varchar(8000)
)
"""


def write_properties(path: Path, properties: dict[str, str]) -> Path:
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    return path


class Debezium(Relay):
    outbox = Outbox(
        "public.outboxevent",
        "aggregatetype, aggregateid, type, payload",
        "topic, key, type, payload",
    )

    @contextmanager
    def draining(self, backlog: Backlog, url: str, broker: CpuClock) -> Iterator[Running]:
        with self._warm_worker(settings.THROUGHPUT, backlog.per_transaction) as child:
            # Unlike a restart, this keeps the compiled code; unlike a pause, it stops read-ahead.
            with child.suspended():
                workload.write(self.rig.postgres, self.outbox, backlog, first=WARM_UP_EVENTS)
                self.rig.settle(self.outbox)
                running = self._meter(child, broker)
            yield running

    @contextmanager
    def following(self, url: str, broker: CpuClock) -> Iterator[Running]:
        with self._warm_worker(settings.LATENCY, per_transaction=1) as child:
            self.rig.settle(self.outbox)
            yield self._meter(child, broker)

    def _meter(self, child: Daemon, broker: CpuClock) -> Running:
        meter = CpuMeter(
            relay=lambda: process_cpu_s(child.pid), database=self.rig.postgres.cpu_s, broker=broker
        )
        return Running(child, WARM_UP_EVENTS, meter, time.time())

    @contextmanager
    def _warm_worker(self, tuning: dict[str, str], per_transaction: int) -> Iterator[Daemon]:
        postgres = self.rig.postgres
        postgres.stop_publishing(SLOT, self.outbox.table)
        postgres.execute(TABLE)
        postgres.disable_autovacuum(self.outbox.table)
        say("starting debezium")
        try:
            with (
                tempfile.TemporaryDirectory(prefix="baton-debezium-") as directory,
                daemon(
                    self._command(tuning, Path(directory)), self.rig.logs / "debezium.log"
                ) as child,
            ):
                wait_for("debezium to stream", lambda: self._streams(child), START_TIMEOUT_S)
                workload.write(postgres, self.outbox, Backlog(WARM_UP_EVENTS, per_transaction))
                follow(self.rig.kafka.stored, WARM_UP_EVENTS, child.check, poll_s=0.2)
                yield child
        finally:
            postgres.stop_publishing(SLOT, self.outbox.table)

    def _streams(self, child: Daemon) -> bool:
        child.check()
        query = "SELECT 1 FROM pg_stat_replication WHERE state IN ('catchup', 'streaming')"
        return bool(self.rig.postgres.execute(query))

    def _command(self, tuning: dict[str, str], directory: Path) -> list[object]:
        jars = script("jars", "debezium", *settings.ARTIFACTS).splitlines()[-1]
        self.rig.versions["debezium"] = {
            "version": settings.DEBEZIUM_VERSION,
            "connect": settings.CONNECT_VERSION,
            "java": output_of("java", "--version").splitlines()[0],
        }
        worker = settings.WORKER | {
            "bootstrap.servers": self.rig.kafka.servers,
            "offset.storage.file.filename": str(directory / "offsets"),
        }
        connector = settings.CONNECTOR | self._source_properties()
        for key, value in (*tuning.items(), *self.rig.options.debezium_set):
            (worker if key.startswith("producer.") else connector)[key] = value
        return [
            "java",
            *(self.rig.options.debezium_jvm or settings.JVM),
            "-XX:-UsePerfData",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            *("-cp", f"{jars}/*", "org.apache.kafka.connect.cli.ConnectStandalone"),
            write_properties(directory / "worker.properties", worker),
            write_properties(directory / "connector.properties", connector),
        ]

    def _source_properties(self) -> dict[str, str]:
        url = urlsplit(self.rig.postgres.url)
        return {
            "database.hostname": str(url.hostname),
            "database.port": str(url.port),
            "database.user": str(url.username),
            "database.password": str(url.password),
            "database.dbname": url.path.removeprefix("/"),
            "table.include.list": self.outbox.table,
            "slot.name": SLOT,
            "publication.name": SLOT,
        }
