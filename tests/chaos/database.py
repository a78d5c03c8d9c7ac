"""A PostgreSQL primary with an asynchronous standby, which trade places."""

import signal
import time
from contextlib import closing, suppress
from urllib.parse import urlsplit

import psycopg2

from records import Entry, Gap
from services import send
from waiting import wait_until

# Parked events leave their table again by themselves, so a count at the end would miss them.
WATCH_PARKING = """
CREATE TABLE parkings (parked text);
CREATE FUNCTION note_parking() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN INSERT INTO public.parkings VALUES (left(NEW::text, 1000)); RETURN NULL; END';
CREATE TRIGGER note AFTER INSERT ON baton.parked FOR EACH ROW EXECUTE FUNCTION note_parking()
"""
LAG_S = 0.5


class Database:
    names = ("postgres", "postgres-standby")

    def __init__(self, services):
        self.services = services
        self.primary, self.standby = self.names
        self.gaps = []

    def start(self):
        self.url = self.services("start", self.primary)[-1]
        # What a killed process wrote survives without a sync, and recovery is far quicker.
        self.sql("ALTER SYSTEM SET fsync = off")
        self.sql("SELECT pg_reload_conf()")
        first, second = urlsplit(self.url), urlsplit(self.services("start", self.standby)[-1])
        self.url = first._replace(netloc=f"{first.netloc},{second.hostname}:{second.port}").geturl()

    def connect(self):
        connection = psycopg2.connect(self.url, target_session_attrs="read-write")
        connection.autocommit = True
        return connection

    def sql(self, text, *values):
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(text, values or None)
            return cursor.fetchall() if cursor.description else None

    def ledger(self):
        rows = self.sql("SELECT tag, version, message_id::text FROM ledger")
        return {tag: Entry(*entry) for tag, *entry in rows}

    def count(self, table):
        return self.sql(f"SELECT count(*) FROM {table}")[0][0]

    def aim(self, _fault):
        return self.primary

    def inflict(self, fault, victim):
        if fault.action == "failover":
            self.crash_ahead_of_standby()
            self.trade_places()
        elif fault.action == "switchover":
            self.shut_down()
            self.trade_places()
        else:
            self.services.inflict(fault, victim)
        return f"postgres {fault.action}"

    def await_standby(self):
        """Returns the pid of the WAL sender, once the standby has all that is committed by now."""
        ((position,),) = self.sql("SELECT pg_current_wal_flush_lsn()")
        query = "SELECT pid FROM pg_stat_replication WHERE flush_lsn >= %s"
        return wait_until(lambda: self.sql(query, position), "the standby to catch up")[0][0]

    def crash_ahead_of_standby(self):
        since = time.monotonic()
        # On one machine the standby never lags by itself, and nothing would be lost.
        send(self.await_standby(), signal.SIGSTOP)
        time.sleep(LAG_S)
        self.services("kill", self.primary)
        self.gaps.append(Gap(since, time.monotonic()))

    def shut_down(self):
        """A clean shutdown hands all WAL to a connected standby, so it leaves no gap."""
        self.await_standby()
        send(self.services.pid(self.primary), signal.SIGINT)
        wait_until(lambda: not self.services.runs(self.primary), "the primary to shut down")

    def trade_places(self):
        self.primary, self.standby = self.standby, self.primary
        self.services("promote", self.primary)
        self.services("follow", self.standby)

    def lease_owner(self):
        """None if nobody holds the lease, or the database is down."""
        with suppress(psycopg2.Error):
            return self.sql("SELECT max(owner) FROM baton.positions")[0][0]
