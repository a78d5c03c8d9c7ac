"""libbaton, as it is installed."""

import gzip
import json
import os
import re
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.baton import BINARY
from support.library import BROKEN, DELETE, INSERT, STARTING, STOPPED, UPDATE
from support.library import Library, Refusal, Writer
from support.services import ROOT
from support.waiting import TIMEOUT_S, wait_until

ORDERS = "CREATE TABLE orders (id bigserial PRIMARY KEY, status text DEFAULT 'new', total numeric)"
PATIENCE_MS = int(TIMEOUT_S * 1000)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BINARY.parent, "--prefix", prefix)
    return prefix


@pytest.fixture(scope="module")
def libdir(prefix):
    return next(prefix.rglob("libbaton.so")).parent


@pytest.fixture(scope="module")
def library(libdir):
    return Library(libdir / "libbaton.so")


@pytest.fixture
def app(library, db):
    return Writer(library, db.session())


def block(language, marker):
    """The manual's one block of code in this language that has the marker."""
    manual = (ROOT / "docs/library.md").read_text()
    blocks = re.findall(rf"^```{language}\n(.*?)^```", manual, re.M | re.S)
    (found,) = [text for text in blocks if marker in text]
    return found


def changes(db):
    """Without what differs from one write to the next, once that is checked."""
    rows = db.sql("SELECT id, headers, topic, key, type, payload FROM baton.outbox ORDER BY id")
    for row_id, headers, *_ in rows:
        assert headers.pop("version") == row_id
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", headers.pop("timestamp"))
    return [row[1:] for row in rows]


@pytest.mark.parametrize("name, scope", [("libbaton.so", "-D"), ("libbaton.a", "-g")])
def test_a_library_exports_just_what_the_header_declares(prefix, libdir, name, scope):
    header = run("cc", "-E", "-P", prefix / "include/baton.h")
    declarations = [text for text in header.split(";") if "typedef" not in text]
    declared = set(re.findall(r"\b(baton_\w+)\(", ";".join(declarations)))
    listing = run("nm", scope, "--defined-only", libdir / name)
    assert set(re.findall(r"^\w+ \w (\S+)$", listing, re.M)) == declared


def test_the_library_leaves_the_allocator_signals_and_exit_to_the_program(libdir):
    assert "jemalloc" not in run("readelf", "--dynamic", libdir / "libbaton.so")
    needed = set(re.findall(r" U (\w+)", run("nm", "-D", libdir / "libbaton.so")))
    assert "calloc" in needed
    assert not needed & {"signal", "sigaction", "exit", "_exit", "setlocale"}


@pytest.mark.parametrize("language, standard", [("c", "c99"), ("c++", "c++11")])
def test_the_header_stands_alone(prefix, language, standard):
    strict = ("-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror", "-fsyntax-only")
    run("cc", "-x", language, f"-std={standard}", *strict, prefix / "include/baton.h")


def test_the_first_example_builds_by_pkg_config(libdir, db, file, tmp_path):
    (tmp_path / "shop.c").write_text(block("c", "PQconnectdb"))
    environment = os.environ | {"PKG_CONFIG_PATH": libdir / "pkgconfig", "LD_LIBRARY_PATH": libdir}
    command = block("sh", "pkg-config").strip() + " -Wall -Wextra -Werror"
    run("sh", "-c", command, cwd=tmp_path, env=environment)
    flags = "$(pkg-config --cflags baton libpq) -l:libbaton.a $(pkg-config --static --libs baton)"
    run("sh", "-c", f"cc shop.c -o alone -Wl,--as-needed {flags}", cwd=tmp_path, env=environment)
    assert "libbaton" not in run("readelf", "--dynamic", tmp_path / "alone")
    db.sql(ORDERS)
    run(tmp_path / "shop", db.url, file.url, env=environment)
    change, mail = file.read()
    assert (change.key, change.type) == ("orders:1", "Insert")
    assert json.loads(change.payload) == {"id": 1, "status": "new", "total": 19.99}
    assert (mail.topic, mail.payload) == ("mail", b"Thank you!")


def test_the_second_example_builds_by_cmake_with_either_library(prefix, tmp_path):
    (tmp_path / "greet.c").write_text(block("c", "baton_default_outbox"))
    static = "add_executable(alone greet.c)\ntarget_link_libraries(alone baton::static)\n"
    (tmp_path / "CMakeLists.txt").write_text(block("cmake", "find_package") + static)
    options = (f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror")
    run("cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build", *options)
    run("cmake", "--build", tmp_path / "build")
    assert "libbaton" not in run("readelf", "--dynamic", tmp_path / "build/alone")
    for name in ("greet", "alone"):
        assert run(tmp_path / "build" / name) == "Hello, Ada\n"


def test_emitted_events_arrive_as_given_once_they_commit(library, app, db, file):
    app.sql("BEGIN")
    app.emit({"topic": "orders", "payload": "never"})
    app.sql("ROLLBACK; BEGIN")
    headers = {"tenant": 'O\'Brien \\ "é"\n', "empty": ""}
    first = {"id": str(uuid.uuid4()), "topic": "orders", "key": "k", "type": "$1", "payload": "ü"}
    payloads = [b"\xff\x00", b"a\x00", b"", None] + [b"%d" % n for n in range(2000)]
    app.emit(first | {"headers": headers})
    app.emit(*({"topic": "orders", "key": "k", "payload": payload} for payload in payloads))
    app.emit()
    assert db.row_ids() == []
    app.sql("COMMIT")
    assert (
        db.events()[0].payload == db.value("SELECT payload FROM baton.outbox ORDER BY id").encode()
    )

    relay = library.start({"from": db.url, "to": file.url}, drain=True)
    library.check("wait", relay, PATIENCE_MS)
    assert library.status(relay).delivered == 1 + len(payloads)
    library.call("free", relay)
    one, *others = file.read()
    assert (one.id, one.type, one.headers, one.payload) == (
        first["id"],
        "$1",
        headers,
        "ü".encode(),
    )
    assert [message.payload for message in others] == payloads
    assert len({message.id for message in others}) == len(payloads)


def test_text_does_not_depend_on_encodings(library, baton, make_database, file):
    db = make_database("TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
    baton.init(db, "--table", '"Our box"')
    app = Writer(library, db.session())
    app.sql("SET client_encoding = 'LATIN1'; BEGIN")
    app.emit({"topic": "orders", "key": "é", "payload": "日本"}, outbox='"Our box"')
    app.sql("COMMIT")
    baton.drain(db, file, "--table", '"Our box"')
    assert [(message.key, message.payload) for message in file.read()] == [("é", "日本".encode())]


def test_a_bad_batch_writes_nothing_and_says_why(app, db):
    good = {"topic": "orders"}
    with pytest.raises(Refusal, match="no transaction is open"):
        app.emit(good)
    app.sql("BEGIN")
    for bad, cause in [
        ({"topic": None}, "event 1: it has no topic"),
        ({"id": "42"}, "must be a UUID"),
        ({"key": b"\xff"}, "not UTF-8"),
        ({"headers": {"a": b"\x00"}}, "a header's name and value"),
    ]:
        with pytest.raises(Refusal, match=cause):
            app.emit(good, good | bad)
    for change, state, tracking, cause in [
        (INSERT, "{", {}, "entity 1: its state: not JSON"),
        (INSERT, None, {}, "needs an id and a state"),
        (INSERT | UPDATE, "{}", {}, "one insert, update or delete"),
        (INSERT, "{}", {"key": "{tenant}"}, "can use only"),
        (INSERT, "{}", {"entity_type": None}, "entity type is missing"),
        (INSERT, "{}", {"outbox": "a; b"}, "the outbox: write NAME"),
    ]:
        with pytest.raises(Refusal, match=cause):
            app.track(change, {"1": "{}", "2": state}, **{"entity_type": "orders"} | tracking)
    assert app.value("SELECT count(*) FROM baton.outbox") == 0
    with pytest.raises(Refusal, match="cannot write to public.nowhere: .* does not exist"):
        app.emit(good, outbox="nowhere")
    with pytest.raises(Refusal, match="roll it back"):
        app.emit(good)


def test_a_writer_with_few_rights_tracks_a_batch_in_order(library, db, make_role):
    role, password = make_role()
    db.sql(block("sql", "GRANT").replace("TO app", f"TO {role}"))
    app = Writer(library, db.session(db.url_with(role, password)))
    app.sql("BEGIN")
    states = {str(n): f'{{"n":{n}}}' for n in range(100)}
    app.track(UPDATE, states, entity_type="order", topic="shop", key="eu/{entity_id}")
    app.sql("COMMIT")
    headers = {"entity_type": "order", "change_type": "Update"}
    assert changes(db) == [
        (headers | {"entity_id": n}, "shop", f"eu/{n}", "Update", state)
        for n, state in states.items()
    ]


@pytest.mark.parametrize("key", ["id", 'at, id, "Odd %s name"'])
def test_saving_writes_what_the_triggers_would(baton, app, db, key):
    columns = 'id int, "Odd %s name" text, at timestamptz, span interval, x float8, r text, t bytea'
    db.sql(f"CREATE TABLE orders ({columns}, PRIMARY KEY ({key}))")
    app.sql("SET timezone = 'Asia/Tokyo'; SET extra_float_digits = -3; SET bytea_output = 'escape'")
    row = {"id": 7, "Odd %s name": "it's", "at": "2026-01-02 09:00", "span": "1 day", "x": 1 / 3}

    def live_and_die():
        app.sql("BEGIN")
        stored = app.save(INSERT, json.dumps(row | {"t": "abc"}), entity_type="orders")
        assert json.loads(stored)["at"] == "2026-01-02T00:00:00+00:00"
        assert app.value("SHOW timezone") == "Asia/Tokyo"
        app.sql("COMMIT")
        app.save(UPDATE, json.dumps(row | {"r": "é"}), entity_type="orders")
        app.save(DELETE, json.dumps(row), entity_type="orders")

    baton("track", "orders", "--from", db.url).ends()
    live_and_die()
    written = changes(db)
    assert [change[3] for change in written[::2]] == ["Insert", "Update", "Delete"]
    assert written[::2] == written[1::2]


@pytest.mark.parametrize("begin, end", [("SELECT", "SELECT"), ("BEGIN", "COMMIT")])
def test_a_failed_save_writes_neither_the_row_nor_the_event(app, db, begin, end):
    db.sql(f"{ORDERS}; CREATE TABLE loose (id int)")
    app.sql(begin)
    app.save(INSERT, "{}", entity_type="orders")
    for change, row, tracking, cause in [
        (INSERT, '{"id": 2}', {"outbox": "nowhere"}, "does not exist"),
        (INSERT, '{"id": 2}', {"key": "{tenant}"}, "can use only"),
        (INSERT, '{"id": 1}', {}, "cannot insert a row of orders: duplicate key"),
        (INSERT, '{"colour); --": 1}', {}, 'column "colour\\); --"'),
        (INSERT, "[]", {}, "must be a JSON object"),
        (INSERT, '{"id": 2}', {"table": "loose"}, "no primary key"),
        (UPDATE, '{"id": 2, "total": 1}', {}, "no such row"),
        (UPDATE, '{"id": 1}', {}, "no column to update"),
        (DELETE, '{"total": 1}', {}, "lacks a column of the primary key"),
    ]:
        with pytest.raises(Refusal, match=cause):
            app.save(change, row, entity_type="orders", **tracking)
    app.sql(end)
    assert db.sql("SELECT id FROM orders") == [(1,)]
    assert [event.key for event in db.events()] == ["orders:1"]


def test_a_save_waits_for_the_row_before_it_writes_the_event(library, app, db):
    db.sql(f"{ORDERS}; INSERT INTO orders DEFAULT VALUES")
    other = Writer(library, db.begin())
    other.sql("SELECT FROM orders FOR UPDATE")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(app.save, UPDATE, '{"id": 1, "status": "late"}', entity_type="orders")
        wait_until(lambda: db.sql("SELECT 1 FROM pg_locks WHERE NOT granted"), "the save to wait")
        other.save(UPDATE, '{"id": 1, "total": 5}', entity_type="orders")
        other.sql("COMMIT")
        waiting.result()
    states = [json.loads(event.payload) for event in db.events()]
    assert [(state["status"], state["total"]) for state in states] == [("new", 5), ("late", 5)]


def test_entities_work_in_a_file_too(baton, db, make_file):
    common, mail, audit = make_file(), make_file(), make_file()
    entities = {
        "orders": {"compressor": "gzip"},
        "mail.*": {"to": mail},
        "audit": {"table": "audit_outbox", "to": audit},
    }
    pipeline = {"from": db, "to": {"url": common, "key": "eu:{key}"}, "entities": entities}
    path = baton.write_file({"pipelines": [pipeline]})
    baton("init", "-c", path).ends()
    for topic in ("orders", "mail.sent", "other"):
        db.insert(topic)
    db.insert("audit", table="audit_outbox")
    baton("run", "-c", path, "--drain").ends()
    packed, plain = common.read()
    assert (gzip.decompress(packed.payload), plain.payload) == (b"body", b"body")
    found = [(message.topic, message.key) for message in mail.read() + audit.read()]
    assert found == [("mail.sent", "eu:k"), ("audit", "eu:k")]
    names = db.sql("SELECT name FROM baton.pipelines ORDER BY name")
    assert names == [("default",), ("default.audit",)]


def test_start_up_can_be_cancelled(library, closed_port, file):
    relay = library.start({"from": f"postgres://127.0.0.1:{closed_port}/shop", "to": file.url})
    with pytest.raises(Refusal, match="still starting after 50 ms"):
        library.check("wait_ready", relay, 50)
    assert library.status(relay).state == STARTING
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(library.check, "wait_ready", relay, PATIENCE_MS)
        library.call("stop", relay)
        with pytest.raises(Refusal, match="was stopped"):
            waiting.result()
    assert library.status(relay).state == STOPPED
    library.call("free", relay)


def test_a_failed_start_up_gives_its_cause(library, empty_db, file):
    relay = library.start({"from": empty_db.url, "to": file.url})
    with pytest.raises(Refusal, match="pipeline default: .*baton init"):
        library.check("wait_ready", relay, PATIENCE_MS)
    assert library.status(relay).state == BROKEN
    library.call("free", relay)
