"""Servers that work together: a primary with a standby and a pooler, and Kafka brokers."""

import os
import re
import signal
from contextlib import closing, contextmanager

import psycopg2

from support.database import Session, configure
from support.services import Service, running
from support.waiting import wait_until


@contextmanager
def beside(first, name):
    """Another service of the same set."""
    service = Service(name, first.state)
    try:
        service.start()
        yield service
    finally:
        service.command("stop")


@contextmanager
def paused(server):
    pid = int(server.command("pid"))
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


class Pooler:
    def __init__(self, service):
        self.service = service
        self.port = service.port

    def console(self, command):
        with closing(psycopg2.connect(self.service.url, dbname="pgbouncer")) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(command)
            names = [column.name for column in cursor.description or []]
            return [dict(zip(names, row)) for row in cursor] if names else None

    def point_at(self, server):
        path = self.service.directory / "pgbouncer.ini"
        path.write_text(re.sub(r" port=\d+", f" port={server.port}", path.read_text()))
        self.console("RELOAD")

    def relay_connections(self):
        clients = self.console("SHOW CLIENTS")
        return {client["port"] for client in clients if client["application_name"] == "baton"}

    @contextmanager
    def holding_queries(self):
        """Clients stay connected, and wait, while the server goes away."""
        self.console("PAUSE")
        try:
            yield
        finally:
            self.console("RESUME")


class Pair:
    """A primary and its asynchronous standby, which swap roles at each failover."""

    def __init__(self, primary, standby):
        self.primary, self.standby = primary, standby

    def wait_for_standby(self):
        with closing(Session(self.primary.url)) as session:
            goal = session.value("SELECT pg_current_wal_lsn()")
            caught_up = "SELECT 1 FROM pg_stat_replication WHERE replay_lsn >= %s"
            wait_until(lambda: session.sql(caught_up, goal), "the standby to catch up")

    def freeze_process(self, backend_type):
        """Stops one of the primary's processes, which only killing the primary undoes."""
        with closing(Session(self.primary.url)) as session:
            query = "SELECT pid FROM pg_stat_activity WHERE backend_type = %s"
            os.kill(session.value(query, backend_type), signal.SIGSTOP)

    def fail_over(self):
        self.primary.command("kill")
        self.standby.command("promote")
        self.primary, self.standby = self.standby, self.primary


@contextmanager
def running_pair(secrets):
    """Gives a Pair, and a Pooler in front of its first primary."""
    with running("postgres") as primary:
        secrets.add(primary.password)
        configure(primary, fsync="off")
        with beside(primary, "postgres-standby") as standby, beside(primary, "pgbouncer") as pooler:
            yield Pair(primary, standby), Pooler(pooler)


@contextmanager
def running_two_kafka_brokers(state):
    """Those with the ids 1 and 2, which are a quorum of their cluster."""
    first, second = Service("kafka-1", state), Service("kafka-2", state)
    try:
        first.command("start", second.name)
        first.start()
        second.start()
        yield first, second
    finally:
        first.command("stop", second.name)
