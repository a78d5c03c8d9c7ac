"""`baton track`: what its triggers write, and that they never get in the application's way."""

import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import psycopg2
import pytest

from support.waiting import wait_until

USERS = "CREATE TABLE users (id int PRIMARY KEY, name text, password text, age int)"
BATON_WAITS = (
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
    "AND application_name = 'baton' AND wait_event_type = 'Lock'"
)


@pytest.fixture
def track(baton, db):
    return lambda *arguments, url=db.url: baton("track", *arguments, "--from", url)


def take(db):
    """The key, type and state of the events since the last call."""
    rows = db.sql(
        "WITH gone AS (DELETE FROM baton.outbox RETURNING *) "
        "SELECT key, type, payload FROM gone ORDER BY id"
    )
    return [(key, kind, json.loads(state, parse_float=Decimal)) for key, kind, state in rows]


def take_states(db):
    return [state for _, _, state in take(db)]


def test_changes_arrive_with_their_state(baton, db, track, file):
    db.sql("CREATE TABLE orders (id bigint PRIMARY KEY, total numeric)")
    track("orders").ends()
    db.sql("INSERT INTO orders VALUES (9007199254740993, 12345678901234567890.10)")
    db.sql("BEGIN; UPDATE orders SET total = 0; ROLLBACK")
    db.sql("UPDATE orders SET total = 2.50; DELETE FROM orders; TRUNCATE orders")
    baton.drain(db, file)

    messages = file.read()
    key = "orders:9007199254740993"
    assert [(m.topic, m.key, m.type, m.payload) for m in messages] == [
        ("orders", key, "Insert", b'{"id": 9007199254740993, "total": 12345678901234567890.10}'),
        ("orders", key, "Update", b'{"id": 9007199254740993, "total": 2.50}'),
        ("orders", key, "Delete", b'{"id": 9007199254740993, "total": 2.50}'),
        ("orders", "orders", "Truncate", b"{}"),
    ]
    versions = [int(message.headers.pop("version")) for message in messages]
    assert versions == sorted(set(versions))
    for message in messages:
        time = datetime.strptime(message.headers.pop("timestamp"), "%Y-%m-%dT%H:%M:%S.%f%z")
        assert abs(datetime.now(timezone.utc) - time) < timedelta(minutes=5)
        entity = {} if message.type == "Truncate" else {"entity_id": "9007199254740993"}
        assert message.headers == {"entity_type": "orders", "change_type": message.type} | entity


def test_composite_ids_are_unambiguous_and_a_new_key_is_a_new_entity(db, track):
    db.sql("CREATE TABLE t (b text, a text, n int, PRIMARY KEY (a, b) INCLUDE (n))")
    track("t", "--columns", "n").ends()
    db.sql("""INSERT INTO t (a, b, n) VALUES ('x","y', 'z', 1), ('x', 'y","z', 2)""")
    db.sql("UPDATE t SET b = '', n = 3 WHERE n = 2")
    assert take(db) == [
        (r't:["x\",\"y","z"]', "Insert", {"n": 1}),
        (r't:["x","y\",\"z"]', "Insert", {"n": 2}),
        (r't:["x","y\",\"z"]', "Delete", {"n": 2}),
        ('t:["x",""]', "Insert", {"n": 3}),
    ]


def test_a_writers_settings_change_no_id_or_value(db, track):
    db.sql(
        "CREATE TABLE t (at timestamptz PRIMARY KEY, f float8, b bytea, i interval, d daterange)"
    )
    track("t").ends()
    db.sql(
        "SET timezone = 'Asia/Tokyo'; SET extra_float_digits = -9; SET bytea_output = escape;"
        "SET intervalstyle = sql_standard; SET datestyle = German;"
        "INSERT INTO t "
        "VALUES ('2026-01-02 12:00+09', 0.1::float8 + 0.2, 'a', '1 day', '[2026-01-02,)')"
    )
    at = "2026-01-02T03:00:00+00:00"
    state = dict(at=at, f=Decimal("0.30000000000000004"), b=r"\x61", i="P1D", d="[2026-01-02,)")
    assert take(db) == [(f"t:{at}", "Insert", state)]


def test_json_that_jsonb_cannot_hold_fails_no_write(db, track):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, doc json, fine json, secret json)")
    track("t", "--exclude", "secret").ends()
    documents = [r'{"a": "\u0000"}', r'"\ud800"', "1e1000000"]
    for number, document in enumerate(documents):
        db.sql("INSERT INTO t VALUES (%s, %s, '[1]', %s)", number, document, document)
    assert take_states(db) == [dict(id=n, doc=doc, fine=[1]) for n, doc in enumerate(documents)]


def test_writes_go_on_through_schema_changes(db, track):
    db.sql(USERS)
    track("users").ends()
    db.sql("INSERT INTO users VALUES (1, 'a', 'b', 2)")
    old_snapshot = db.begin("REPEATABLE READ")
    old_snapshot.sql("SELECT 1")
    db.sql(
        "ALTER TABLE users ADD city text DEFAULT 'Oslo', DROP password, ALTER id TYPE bigint;"
        "ALTER TABLE users RENAME id TO number; ALTER TABLE users RENAME TO people;"
        "UPDATE people SET age = 3"
    )
    old_snapshot.sql("INSERT INTO people (number) VALUES (2); COMMIT")
    db.sql("ALTER TABLE people DROP number; DELETE FROM people WHERE age = 3; DROP TABLE people")
    assert take(db)[1:] == [
        ("users:1", "Update", dict(number=1, name="a", age=3, city="Oslo")),
        ("users:2", "Insert", dict(number=2, name=None, age=None, city="Oslo")),
        (None, "Delete", dict(name="a", age=3, city="Oslo")),
    ]


def test_a_left_out_column_stays_out_under_any_name(db, track):
    db.sql(USERS + "; INSERT INTO users VALUES (1, 'a', 'secret', 2)")
    track("users", "--exclude", "Password").ends()
    state = dict(id=1, name="a", age=2, city=None)
    for change in [
        "ADD city text",
        "RENAME password TO old_password",
        "ADD password text DEFAULT 'secret'",
        "DROP old_password",
    ]:
        db.sql(f"ALTER TABLE users {change}; UPDATE users SET age = 2")
        track("users", "--backfill").ends()
        assert take_states(db) == [state, state], change
    track("users", "--columns", "*", "--backfill").ends()
    assert take_states(db) == [state | {"password": "secret"}]


def test_a_left_out_column_stays_out_after_a_restore(db, empty_db, track):
    db.sql(USERS + "; ALTER TABLE users DROP name; INSERT INTO users VALUES (1, 'secret', 2)")
    track("users", "--exclude", "password").ends()
    dump = subprocess.check_output([db.program("pg_dump"), db.url])
    restore = [db.program("psql"), "--quiet", "--set=ON_ERROR_STOP=1", empty_db.url]
    subprocess.run(restore, input=dump, check=True)
    empty_db.sql(
        "ALTER TABLE users RENAME password TO old;"
        "ALTER TABLE users ADD password text, ADD new int; UPDATE users SET password = old"
    )
    assert take_states(empty_db) == [dict(id=1, age=2, new=None)]


def test_chosen_columns_are_the_only_ones(db, track):
    db.sql(USERS)
    track("users", "--columns", "name, age").ends()
    db.sql("ALTER TABLE users ADD city text, DROP age; INSERT INTO users VALUES (1, 'a', 'b', 'c')")
    assert take(db) == [("users:1", "Insert", {"name": "a"})]


def test_unusual_names_stay_text(baton, db, track):
    table = '''"My 'Shop'"."Order ""$1"" %s \\ $$"'''
    outbox = '"Out Box"."Events"'
    baton.init(db, "--table", outbox)
    db.sql(
        """CREATE SCHEMA "My 'Shop'";"""
        f"""CREATE TABLE {table} ("Key %I" text PRIMARY KEY, "a,""b" int, t int, k int,"""
        "item int);"
        f"INSERT INTO {table} VALUES ('it''s', 1, 2, 3, 4)"
    )
    entity = "é'\\\"$baton_track$ $1 :'outbox'"
    flags = ["--entity-type", entity, "--topic", "t", "--key", "{entity_id}/{entity_type}"]
    track(table, "--table", outbox, "--exclude", '"a,""b",item', "--backfill", *flags).ends()
    db.sql(f"DELETE FROM {table}")
    event = ("t", f"it's/{entity}", {"Key %I": "it's", "t": 2, "k": 3})
    assert db.sql(f"SELECT topic, key, payload::json FROM {outbox}") == [event, event]
    track(table).fails(1, "tracked into another outbox", "--table")


def test_partitions_are_tracked_as_one_table(db, track):
    db.sql(
        "CREATE SCHEMA s;"
        "CREATE TABLE s.t (id int, zone int, secret text, PRIMARY KEY (zone, id)) "
        "PARTITION BY LIST (zone);"
        "CREATE TABLE one PARTITION OF s.t FOR VALUES IN (1); INSERT INTO one VALUES (7, 1, 'x')"
    )
    track("one").fails(1, "is a partition", "s.t")
    track("s.t", "--exclude", "secret", "--backfill").ends()
    db.sql(
        "CREATE TABLE two (secret text, zone int NOT NULL, id int NOT NULL);"
        "ALTER TABLE s.t ATTACH PARTITION two FOR VALUES IN (2); UPDATE s.t SET zone = 2;"
        "ALTER TABLE s.t RENAME secret TO renamed; ALTER TABLE s.t ADD n int; UPDATE two SET n = 1"
    )
    assert take(db) == [
        ("t:[1,7]", "Insert", dict(id=7, zone=1)),
        ("t:[1,7]", "Delete", dict(id=7, zone=1)),
        ("t:[2,7]", "Insert", dict(id=7, zone=2)),
        ("t:[2,7]", "Update", dict(id=7, zone=2, n=1)),
    ]
    track("s.t", "--remove").ends()
    db.sql("DELETE FROM two")
    assert take(db) == []


def test_tables_of_one_name_need_entity_types_of_their_own(db, track):
    db.sql(f"{USERS}; CREATE SCHEMA s; CREATE TABLE s.users (id int PRIMARY KEY)")
    track("users").ends()
    track("s.users").fails(1, "--entity-type")
    track("s.users", "--entity-type", "Staff").ends()
    track("users", "--entity-type", "Customer").ends()
    db.sql("INSERT INTO s.users VALUES (1); INSERT INTO users VALUES (1)")
    events = db.sql("SELECT topic, key FROM baton.outbox ORDER BY id")
    assert events == [("Staff", "Staff:1"), ("Customer", "Customer:1")]


def test_a_change_by_another_trigger_comes_after_its_cause(db, track):
    db.sql(
        USERS + "; CREATE FUNCTION age() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN UPDATE users SET age = 1 WHERE id = NEW.id; RETURN NULL; END';"
        'CREATE TRIGGER "Age" AFTER INSERT ON users FOR EACH ROW EXECUTE FUNCTION age()'
    )
    track("users", "--columns", "age").ends()
    db.sql("INSERT INTO users (id) VALUES (1)")
    assert take_states(db) == [{"age": None}, {"age": 1}]


def test_writers_need_no_rights_on_the_outbox_and_gain_none(baton, empty_db, make_role):
    owner, app = make_role(), make_role()
    empty_db.sql(
        f"GRANT CREATE ON DATABASE {empty_db.name} TO {owner[0]}; {USERS};"
        f"GRANT INSERT ON users TO {app[0]}; CREATE SCHEMA own AUTHORIZATION {app[0]}"
    )
    baton.init(empty_db.url_with(*owner))
    baton("track", "users", "--from", empty_db.url_with(*owner)).fails(1, "rights of baton")
    baton("track", "users", "--from", empty_db.url).ends()
    definer = "SELECT proowner::regrole::text FROM pg_proc WHERE proname = 'outbox_changed'"
    assert empty_db.value(definer) == owner[0]

    writer = empty_db.session(empty_db.url_with(*app))
    writer.sql(
        "CREATE FUNCTION own.to_jsonb(anyelement) RETURNS jsonb LANGUAGE sql "
        "AS 'SELECT NULL::jsonb';"
        "SET search_path = own, pg_catalog; INSERT INTO public.users (id) VALUES (1)"
    )
    assert [key for key, _, _ in take(empty_db)] == ["users:1"]
    empty_db.sql(f"GRANT USAGE ON SCHEMA baton TO {app[0]}")
    for statement in [
        "CREATE TABLE t (); CREATE TRIGGER t AFTER INSERT ON t "
        "EXECUTE FUNCTION baton.outbox_changed()",
        "SELECT baton.outbox_record(NULL, 'Insert', '1', '{}')",
    ]:
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            writer.sql(statement)


def test_installing_gives_way_to_writers_and_repeating_takes_no_lock(db, track):
    db.sql(USERS)
    holder = db.begin()
    holder.sql("INSERT INTO users (id) VALUES (1)")
    track("users", "--wait", "0s").fails(1, "stayed locked", "--wait")
    process = track("users")
    wait_until(lambda: db.value(BATON_WAITS), "baton to ask for the lock")
    db.sql("INSERT INTO users (id) VALUES (2)")
    holder.sql("COMMIT")
    process.ends()

    holder.sql("BEGIN; INSERT INTO users (id) VALUES (3)")
    track("users", "--wait", "0s").ends()
    holder.sql("COMMIT")
    assert [key for key, _, _ in take(db)] == ["users:3"]


def test_printed_sql_installs_and_removal_leaves_nothing(baton, db, track):
    objects = (
        "SELECT (SELECT count(*) FROM pg_proc), (SELECT count(*) FROM pg_type), count(*) "
        "FROM pg_trigger"
    )
    db.sql(USERS + "; CREATE TABLE t (id int PRIMARY KEY)")
    before = db.sql(objects)
    db.sql(baton("track", "users", "--entity-type", "User", "--print").ends().output)
    track("t").ends()
    assert "no longer" in track("t", "--remove").ends().output
    assert "was not" in track("t", "--remove").ends().output
    db.sql("INSERT INTO t VALUES (1); INSERT INTO users (id) VALUES (1)")
    assert db.sql("SELECT topic, key FROM baton.outbox") == [("User", "User:1")]
    db.sql(baton("track", "users", "--remove", "--print").ends().output)
    assert db.sql(objects) == before


def test_what_cannot_be_tracked_is_refused(baton, db, empty_db, track):
    db.sql(
        USERS + "; CREATE TABLE heap (n int); CREATE VIEW v AS SELECT 1;"
        "CREATE TABLE late (id int PRIMARY KEY DEFERRABLE);"
        "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child () INHERITS (parent)"
    )
    for arguments, code, cause in [
        (["nothing"], 1, "does not exist"),
        (["a b"], 1, "invalid name"),
        (["heap"], 1, "no primary key"),
        (["late"], 1, "deferrable"),
        (["v"], 1, "not a table"),
        (["parent"], 1, "inherit"),
        (["baton.outbox"], 1, "baton's own"),
        (["users", "--exclude", "pasword"], 1, "no column pasword"),
        (["users", "--exclude", ","], 1, "empty"),
        (["users", "--exclude", "id"], 1, "primary key"),
        (["users", "--exclude", "age", "--columns", "id"], 2, "not both"),
        (["users", "--key", "{name}"], 2, "{entity_id}"),
        (["users", "--topic", ""], 2, "empty"),
        (["users", "--backfill", "--print"], 2, "--backfill"),
        (["users", "--remove", "--topic", "t"], 2, "--remove"),
    ]:
        track(*arguments).fails(code, cause)
    track("users", url=empty_db.url).fails(1, "baton init")
    assert db.value("SELECT to_regtype('baton.outbox_tracking')") is None


def test_backfill_waits_for_a_locked_row_without_holding_others(db, track):
    db.sql(
        "CREATE EXTENSION citext; CREATE TABLE t (id citext PRIMARY KEY, n int);"
        "INSERT INTO t VALUES ('a', 0), ('B', 0), ('c', 0), ('D', 0)"
    )
    track("t").ends()
    writer = db.begin()
    writer.sql("UPDATE t SET n = 1 WHERE id = 'c'")
    process = track("t", "--backfill")
    wait_until(lambda: db.value(BATON_WAITS), "the backfill to reach the locked row")
    writer.sql("SELECT FROM t FOR UPDATE NOWAIT; DELETE FROM t WHERE id = 'd'; COMMIT")
    assert "backfilled 3 rows" in process.ends().output
    assert db.sql(
        "SELECT key, type, payload::json -> 'n', headers -> 'backfill' "
        "FROM baton.outbox ORDER BY id"
    ) == [
        ("t:c", "Update", 1, None),
        ("t:a", "Insert", 0, True),
        ("t:B", "Insert", 0, True),
        ("t:D", "Delete", 0, None),
        ("t:c", "Insert", 1, True),
    ]


def test_backfill_beside_writers_keeps_each_key_in_order(baton, db, track, file):
    rows = 4000
    db.sql("CREATE TABLE t (id int PRIMARY KEY, n int)")
    assert "backfilled 0 rows" in track("t", "--backfill").ends().output
    track("t", "--remove").ends()
    db.sql("INSERT INTO t SELECT generate_series(1, %s), 0", rows)
    process = track("t", "--backfill")

    def write(seed, session):
        """Each has rows of its own, so that only the backfill could deadlock it."""
        generator = random.Random(seed)
        while process.running:
            session.sql("BEGIN")
            for row in generator.sample(range(1 + seed, rows, 3), 20):
                session.sql("UPDATE t SET n = n + 1 WHERE id = %s", row)
            session.sql("COMMIT")

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(3), [db.session() for _ in range(3)]))
    assert f"backfilled {rows} rows" in process.ends().output
    baton.drain(db, file)

    latest = {}
    for message in file.read():
        state = json.loads(message.payload)
        if state["id"] in latest:
            assert state["n"] == latest[state["id"]] + (message.type == "Update")
        latest[state["id"]] = state["n"]
    assert latest == dict(db.sql("SELECT id, n FROM t"))
