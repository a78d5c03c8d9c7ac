"""Mode wal, and replication slots."""

import json

from support.waiting import wait_until


def slots(db, columns="slot_name"):
    query = f"SELECT {columns} FROM pg_replication_slots WHERE database = current_database()"
    return db.sql(query + " ORDER BY slot_name")


def wait_until_slots_are_free(db):
    wait_until(lambda: (True,) not in slots(db, "active"), "the slots' readers to end")


def drop_slots(db):
    """The server has only a few of them."""
    wait_until_slots_are_free(db)
    slots(db, "pg_drop_replication_slot(slot_name)")


def current_lsn(db):
    return db.value("SELECT pg_current_wal_lsn() - '0/0'")


def confirmed_lsn(db):
    ((lsn,),) = slots(db, "confirmed_flush_lsn - '0/0'")
    return lsn


def set_for_database(db, **settings):
    for name, value in settings.items():
        db.sql(f"ALTER DATABASE {db.name} SET {name} = '{value}'")


def emit(session, content, transactional=True, prefix="baton"):
    """The content is bytes, text, or a dict of a row's columns."""
    content = json.dumps(content) if isinstance(content, dict) else content
    content = content.encode() if isinstance(content, str) else content
    session.sql("SELECT pg_logical_emit_message(%s, %s, %s)", transactional, prefix, content)


class Wal:
    """A pipeline in mode wal, by default over baton's own outbox."""

    def __init__(self, baton, db, *flags):
        self.baton, self.db, self.flags = baton, db, ("--mode=wal", *flags)

    def start_init(self, *flags, source=None):
        return self.baton("init", "--from", source or self.db.url, *self.flags, *flags)

    def init(self, *flags, source=None):
        return self.start_init(*flags, source=source).ends()

    def run(self, sink, *flags, source=None):
        return self.baton.run(source or self.db, sink, *self.flags, *flags)

    def drain(self, sink, *flags, source=None, code=0):
        return self.run(sink, "--drain", *flags, source=source).ends(code)
