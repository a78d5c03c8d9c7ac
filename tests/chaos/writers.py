"""The application: overlapping transactions that lock entities and write their events."""

import itertools
import random
import time
from contextlib import closing

import psycopg2

from records import Transaction, Written

TOPIC = "chaos"
KEYS = [f"entity{number:02}" for number in range(128)]

SCHEMA = """
CREATE TABLE entities (key text PRIMARY KEY, version int DEFAULT 0, latest text, previous text);
INSERT INTO entities (key) SELECT unnest(%s);
CREATE TABLE ledger (tag text, version int, message_id uuid)
"""
BUMP = """
UPDATE entities SET version = version + %s, previous = latest, latest = %s WHERE key = %s
RETURNING version, previous
"""
INSERT = """
WITH given AS (
    SELECT * FROM unnest(%(tags)s, %(payloads)s) WITH ORDINALITY AS g (tag, payload, n)
), event AS (
    INSERT INTO {table} (topic, key, payload)
    SELECT %(topic)s, %(key)s, payload FROM given ORDER BY n RETURNING payload, message_id
)
INSERT INTO ledger SELECT tag, %(base)s + n, message_id FROM given JOIN event USING (payload)
RETURNING tag, message_id::text
"""


class Writer:
    def __init__(self, number, seed, database, table, journal, pulse):
        self.chance = random.Random(f"{seed}/{number}")
        self.tags = (f"{number}.{serial}" for serial in itertools.count())
        self.database = database
        self.insert = INSERT.format(table=table)
        self.journal = journal
        self.pulse = pulse

    def run(self, ending):
        while not ending.is_set():
            try:
                with closing(self.database.connect()) as connection:
                    while not ending.wait(self.rest_s()):
                        self.transact(connection.cursor())
            except (psycopg2.OperationalError, psycopg2.InterfaceError):
                ending.wait(0.2)
            except psycopg2.DatabaseError as error:
                # A broken connection may come as the base class, without a code.
                if error.pgcode:
                    raise

    def rest_s(self):
        """Longer during an outage, so that the run is not spent on working off backlogs."""
        behind = time.monotonic() - self.pulse.newest > 2
        return self.chance.uniform(0, 1 if behind else 0.15)

    def happens(self, probability):
        return self.chance.random() < probability

    def transact(self, cursor):
        transaction = Transaction()
        try:
            # Taking the transaction id before the lock lets the two orders differ.
            cursor.execute("BEGIN; SELECT pg_current_xact_id()")
            # A wide one keeps a relay busy for long enough to be caught in the act.
            width = 30 if self.happens(0.01) else self.chance.choice([1, 1, 1, 2, 3])
            # Sorted, against deadlocks.
            for key in sorted(self.chance.sample(KEYS, width)):
                if self.happens(0.15):
                    self.write_in_savepoint(cursor, transaction, key)
                self.write(cursor, transaction, key)
            slow = self.happens(0.005)
            time.sleep(self.chance.uniform(0.3, 2.5) if slow else self.chance.uniform(0, 0.06))
            if self.happens(0.1):
                cursor.execute("ROLLBACK")
                return
            transaction.commit_sent = time.monotonic()
            cursor.execute("COMMIT")
            transaction.acknowledged = True
        finally:
            transaction.ended = time.monotonic()

    def write_in_savepoint(self, cursor, transaction, key):
        cursor.execute("SAVEPOINT attempt")
        events = self.write(cursor, transaction, key)
        undo = self.happens(0.5)
        for event in events:
            event.undone = undo
        cursor.execute("ROLLBACK TO attempt" if undo else "RELEASE attempt")

    def write(self, cursor, transaction, key):
        count = 20 if self.happens(0.01) else self.chance.choice([1, 1, 1, 2, 4])
        tags = list(itertools.islice(self.tags, count))
        cursor.execute(BUMP, (count, tags[-1], key))
        version, previous = cursor.fetchone()
        events = []
        for tag, before in zip(tags, [previous, *tags]):
            padding = 50000 if self.happens(0.001) else self.chance.randrange(200)
            events.append(Written(tag, key, before, padding, time.monotonic(), transaction))
            self.journal[tag] = events[-1]
        payloads = [event.payload for event in events]
        cursor.execute(
            self.insert,
            dict(tags=tags, payloads=payloads, topic=TOPIC, key=key, base=version - count),
        )
        for tag, message_id in cursor:
            self.journal[tag].message_id = message_id
        return events
