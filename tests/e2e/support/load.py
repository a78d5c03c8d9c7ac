"""Concurrent writers."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg2

from support.database import EVENT_COLUMNS, Session, to_events
from support.waiting import wait_until

KEYS = 12


class Load:
    """Overlapping transactions that lock an entity and write its events. A fifth roll back.

    A journal in the same transactions tells what committed, and in which order, whatever becomes
    of the outbox. After the `with` block it is in `events`.
    """

    def __init__(self, database, topic, writers=4, through_crashes=False, table="baton.outbox"):
        self.url = database.url
        self.topic = topic
        self.table = table
        self.writers = writers
        self.through_crashes = through_crashes
        self.commits = 0
        self.ending = threading.Event()
        database.sql(
            "CREATE TABLE entities AS SELECT 'entity' || n AS key, 0 AS version "
            f"FROM generate_series(1, {KEYS}) n;"
            "CREATE TABLE journal (row_id bigint, id text, key text, payload bytea, version int)"
        )

    def __enter__(self):
        self.pool = ThreadPoolExecutor(self.writers)
        self.futures = [self.pool.submit(self.write, seed) for seed in range(self.writers)]
        return self

    def __exit__(self, failure, *_):
        self.ending.set()
        self.pool.shutdown()
        for future in self.futures:
            future.result()
        if not failure:
            with closing(Session(self.url)) as session:
                self.events = to_events(session.sql("SELECT * FROM journal ORDER BY version"))

    def wait_for_commits(self, count):
        goal = self.commits + count
        wait_until(lambda: self.commits >= goal, f"{count} more commits")

    def write(self, seed):
        chance = random.Random(seed)
        while not self.ending.is_set():
            try:
                with closing(Session(self.url)) as session:
                    while not self.ending.is_set():
                        self.transact(session, chance)
            except psycopg2.DatabaseError:
                if not self.through_crashes:
                    raise
                self.ending.wait(0.05)

    def transact(self, session, chance):
        key = f"entity{chance.randint(1, KEYS)}"
        # Taking the transaction id before the lock lets the two orders differ.
        session.sql("BEGIN; SELECT pg_current_xact_id()")
        for _ in range(chance.randint(1, 3)):
            session.sql(
                "WITH entity AS (UPDATE entities SET version = version + 1 WHERE key = %s"
                "                RETURNING *),"
                f"event AS (INSERT INTO {self.table} (topic, key, payload)"
                f"         SELECT %s, key, version FROM entity RETURNING {EVENT_COLUMNS})"
                "INSERT INTO journal SELECT event.*, version FROM event, entity",
                *(key, self.topic),
            )
        time.sleep(0.1 if chance.random() < 0.02 else chance.random() * 0.005)
        if chance.random() < 0.2:
            session.sql("ROLLBACK")
        else:
            session.sql("COMMIT")
            self.commits += 1
