"""Replication slots."""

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
