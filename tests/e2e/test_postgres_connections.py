"""The ways to reach PostgreSQL: TLS, other URL forms, and a standby."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.audit import assert_at_least_once, assert_exactly_once
from support.database import Database, try_to_connect
from support.notify import wait_until_listening
from support.services import running
from support.waiting import wait_until


def test_tls_carries_a_backlog_and_a_large_event(baton, db, file, tls):
    events = db.fill(file.topic, 20000, size=200) + db.fill(file.topic, 1, size=5 << 20)
    relay = baton.run(db.url + tls, file, "--buffer", "1MiB")
    file.wait_for(events)
    events += db.fill(file.topic, 10)
    file.wait_for(events)
    assert set(db.relay_sessions("ssl")) - {(None,)} == {(True,)}
    relay.stop()
    assert_exactly_once(file.read(), events)


@pytest.mark.parametrize("fault", ["cut", "silence"])
def test_tls_reconnects_in_the_middle_of_a_page(baton, db, db_proxy, file, tls, fault):
    events = db.fill(file.topic, 10000, size=200)
    db_proxy.freeze(after_bytes=1_000_000)
    relay = baton.run(db_proxy.url + tls, file, "--drain", "--timeout", "1s")
    db_proxy.wait_until_frozen()
    getattr(db_proxy, fault)()
    assert "resuming" in relay.ends().log
    assert_at_least_once(file.read(), events)


def test_keyword_form_of_the_url_works(baton, db, file):
    event = db.insert(file.topic)
    words = f"host=127.0.0.1 port={db.port} user=baton password={db.server.password}"
    baton.drain(f"{words} dbname={db.name}", file)
    assert_exactly_once(file.read(), [event])


def test_pipeline_holds_two_connections(baton, db, file):
    baton.run(db, file, "--shards", 4)
    file.wait_for([db.insert(file.topic)])
    wait_until(lambda: len(db.relay_sessions()) == 2, "exactly two connections")


def test_database_that_is_down_at_the_start_is_waited_for(baton, db, db_proxy, file):
    event = db.insert(file.topic)
    db_proxy.refusing = True
    baton.run(db_proxy, file).wait_for_log("will retry")
    db_proxy.refusing = False
    assert_exactly_once(file.wait_for([event]), [event])


def test_standby_is_refused_until_it_is_promoted(baton, file):
    with running("postgres") as server, closing(Database(server, "baton")) as db:
        baton.init(db)
        event = db.insert(file.topic)
        server.command("kill")
        (server.directory / "data/standby.signal").touch()
        with ThreadPoolExecutor() as pool:
            # This returns only when the server takes writes again.
            started = pool.submit(server.command, "start")
            wait_until(lambda: try_to_connect(db.url), "the standby")
            db.reconnect()
            try:
                for url in (db.url, f"{db.url}?target_session_attrs=any"):
                    baton.run(url, file).fails(1, "standby", "primary")
                assert file.read() == []
            finally:
                db.sql("SELECT pg_promote()")
            started.result()
        baton.drain(db, file)
        assert_exactly_once(file.read(), [event])


def test_tls_carries_marks_and_notifications(db, jobs, file, tls):
    jobs.command("init", notify="wake").ends()
    events = jobs.fill(file.topic, 5000)
    relay = jobs.run(file, url=db.url + tls, notify="wake", fallback_interval="1h")
    jobs.wait_until_done()
    wait_until_listening(db)
    events += jobs.fill(file.topic, 10)
    jobs.wait_until_done()
    assert set(db.relay_sessions("ssl")) == {(True,)}
    relay.stop()
    assert_exactly_once(file.read(), events)
