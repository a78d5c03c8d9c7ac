"""Wake-ups by LISTEN and NOTIFY."""

import pytest

from support.audit import assert_exactly_once
from support.notify import listeners, wait_until_listening
from support.waiting import assert_stays, wait_until

CHANNEL = "Shop.wake-up"


@pytest.mark.parametrize("mode", ["window", "mark"])
def test_writers_wake_the_relay_and_a_lost_listener_returns(baton, db, jobs, file, make_role, mode):
    table = "jobs" if mode == "mark" else "baton.outbox"
    config = jobs.config(file) if mode == "mark" else {"pipelines": [{"from": db, "to": file}]}
    config["pipelines"][0] |= {"notify": CHANNEL, "fallback_interval": "1h", "lease": "10m"}
    for _ in range(2):
        baton("init", "-c", baton.write_file(config)).ends()
    triggers = "SELECT tgname FROM pg_trigger WHERE tgrelid = %s::regclass"
    assert db.sql(triggers, table) == [(f"baton_notify_{CHANNEL}",)]
    relay = baton.run_file(config)

    # The trigger asks nothing more of writers.
    role, password = make_role()
    db.sql(f"GRANT INSERT, SELECT ON {table} TO {role}; GRANT USAGE ON jobs_id_seq TO {role}")
    if mode == "window":
        db.sql(f"GRANT USAGE ON SCHEMA baton TO {role}")
    writer = db.session(db.url_with(role, password))
    silent = db.session()
    silent.sql("SET session_replication_role = replica")

    wait_until_listening(db)
    events = [silent.insert(file.topic, table=table)]
    assert_stays(lambda: not file.read(), 0.2, "no poll without a notification")
    for _ in range(5):
        events += writer.fill(file.topic, 10, table=table)
        file.wait_for(events)
    assert relay.lines("warning") == []

    (lost,) = listeners(db)
    events.append(silent.insert(file.topic, table=table))
    db.sql("SELECT pg_terminate_backend(%s)", lost)
    file.wait_for(events)
    wait_until(lambda: lost not in listeners(db), "the listener to end")
    wait_until_listening(db)
    events.append(writer.insert(file.topic, table=table))
    assert_exactly_once(file.wait_for(events), events)


def test_missing_trigger_is_reported_and_the_fallback_delivers(db, jobs, file):
    relay = jobs.run(file, notify="wake", fallback_interval="300ms")
    relay.wait_for_log("`baton init` with --notify wake")
    wait_until_listening(db)
    events = jobs.fill(file.topic, 3)
    assert_exactly_once(file.wait_for(events), events)


def test_young_row_does_not_wait_for_the_fallback(db, jobs, file):
    jobs.command("init", notify="wake").ends()
    jobs.run(file, notify="wake", fallback_interval="1h", min_age="200ms")
    wait_until_listening(db)
    events = jobs.fill(file.topic, 3)
    assert_exactly_once(file.wait_for(events), events)


def test_trigger_waits_for_an_open_transaction_without_stalling_writers(baton, db):
    slow = db.begin()
    slow.insert("orders")
    init = baton("init", "--from", db.url, "--notify", "wake")
    wait_until(lambda: ("PgSleep",) in db.relay_sessions("wait_event"), "a try to fail")
    db.sql("SET lock_timeout = '2s'")
    db.fill("orders", 1)
    assert init.running
    slow.sql("COMMIT")
    init.ends()
    db.sql("LISTEN wake")
    db.fill("orders", 100)
    assert [notice.channel for notice in db.connection.notifies] == ["wake"]
