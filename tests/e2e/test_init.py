"""`baton init`, and the outbox that it makes."""

import subprocess

import psycopg2.errors
import pytest

from support.audit import assert_exactly_once
from support.load import Load


def dump_schema(database):
    dump = subprocess.check_output(
        [database.program("pg_dump"), "--schema-only", database.url], text=True
    )
    # Newer versions put a random token on these lines.
    return [line for line in dump.splitlines() if not line.startswith("\\")]


def apply_with_psql(database, sql):
    arguments = ["--dbname", database.url, "--set", "ON_ERROR_STOP=1"]
    database.server.command("ctl", *arguments, input=sql)


def test_repeating_init_keeps_events_and_positions(baton, db, file):
    events = db.fill(file.topic, 5)
    baton.drain(db, file)
    events += db.fill(file.topic, 5)
    schema = dump_schema(db)
    assert baton.init(db).output == (
        f"baton.outbox is ready in postgres://127.0.0.1:{db.port}/{db.name}\n"
    )
    assert dump_schema(db) == schema
    baton.drain(db, file)
    assert_exactly_once(file.read(), events)


def test_concurrent_inits_all_succeed(baton, empty_db, db):
    for process in [baton("init", "--from", empty_db.url) for _ in range(6)]:
        process.ends()
    assert dump_schema(empty_db) == dump_schema(db)


def test_init_takes_no_lock_that_writers_would_wait_for(baton, db, file):
    # Any lock that blocks writers would queue behind this one, and init would never end.
    writer = db.begin()
    first = writer.insert(file.topic, key="open")
    with Load(db, file.topic) as load:
        for _ in range(3):
            load.wait_for_commits(10)
            baton.init(db)
    writer.sql("COMMIT")
    baton.drain(db, file)
    assert_exactly_once(file.read(), [first, *load.events])


@pytest.mark.parametrize("table", ["baton.outbox", '"My App"."It\'s :out\\box"'])
def test_printed_sql_has_the_effect_of_init(baton, make_database, file, table):
    printed, direct = make_database(), make_database()
    process = baton("init", "--print", "--table", table).ends()
    assert process.log == ""
    for _ in range(2):
        apply_with_psql(printed, process.output)
    baton.init(direct, "--table", table)
    assert dump_schema(printed) == dump_schema(direct)
    event = printed.insert(file.topic, table=table)
    baton.drain(printed, file, "--table", table)
    assert_exactly_once(file.read(), [event])


def test_init_and_run_need_no_superuser(baton, empty_db, make_role, file):
    user, password = make_role()
    empty_db.sql(f"GRANT CREATE ON DATABASE {empty_db.name} TO {user}")
    url = empty_db.url_with(user, password)
    baton.init(url)
    events = empty_db.session(url).fill(file.topic, 10)
    assert baton.drain(url, file).lines("warning") == []
    assert_exactly_once(file.read(), events)


def test_init_without_the_privilege_says_so(baton, empty_db, make_role):
    baton("init", "--from", empty_db.url_with(*make_role())).fails(1, "permission denied")


@pytest.mark.parametrize(
    "table, schema, name",
    [
        ("events", "public", "events"),
        ("Shop.OutBox", "shop", "outbox"),
        ('"Shop"."OutBox"', "Shop", "OutBox"),
        ('"a.b"."c ""d"""', "a.b", 'c "d"'),
        ('"x\'; DROP TABLE canary; --"', "public", "x'; DROP TABLE canary; --"),
        ('"%s %I \\ :""table"" é"', "public", '%s %I \\ :"table" é'),
        ("t" * 48, "public", "t" * 48),
    ],
)
def test_table_names_follow_sql_quoting_and_stay_data(baton, empty_db, file, table, schema, name):
    empty_db.sql("CREATE TABLE canary AS SELECT 1 AS alive")
    baton.init(empty_db, "--table", table)
    outboxes = empty_db.sql(
        "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
        "WHERE relkind = 'p'"
    )
    assert outboxes == [(schema, name)]
    event = empty_db.insert(file.topic, table=table)
    assert baton.drain(empty_db, file, "--table", table).lines("warning") == []
    assert_exactly_once(file.read(), [event])
    baton("forget", "default", "--from", empty_db.url, "--table", table).ends()
    assert empty_db.value("SELECT alive FROM canary") == 1


@pytest.mark.parametrize("name", ["x'); DELETE FROM baton.outbox; --", '\\ "$1" %s é', "n" * 128])
def test_pipeline_names_stay_data(baton, db, file, name):
    events = db.fill(file.topic, 3)
    for _ in range(2):
        baton.drain(db, file, "--name", name)
    assert_exactly_once(file.read(), events)
    assert db.sql("SELECT name FROM baton.pipelines") == [(name,)]
    baton("forget", name, "--from", db.url).ends()
    assert db.sql("SELECT name FROM baton.pipelines") == []
    assert db.row_ids() == [1, 2, 3]


def test_someone_elses_table_is_refused_and_left_alone(baton, db, file):
    db.sql("CREATE TABLE public.orders AS SELECT 7 AS id")
    schema = dump_schema(db)
    baton("init", "--from", db.url, "--table", "orders").fails(1, "did not create it", "--table")
    baton.run(db, file, "--table", "orders").fails(1, "orders", "not made by baton")
    assert dump_schema(db) == schema
    assert db.sql("TABLE orders") == [(7,)]


def test_run_never_creates_the_schema(baton, empty_db, file):
    schema = dump_schema(empty_db)
    baton.run(empty_db, file).fails(1, "baton.outbox does not exist", "baton init")
    assert dump_schema(empty_db) == schema


def test_init_from_a_file_makes_every_outbox(baton, empty_db, make_file):
    files = {"first": make_file(), "second": make_file()}
    pipelines = [{"name": name, "table": name, "to": file} for name, file in files.items()]
    config = {"defaults": {"from": empty_db}, "pipelines": pipelines}
    baton("init", "-c", baton.write_file(config)).ends()
    events = {name: empty_db.insert("orders", table=name) for name in files}
    baton.run_file(config, "--drain").ends()
    for name, file in files.items():
        assert_exactly_once(file.read(), [events[name]])


def test_outbox_refuses_malformed_events(db):
    with pytest.raises(psycopg2.errors.NotNullViolation):
        db.insert(None)
    with pytest.raises(psycopg2.errors.CheckViolation):
        db.insert("orders", payload="text", payload_bytes=b"bytes")
    for headers in ("[1]", '"text"', "7"):
        with pytest.raises(psycopg2.errors.CheckViolation):
            db.insert("orders", headers=headers)
    with pytest.raises(psycopg2.errors.GeneratedAlways):
        db.insert("orders", id=1)
    assert db.row_ids() == []


def test_writer_needs_only_usage_insert_and_a_topic(baton, db, make_role, file):
    user, password = make_role()
    db.sql(f"GRANT USAGE ON SCHEMA baton TO {user}; GRANT INSERT ON baton.outbox TO {user}")
    writer = db.session(db.url_with(user, password))
    writer.sql("INSERT INTO baton.outbox (topic) VALUES ('orders')")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        writer.sql("SELECT baton.outbox_clean()")
    baton.drain(db, file)
    id = db.value("SELECT message_id::text FROM baton.outbox")
    assert [message.native for message in file.read()] == [
        {"id": id, "topic": "orders", "key": None, "type": None, "headers": {}, "payload": None}
    ]
