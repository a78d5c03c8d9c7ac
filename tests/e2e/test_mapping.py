"""Tables of a user's own: their names and types, `baton init`, and what is refused."""

import subprocess
import uuid

import pytest

from support.audit import assert_exactly_once
from support.tables import COLUMNS, Table
from support.waiting import wait_until

MARKING = {"pending": "NOT {done}", "mark": "{done} = true"}
SIMPLE = {"id": "id", "topic": "'orders'", "payload": "body"} | MARKING
ODD = "'); DROP TABLE t; -- \\ \"$1\" $!2 :'outbox' {a,b} NULL é\n"


def payloads(sink):
    return [message.payload for message in sink.read()]


def test_names_may_be_quoted_and_match_loosely(baton, db, file):
    name = '"Shop\'s %s"."Out.""Box"""'
    db.sql(
        f'CREATE SCHEMA "Shop\'s %s"; CREATE TABLE {name} ("Event Id" serial PRIMARY KEY,'
        '"select" text, "it\'s ""{so}""" text, entity_type text, "EntityId" int, o text,'
        '"ENTITYID" int, "IsDone" boolean DEFAULT false, "Note" text)'
    )
    insert = f"INSERT INTO {name.replace('%', '%%')} VALUES (DEFAULT, %s, '', 'Order', 1, %s, 2)"
    db.sql(insert, ODD, ODD)
    columns = {
        "id": "event id",
        "topic": "{EntityType|lower}s",
        "key": "{entity_type}:{ENTITYID}",
        "type": "select",
        "payload": "o",
        "headers": {"loose": "entity_id", "absent": "tenant?", "constant": "'{x}'"},
        "pending": 'NOT {is_done} AND "it\'s ""{so}""" = \'\' -- it\'s {new}',
        "mark": "{is_done} = true, {note} = '{sent} -- $1' -- comment",
    }
    table = Table(baton, db, name, columns)
    clean = {"clean": True, "columns": {"delivered_at": "at"}}
    db.sql(f"ALTER TABLE {name} ADD at timestamptz")
    assert table.command("init", "--index", **clean).ends().output.count("done: CREATE") == 2
    assert table.drain(file, **clean).lines("warning") == []
    (message,) = file.read()
    assert (message.topic, message.key, message.type) == ("orders", "Order:2", ODD)
    assert (message.headers, message.payload) == ({"loose": "1", "constant": "{x}"}, ODD.encode())
    assert db.sql(f'SELECT "IsDone", "Note" FROM {name}') == [(True, "{sent} -- $1")]


@pytest.mark.parametrize("mode", ["mark", "delete"])
def test_each_type_of_id_and_payload(baton, db, make_file, mode):
    document = '{"b":  1.10, "a": "é"}'
    cases = [
        ("integer", [-(2**31), -1, 0, 1, 2, 3, 2**31 - 1], "text", ODD, ODD.encode()),
        ("bigint", [-(2**63), 7, 2**63 - 1], "json", document, document.encode()),
        ("uuid", [str(uuid.uuid4()) for _ in "abc"], "jsonb", document, None),
        ("text", [ODD, "", "NULL", " a "], "bytea", b"\0\xff\\x", b"\0\xff\\x"),
        ("char(4)", ["ab  ", "abcd", "a   "], "inet", "127.0.0.1", b"127.0.0.1"),
    ]
    db.sql(f"ALTER DATABASE {db.name} SET bytea_output = escape")
    db.sql(f"ALTER DATABASE {db.name} SET standard_conforming_strings = off")
    pipelines, expected = [], {}
    for n, (id_type, ids, body_type, body, sent) in enumerate(cases):
        db.sql(
            f"CREATE TABLE public.t{n} (id {id_type} PRIMARY KEY, place serial, body {body_type},"
            "  done boolean DEFAULT false)"
        )
        for row_id in ids:
            db.sql(f"INSERT INTO t{n} (id, body) VALUES (%s, %s)", row_id, body)
        file = make_file()
        expected[file] = [(str(i), sent or '{"a": "é", "b": 1.10}'.encode()) for i in ids]
        table = Table(baton, db, f"t{n}", SIMPLE | {"key": "id", "order": "place"}, mode)
        pipelines += table.config(file, name=f"p{n}", batch_size=2, shards=1)["pipelines"]
    baton.run_file({"pipelines": pipelines}, "--drain").ends()
    for n, (file, messages) in enumerate(expected.items()):
        assert [(message.key, message.payload) for message in file.read()] == messages
        assert db.value(f"SELECT count(*) FROM t{n} WHERE NOT done") == 0


def test_values_do_not_depend_on_the_servers_settings(baton, db, file):
    for setting in ("timezone = 'Asia/Kathmandu'", "datestyle = German", "extra_float_digits = -9"):
        db.sql(f"ALTER DATABASE {db.name} SET {setting}")
    db.sql(
        "CREATE TABLE public.t (id uuid PRIMARY KEY, at timestamptz, day date, ratio float8,"
        "  body text, done boolean DEFAULT false);"
        "INSERT INTO t SELECT gen_random_uuid(), '2024-02-01 03:04:05.06+00', '2024-02-01', 1 / 3.0"
    )
    headers = {name: name for name in ("at", "day", "ratio", "done", "body")}
    Table(baton, db, "t", SIMPLE | {"order": "at", "headers": headers}).drain(file)
    assert file.read()[0].headers == {
        "at": "2024-02-01T03:04:05.06Z",
        "day": "2024-02-01",
        "ratio": "0.3333333333333333",
        "done": "false",
    }


def test_table_may_change_while_it_is_read(baton, db, file):
    db.sql("CREATE TABLE public.t (id varchar(2) PRIMARY KEY, n serial, body text, done boolean)")
    columns = SIMPLE | {"order": "n", "key": "id", "type": "kind?", "pending": "{done} IS NULL"}
    relay = Table(baton, db, "t", columns).run(file)
    for statement in (
        "INSERT INTO t (id) VALUES ('aa')",
        "ALTER TABLE t ADD kind text; INSERT INTO t (id, kind) VALUES ('bb', 'new')",
        "ALTER TABLE t ALTER id TYPE varchar(9); INSERT INTO t (id) VALUES ('aa-longer')",
        "ALTER TABLE t DROP kind; INSERT INTO t (id) VALUES ('cc')",
    ):
        db.sql(statement)
        wait_until(lambda: db.value("SELECT bool_and(done IS TRUE) FROM t"), "the mark")
    db.sql("ALTER TABLE t RENAME body TO gone; INSERT INTO t (id) VALUES ('dd')")
    relay.wait_for_log("no column body")
    db.sql("ALTER TABLE t RENAME gone TO body")
    file.wait_for_more(5 - len(file.read()))
    relay.stop()
    arrived = [(message.key, message.type) for message in file.read()]
    assert arrived == [("aa", None), ("bb", "new"), ("aa-longer", None), ("cc", None), ("dd", None)]


def test_init_offers_the_index_and_makes_it_on_request(db, jobs, file):
    db.sql("DROP INDEX jobs_id_idx")
    events = jobs.fill(file.topic, 3)
    assert "--index" in jobs.drain(file).lines("warning")[0]
    offer = jobs.command("init").ends().output
    assert "CREATE INDEX CONCURRENTLY" in offer and "WHERE status = 'new'" in offer
    assert (
        "missing" not in jobs.command("init", mode="delete", columns={"pending": ""}).ends().output
    )

    # A build that was interrupted leaves an index that is of no use.
    slow = db.begin()
    events.append(jobs.insert(file.topic, session=slow))
    init = jobs.command("init", "--index")
    wait_until(lambda: ("virtualxid",) in db.relay_sessions("wait_event"), "the build to wait")
    events.append(jobs.insert(file.topic, "other"))
    db.sql("SELECT pg_cancel_backend(%s)", db.relay_sessions()[0][0])
    init.fails(1, "cancel")
    slow.sql("COMMIT")
    assert "done: REINDEX" in jobs.command("init", "--index").ends().output
    assert "INDEX" not in jobs.command("init", "--index").ends().output
    assert jobs.drain(file).lines("warning") == []
    assert_exactly_once(file.read(), events)


def test_partitioned_table_is_indexed_without_stalling_writers_and_read(baton, db, file):
    db.sql(
        "CREATE TABLE public.t (id bigserial, part int, body text, done boolean DEFAULT false,"
        "  PRIMARY KEY (id, part)) PARTITION BY LIST (part);"
        "CREATE TABLE public.t0 PARTITION OF t FOR VALUES IN (0);"
        "CREATE TABLE public.t1 PARTITION OF t FOR VALUES IN (1)"
    )
    table = Table(baton, db, "t", SIMPLE | {"key": "'k'"})
    insert = "INSERT INTO t (part, body) SELECT n %% %s, n FROM generate_series(%s, %s) n"
    slow = db.begin()
    slow.sql(insert, 2, 0, 9)
    init = table.command("init", "--index")
    wait_until(lambda: ("Lock",) in db.relay_sessions("wait_event_type"), "the build to wait")
    db.sql("SET lock_timeout = '2s'")
    db.sql(insert, 2, 10, 999)
    slow.sql("COMMIT")
    init.ends()
    relay = table.run(file).wait_until_relaying()
    db.sql("CREATE TABLE public.t2 PARTITION OF t FOR VALUES IN (2)")
    db.sql(insert, 3, 1000, 1999)
    wait_until(lambda: db.value("SELECT bool_and(done) FROM t"), "the marks")
    assert relay.stop().lines("warning") == []
    assert payloads(file) == [b"%d" % n for n in range(2000)]
    assert (
        db.value("SELECT count(*) FROM pg_index WHERE pg_get_expr(indpred, indrelid) ~ 'done'") == 4
    )


@pytest.mark.parametrize("way", ["directly", "printed"])
def test_init_creates_the_table_with_its_index_and_trigger(baton, empty_db, file, way):
    db, table = empty_db, Table(baton, empty_db, '"New".box', SIMPLE)
    create = "CREATE TABLE {table} (id serial PRIMARY KEY, body text DEFAULT '$1', done boolean)"
    settings = {"create": create, "notify": "wake"}
    table.run(file).fails(1, '"New".box does not exist', "baton init")
    for _ in range(2):
        if way == "directly":
            table.command("init", **settings).ends()
        else:
            sql = table.command("init", "--print", **settings).ends().output
            psql = [db.program("psql"), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", db.url]
            subprocess.run(psql, input=sql.encode(), check=True, stdout=subprocess.DEVNULL)
        db.sql('INSERT INTO "New".box (done) VALUES (false)')
    relay = table.run(file, **settings)
    wait_until(lambda: payloads(file) == [b"$1", b"$1"], "both rows")
    assert relay.stop().lines("warning") == []


def test_table_that_does_not_fit_is_refused_by_the_columns_name(baton, db, jobs, file):
    db.sql(
        "ALTER TABLE jobs ADD cached serial, ADD loose int UNIQUE, ADD UNIQUE (message_id),"
        "  ADD shared uuid NOT NULL DEFAULT gen_random_uuid(), ADD UNIQUE (shared, key);"
        "ALTER SEQUENCE jobs_cached_seq CACHE 20"
    )
    jobs.insert(file.topic)
    cases = [
        ({"columns": {"payload": "body"}}, "no column body, which `columns` names for payload"),
        ({"columns": {"topic": "orders"}}, "write a constant as \"'orders'\""),
        ({"columns": {"headers": {"h": "{tenant}"}}}, "no column tenant"),
        ({"columns": {"pending": "NOT {sent}"}}, "no column sent"),
        ({"columns": {"mark_parked": "{failed} = true"}}, "no column failed"),
        ({"columns": {"pending": "{status}"}}, "must be type boolean"),
        ({"columns": {"mark": "{status} 'sent'"}}, "syntax error"),
        ({"columns": {"delivered": "gone"}, "clean": True}, '"gone" does not exist'),
        ({"columns": {"time": "type"}}, "column type must be a timestamp"),
        ({"columns": {"id": "marks"}}, "id column marks must be NOT NULL, with a unique index"),
        ({"columns": {"id": "loose"}}, "id column loose must be NOT NULL"),
        ({"columns": {"id": "shared", "order": "id"}}, "id column shared must be"),
        ({"columns": {"id": "message_id"}}, "message_id does not tell the order"),
        ({"columns": {"order": "cached"}}, "column cached has a cache"),
        ({"columns": {"time": ""}, "min_age": "1s"}, "min_age needs a column for time"),
        ({"columns": {"time": ""}, "clean": True}, "clean needs a column for delivered_at"),
    ]
    for settings, cause in cases:
        jobs.run(file, **settings).fails(1, cause)
    jobs.command("init", **cases[0][0]).fails(1, "jobs", cases[0][1])
    assert (file.read(), jobs.pending()) == ([], [1])


@pytest.mark.parametrize("way", ["mark", "mark_parked"])
def test_mark_that_does_not_take_stops_the_relay(db, jobs, file, way):
    jobs.insert(file.topic if way == "mark" else None)
    jobs.run(file, columns={way: "{marks} = 1"}).fails(1, "jobs are still pending once marked")
    assert len(file.read()) == (way == "mark")
    assert (jobs.pending(), db.value("SELECT count(*) FROM baton.parked")) == ([1], 0)


def test_trigger_that_keeps_a_later_row_stops_the_relay(db, jobs, file):
    db.sql(
        "CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';"
        "CREATE TRIGGER veto BEFORE DELETE ON jobs FOR EACH ROW WHEN (OLD.id = 2)"
        "  EXECUTE FUNCTION veto()"
    )
    jobs.insert(file.topic)
    relay = jobs.run(file, mode="delete")
    jobs.wait_until_done()
    jobs.insert(file.topic)
    relay.fails(1, "jobs are still pending once marked")


def test_constraint_against_a_mark_fails_a_drain_and_is_waited_out_otherwise(db, jobs, file):
    db.sql("ALTER TABLE jobs ADD CONSTRAINT fussy CHECK (key = 'k' OR marks = 0)")
    events = [jobs.insert(file.topic)]
    relay = jobs.run(file)
    jobs.wait_until_done()
    events.append(jobs.insert(file.topic, "odd"))
    relay.wait_for_log('violates check constraint "fussy"')
    db.sql("ALTER TABLE jobs DROP CONSTRAINT fussy")
    jobs.wait_until_done()
    relay.stop()
    assert_exactly_once(file.read(), events)

    db.sql("CREATE TABLE notes (job bigint REFERENCES jobs)")
    db.sql("INSERT INTO notes VALUES (%s)", jobs.insert(file.topic).row_id)
    jobs.run(file, "--drain", mode="delete").fails(1, "foreign key")


def test_pipelines_may_not_take_rows_from_each_other(baton, db, jobs, file):
    jobs.drain(file)
    jobs.drain(file, mode="delete")
    jobs.run(file, name="second").fails(1, "pipeline default reads table public.jobs")
    jobs.command("forget", "default").ends()
    jobs.drain(file, name="second")

    baton.drain(db, file)
    event = db.insert(file.topic)
    baton.run(db, file, "--mode", "delete").fails(1, "has mode window, not delete")
    baton.run(db, file, "--mode", "delete", "--name", "other").fails(1, "take rows from each other")
    assert (file.read(), db.row_ids()) == ([], [event.row_id])


def test_settings_that_do_not_go_together_are_refused(baton, closed_port):
    table = Table(baton, f"postgres://127.0.0.1:{closed_port}/none", "jobs", COLUMNS)
    cases = [
        ({"mode": "window"}, "mode window needs baton's own layout"),
        ({"columns": {"id": ""}}, "`columns` needs id"),
        ({"columns": {"id": "id?"}}, "id: this column cannot be optional"),
        ({"columns": {"topic": ""}}, "topic is missing"),
        ({"columns": {"mark": ""}}, "mode mark needs pending and mark"),
        ({"columns": {"body": "payload"}}, "body"),
        ({"columns": {"key": "{key"}}, "key"),
        ({"columns": {"headers": "headers"}}, "use headers_from"),
        ({"columns": {"state": "state_"}}, "takes the place of payload"),
        ({"mode": "delete", "clean": True}, "clean needs mode mark"),
        ({"mode": "wal", "min_age": "1s"}, "min_age needs mode mark or delete"),
        ({"mode": "wal", "notify": "wake"}, "needs no notify"),
        ({"start": "now"}, "start now needs mode window"),
        ({"slot": "mine"}, "need mode wal"),
        ({"table": "none"}, "table none needs mode wal"),
        ({"notify": 'a"b'}, "notify"),
        ({"batch_size": 0}, "batch_size"),
    ]
    for settings, cause in cases:
        table.run("stdout", **settings).fails(2, cause)
    baton.run(table.db, "stdout", "--mode", "mark").fails(2, "nothing to mark")
    baton.run(table.db, "stdout", "--layout", "custom").fails(2, "needs `columns`")
