"""A relay's listening connection, as the server shows it."""

from support.waiting import wait_until


def listeners(db):
    sessions = db.relay_sessions("pid, state, query")
    return [pid for pid, state, query in sessions if state == "idle" and query.startswith("LISTEN")]


def wait_until_listening(db):
    """Also until the poll that follows has ended, and no other has begun for a while."""
    quiet = (
        "SELECT bool_and(state = 'idle' AND state_change < now() - '150 ms'::interval) "
        "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'baton'"
    )
    wait_until(lambda: listeners(db) and db.value(quiet), "the relay to rest and listen")
