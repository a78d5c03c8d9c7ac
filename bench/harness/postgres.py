"""The benchmark's own database on the private PostgreSQL server."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import urlsplit

import psycopg2

from .commands import wait_for
from .services import Service
from .usage import family_cpu_s

DATABASE = "bench"


def connect(url: str) -> Any:
    connection = psycopg2.connect(url, options="-c client_min_messages=warning")
    connection.autocommit = True
    return connection


def create_database(server_url: str) -> None:
    with closing(connect(server_url)) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT FROM pg_database WHERE datname = %s", [DATABASE])
        if cursor.rowcount == 0:
            cursor.execute(f"CREATE DATABASE {DATABASE}")
        # A replication client is suspended for as long as its backlog takes to write.
        cursor.execute(f"ALTER DATABASE {DATABASE} SET wal_sender_timeout = 0")


class Postgres:
    def __init__(self, service: Service) -> None:
        create_database(service.url)
        self.url = urlsplit(service.url)._replace(path=f"/{DATABASE}").geturl()
        self._pid = service.pid
        self._connection = connect(self.url)

    @contextmanager
    def session(self) -> Iterator[Any]:
        with closing(connect(self.url)) as connection, connection.cursor() as cursor:
            yield cursor

    def execute(self, statement: str, *parameters: object) -> list[Any]:
        """Returns the first column of the result."""
        with self._connection.cursor() as cursor:
            cursor.execute(statement, parameters or None)
            return [row[0] for row in cursor] if cursor.description else []

    def cpu_s(self) -> float:
        """Covers every server process but the one that answers `execute`."""
        return family_cpu_s(self._pid, excluded=self._connection.get_backend_pid())

    def end_other_sessions(self) -> None:
        self.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )

    def disable_autovacuum(self, table: str) -> None:
        """It would start at a random moment, and be billed to whichever relay was running."""
        for leaf in self.execute(
            "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND (oid = %s::regclass"
            " OR oid IN (SELECT relid FROM pg_partition_tree(%s::regclass)))",
            table,
            table,
        ):
            self.execute(f"ALTER TABLE {leaf} SET (autovacuum_enabled = off)")

    def stop_publishing(self, name: str, table: str) -> None:
        """Drops a slot, the publication of the same name, and its table.

        A slot that stayed would hold on to the WAL of all later scenarios.
        """
        slot = f"FROM pg_replication_slots WHERE slot_name = '{name}'"
        wait_for("an unused slot", lambda: not self.execute(f"SELECT 1 {slot} AND active"), 30)
        self.execute(f"SELECT pg_drop_replication_slot(slot_name) {slot}")
        self.execute(f"DROP PUBLICATION IF EXISTS {name}; DROP TABLE IF EXISTS {table}")

    def settle(self) -> None:
        """Finishes the writes that earlier work left behind."""
        self.execute("CHECKPOINT")
        os.sync()

    def describe(self) -> dict[str, str]:
        names = ("server_version", "shared_buffers", "wal_level", "fsync", "synchronous_commit")
        return {name: self.execute(f"SHOW {name}")[0] for name in names}
