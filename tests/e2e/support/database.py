"""A database, as an application sees it."""

from contextlib import closing, suppress
from urllib.parse import quote

import psycopg2

from support.events import Event
from support.waiting import wait_until

EVENT_COLUMNS = "id, message_id::text, key, coalesce(convert_to(payload, 'UTF8'), payload_bytes)"


def to_events(rows):
    return [Event(*row[:3], None if row[3] is None else bytes(row[3])) for row in rows]


class Session:
    """One connection. Each statement commits, unless it follows a BEGIN."""

    def __init__(self, url):
        # A lock that baton holds against a writer must fail the test, not hang it.
        self.connection = psycopg2.connect(
            url, client_encoding="UTF8", options="-c lock_timeout=10s"
        )
        self.connection.autocommit = True

    def close(self):
        self.connection.close()

    def sql(self, text, *values):
        with self.connection.cursor() as cursor:
            cursor.execute(text, values or None)
            return cursor.fetchall() if cursor.description else None

    def program(self, name):
        """A client program of the server's own version."""
        return self.value("SELECT setting FROM pg_config WHERE name = 'BINDIR'") + f"/{name}"

    def value(self, text, *values):
        return self.sql(text, *values)[0][0]

    def insert(self, topic, key="k", table="baton.outbox", **columns):
        columns = {"topic": topic, "key": key} | columns
        if "payload_bytes" not in columns:
            columns.setdefault("payload", "body")
        rows = self.sql(
            f"INSERT INTO {table.replace('%', '%%')} ({', '.join(columns)}) VALUES %s "
            f"RETURNING {EVENT_COLUMNS}",
            tuple(columns.values()),
        )
        return to_events(rows)[0]

    def fill(self, topic, count, keys=10, size=20, table="baton.outbox"):
        """Inserts events with payloads of `size` bytes in one statement. keys=0 gives null keys."""
        rows = self.sql(
            f"INSERT INTO {table} (topic, key, payload) "
            "SELECT %s, 'k' || n %% nullif(%s, 0), rpad(n::text, %s, md5(n::text)) "
            f"FROM generate_series(1, %s) n RETURNING {EVENT_COLUMNS}",
            *(topic, keys, size, count),
        )
        return to_events(rows)

    def events(self):
        return to_events(self.sql(f"SELECT {EVENT_COLUMNS} FROM baton.outbox ORDER BY id"))

    def row_ids(self):
        return [row[0] for row in self.sql("SELECT id FROM baton.outbox ORDER BY id")]


class Database(Session):
    """A database, and its superuser's connection."""

    def __init__(self, server, name):
        self.server = server
        self.name = name
        self.port = server.port
        self.url = self.url_with()
        self.sessions = []
        super().__init__(self.url)

    def url_with(self, user="baton", password=None, port=None, name=None):
        """An empty password leaves it out."""
        password = self.server.password if password is None else password
        login = f"{user}:{quote(password, safe='')}" if password else user
        return f"postgres://{login}@127.0.0.1:{port or self.port}/{name or self.name}"

    def session(self, url=None):
        self.sessions.append(Session(url or self.url))
        return self.sessions[-1]

    def begin(self, isolation="READ COMMITTED"):
        session = self.session()
        session.sql(f"BEGIN ISOLATION LEVEL {isolation}")
        return session

    def reconnect(self):
        super().close()
        super().__init__(self.url)

    def relay_sessions(self, columns="pid"):
        return self.sql(
            f"SELECT {columns} FROM pg_stat_activity LEFT JOIN pg_stat_ssl USING (pid) "
            "WHERE datname = current_database() AND application_name = 'baton'"
        )

    def close(self):
        for session in self.sessions:
            session.close()
        super().close()


def try_to_connect(url):
    with suppress(psycopg2.OperationalError):
        psycopg2.connect(url).close()
        return True


def administer(server, *statements):
    with closing(Session(server.url)) as session:
        for statement in statements:
            session.sql(statement)


def configure(server, **settings):
    changes = [f"ALTER SYSTEM SET {name} = '{value}'" for name, value in settings.items()]
    administer(server, *changes, "SELECT pg_reload_conf()")


def wait_for_clean_ups(db):
    """Waits for more rounds than it takes to open, close, note and empty a partition."""

    def calls():
        return db.value("SELECT pg_stat_get_function_calls('baton.outbox_clean'::regproc)") or 0

    goal = calls() + 5
    wait_until(lambda: calls() >= goal, "rounds of clean-up")
