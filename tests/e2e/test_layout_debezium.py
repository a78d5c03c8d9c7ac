"""The debezium layout, beside the real Debezium.

Debezium sends some rows, with one connector for each variant of its settings, and stops. The same
rows are written again, and baton takes over each slot. So each record must come twice.
"""

import json
import uuid
from dataclasses import dataclass, field

import pytest

from support.debezium import connector, converters, running_debezium
from support.kafka import create_topics
from support.layouts import Outbox, set_properties
from support.names import unique
from support.waiting import wait_until
from support.wal import drop_slots, slots, wait_until_slots_are_free

TABLE = '"Shop"."OutboxEvent"'
CREATE = f"""
CREATE SCHEMA "Shop";
CREATE PUBLICATION dbz_publication FOR ALL TABLES;
CREATE TABLE {TABLE} (
    id uuid PRIMARY KEY, aggregatetype varchar(255) NOT NULL, aggregateid varchar(255) NOT NULL,
    type varchar(255) NOT NULL, payload jsonb, body text, blob bytea, serial bigint NOT NULL,
    part integer, small smallint, flag boolean, ratio float8, share real, amount numeric(12, 2),
    written timestamp, due timestamptz, "Trace" text
)"""

ALL_COLUMNS = "id type payload blob serial part small flag ratio share amount written due Trace"
ODD_TEXT = 'é "q" \\ / \t\n\x01\x1f\x7f \u2028 😀'

PAYLOADS = [
    '{"id": 7, "name": "Widget", "price": 19.99, "paid": true}',
    json.dumps({"text": ODD_TEXT, ODD_TEXT: ""}),
    json.dumps({"text": ODD_TEXT}, ensure_ascii=False, indent=1),
    '{"a": [1.0, 1.50, 0.001, 0.0001, 9999999.0, 1e7, 12345678.9, -1.5e-300, 1e21, -0.0, 0.0]}',
    '{"a": 2147483647, "b": 2147483648, "c": -2147483648, "d": -9223372036854775808, "e": -0}',
    '{"none": null, "empty": [], "nothing": {}, "inner": {"none": null, "list": ["a", null]}}',
    '{"lines": [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}], "grid": [[1, 2], [3]]}',
    '{"lines": [{"a": 1}, {"a": 2, "b": "x"}, {"a": null}, null]}',
    '{"lines": [{"a": 1}, null, {"a": 2}], "big": 1.5e10}',
    '{"big": 100000000000000000000}',
    '{"lines": [{"a": null, "t": []}, {"a": "x", "t": ["y"]}]}',
    '{"lines": [{"in": {"a": 1}}, {"in": {"a": 2, "b": 3}}]}',
    '{"lines": [{"a": 1}, {"a": 2, "b": 3}, {"a": 4, "b": 5, "c": 6}]}',
    '{"grid": [[{"a": {"b": {}}}], [{"a": {"b": {}}}]]}',
    '{"grid": [[1], []]}',
    '{"grid": [[], [1]]}',
    '{"nulls": [null]}',
    '{"mixed": [1, "a"]}',
    '{"mixed": [1, 2.5]}',
    '{"mixed": [2.5, 1]}',
    '{"mixed": [1, 5000000000]}',
    '{"lines": [{"a": 1}, {"a": 2.5}]}',
    '{"lines": [{"a": 1}, {"a": "x"}]}',
    '{"a": 1, "b": 2, "a": 3}',
    '{"a": 1} ',
    ' {"a": 1}',
    "{}",
    "[1, 2]",
    '[{"a": 1}]',
    "[]",
    '"text"',
    "7",
    "null",
    None,
]
NOT_JSON = ["", " \t\n", "plain text", '{"cut": ']


@dataclass
class Variant:
    """baton's settings, from which Debezium's follow."""

    debezium: dict = field(default_factory=dict)
    columns: dict = field(default_factory=dict)


def placed(placement, columns=ALL_COLUMNS):
    return ",".join(f"{column}:{placement}:x_{column}" for column in columns.split())


VARIANTS = {
    "plain": Variant(),
    "headers": Variant(
        {"fields": "type:header, part : partition," + placed("header"), "tombstones": True},
        {"payload": "body", "time": "written"},
    ),
    "binary": Variant({"value": "binary"}, {"payload": "blob", "key": "serial"}),
    "json": Variant(
        {"key": "json", "value": "json", "header": "json", "fields": placed("header")},
        {"payload": "body"},
    ),
    "schemas": Variant({"key": "json_schema", "value": "json_schema"}),
    "wrapped": Variant(
        {"key": "json_schema", "value": "json_schema", "fields": placed("envelope")},
        {"payload": "blob", "key": "serial", "message_id": "serial"},
    ),
    "expanded": Variant(
        {"key": "json", "value": "json", "expand": True, "fields": "type:envelope:eventType"},
        {"key": "serial"},
    ),
    "inferred": Variant({"value": "json_schema", "expand": True}, {"payload": "body"}),
    "nulls": Variant(
        {"value": "json_schema", "expand": True, "keep_nulls": True, "keep_empty_arrays": True}
    ),
}

ROUTER_NAMES = {
    "fields": "table.fields.additional.placement",
    "tombstones": "route.tombstone.on.empty.payload",
    "expand": "table.expand.json.payload",
    "message_id": "table.field.event.id",
    "key": "table.field.event.key",
    "payload": "table.field.event.payload",
    "time": "table.field.event.timestamp",
}
ROUTER_SWITCHES = {
    "keep_nulls": ("table.json.payload.null.behavior", "optional_bytes"),
    "keep_empty_arrays": ("table.json.payload.empty.array.behavior", "optional_string"),
}


def topic_prefix(name):
    return "outbox.event." if name == "plain" else f"{name}."


def connector_for(db, name, variant):
    settings = dict(variant.debezium)
    chosen = {part: settings.pop(part) for part in ("key", "value", "header") if part in settings}
    router = dict(ROUTER_SWITCHES[key] for key in ROUTER_SWITCHES if settings.pop(key, False))
    router |= {ROUTER_NAMES[key]: value for key, value in (settings | variant.columns).items()}
    if name != "plain":
        router["route.topic.replacement"] = topic_prefix(name) + "${routedByValue}"
    others = converters(**chosen) | {"decimal.handling.mode": "string"}
    return connector(db, name, "Shop.OutboxEvent", router, others)


def make_rows(aggregate):
    rows = []
    for n, text in enumerate(PAYLOADS + NOT_JSON):
        row = {
            "id": str(uuid.UUID(int=n + 1)),
            "aggregatetype": aggregate,
            "aggregateid": ["", ODD_TEXT, f"order-{n}", str(n)][min(n, 2 + n % 2)],
            "type": "OrderPlaced",
            "payload": None if text in NOT_JSON else text,
            "body": text,
            "blob": None if text is None else text.encode() + b"\x00\xff"[: n % 3],
            "serial": n * 10 ** (n % 12),
        }
        if n % 5:
            row |= {
                "part": n % 3,
                "small": -n,
                "flag": n % 2 == 0,
                "ratio": n * 10.0 ** (n % 14 - 6),
                "share": n / 10,
                "amount": n * 1.5,
                "written": f"2026-01-02 03:04:05.{'123456'[: n % 7]}0",
                "due": f"2026-01-02 03:04:05.{'123456'[: n % 7]}0+02",
                '"Trace"': ODD_TEXT[: n % 6 * 4],
            }
        rows.append(row)
    return rows


def write(db, rows):
    for row in rows:
        db.sql(f"INSERT INTO {TABLE} ({', '.join(row)}) VALUES %s", tuple(row.values()))


def pipeline_for(db, kafka, name, variant):
    to = {"url": kafka.url} | ({} if name == "plain" else {"topic": name + ".{topic}"})
    settings = {"name": name, "from": db, "to": to, "layout": "debezium", "table": TABLE}
    settings |= {"debezium": variant.debezium | {"schema_prefix": f"{name}.Shop.OutboxEvent"}}
    return settings | ({"columns": variant.columns} if variant.columns else {})


def described(record, variant):
    """All that consumers can rely on. Debezium's context headers tell about its own process."""
    headers = [pair for pair in record.headers() if not pair[0].startswith("__debezium.context.")]
    dated = "time" in variant.columns and dict(headers)["x_written"]
    return record.partition(), record.key(), headers, record.value(), dated and record.timestamp()


def test_baton_goes_on_where_debezium_stopped(
    baton, empty_db, kafka, make_topic, cleanup, tmp_path
):
    db, aggregate, last = empty_db, unique("Order"), unique("Last")
    cleanup.callback(drop_slots, db)
    db.sql(CREATE)
    topics, lasts = (
        {name: make_topic(name=topic_prefix(name) + suffix, raw=True) for name in VARIANTS}
        for suffix in (aggregate, last)
    )
    create_topics([*topics.values(), *lasts.values()])
    rows = make_rows(aggregate)
    last_row = rows[0] | {"id": str(uuid.uuid4()), "aggregatetype": last}
    connectors = [connector_for(db, *item) for item in VARIANTS.items()]

    with running_debezium(kafka, tmp_path, connectors) as check:
        streams = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'"
        wait_until(lambda: check() or db.value(streams) == len(VARIANTS), "Debezium to stream")
        write(db, rows)
        end = db.value("SELECT pg_current_wal_lsn()")
        write(db, [last_row])
        confirmed = f"confirmed_flush_lsn >= '{end}'"
        wait_until(lambda: check() or (False,) not in slots(db, confirmed), "Debezium to confirm")
    wait_until_slots_are_free(db)
    originals = {name: topic.read() for name, topic in topics.items()}

    # As with Debezium's Quarkus extension, the new rows are only in the WAL. The old ones stay.
    db.sql(f"BEGIN; UPDATE {TABLE} SET id = gen_random_uuid(), body = 'old'")
    write(db, rows)
    db.sql(f"DELETE FROM {TABLE} WHERE body IS DISTINCT FROM 'old'; COMMIT")
    for name in VARIANTS:
        init = baton.init(db, "--layout=debezium", "--table", TABLE, "--slot", name, "--name", name)
        assert "with publication dbz_publication, and skips older rows" in init.output
    pipelines = [pipeline_for(db, kafka, *item) for item in VARIANTS.items()]
    baton.run_file({"pipelines": pipelines}, "--drain").ends()

    for name, variant in VARIANTS.items():
        theirs, ours = originals[name], topics[name].read()[len(rows) :]
        assert len(theirs) == len(ours) == len(rows), name
        for pair in zip(*(sorted(r, key=lambda r: r.partition()) for r in (theirs, ours))):
            expected, found = (described(record, variant) for record in pair)
            assert found == expected, name
        # Debezium confirms a transaction only once it has sent a later one.
        assert sum(lasts[name].end_offsets()) in (1, 2)


@pytest.fixture
def outbox(baton, empty_db, cleanup):
    cleanup.callback(drop_slots, empty_db)
    outbox = Outbox(baton, empty_db, "debezium")
    empty_db.sql("ALTER TABLE outbox ADD part bigint, ALTER type SET DEFAULT 'Placed'")
    return outbox


def test_fields_and_their_types_are_parked_with_the_event(outbox, make_topic):
    topic = make_topic(name=unique("outbox.event.Order"), raw=True).create()
    row = {"aggregatetype": topic.topic.removeprefix("outbox.event."), "payload": '{"a": 1}'}
    for key, part in [("good", 2), ("beyond", 3), ("negative", -1), ("huge", 2**40)]:
        outbox.insert(**row, aggregateid=key, part=part)
    flags = ["--debezium-value=json", "--debezium-expand", "--debezium-fields"]
    outbox.drain(topic, *flags, "part:partition,part:envelope,type:header", code=3)
    reasons = dict(outbox.db.sql("SELECT key, reason FROM baton.parked"))
    assert "partition" in reasons.pop("beyond")
    assert reasons == dict.fromkeys(
        ["negative", "huge"], "its column part is no partition's number"
    )
    assert [(r.key(), r.partition()) for r in topic.read()] == [(b"good", 2)]

    outbox.drain(topic, *flags, "part:envelope,type:header")
    assert {r.key(): (r.value(), r.headers()[1:]) for r in topic.read()} == {
        key: (b'{"payload":{"a":1},"part":%d}' % part, [("type", b"Placed")])
        for key, part in [(b"good", 2), (b"beyond", 3), (b"negative", -1), (b"huge", 2**40)]
    }


def test_expansion_loses_nothing_and_has_a_limit(outbox, file):
    exact = '{"n":0.1234567890123456789012345,"rows":[[{"a":1}],[{"a":2,"b":3}]]}'
    sparse = json.dumps({"rows": [{f"k{n}": n} for n in range(3000)]})
    for key, payload in [("exact", exact), ("sparse", sparse)]:
        outbox.insert(aggregatetype="Order", aggregateid=key, payload=payload)
    outbox.drain(file, "--debezium-value=json", "--debezium-expand", code=3)
    (message,) = file.read()
    assert message.payload.decode() == exact.replace('"a":1', '"a":1,"b":null')
    assert (message.topic, message.key, message.headers) == ("outbox.event.Order", "exact", {})
    assert "a hundredfold" in outbox.db.value("SELECT reason FROM baton.parked")


def test_rabbitmq_gets_the_same_headers_and_value(outbox, make_queue):
    queue = make_queue().bind()
    row_id = outbox.insert(aggregatetype="Order", aggregateid="7", payload='{"a": 1}')
    fields = "--debezium-fields=type:header:kind,part:header,absent?:header"
    outbox.drain(queue, "--routing-key", queue.topic, fields, "--debezium-value=json")
    (message,) = queue.read()
    assert message.payload == rb'"{\"a\": 1}"'
    assert set_properties(message)["headers"] == {"id": row_id, "kind": "Placed"}


def test_mistakes_are_refused_at_the_start(baton, outbox, file):
    for flag, code, cause in [
        ("--debezium-fields=type", 2, 'found "type"'),
        ("--debezium-fields=type:header,part:footer", 2, 'found "part:footer"'),
        ("--debezium-fields=type:header:a:b", 2, "COLUMN:PLACEMENT:ALIAS"),
        ("--debezium-fields=type:envelope", 2, "needs value to be json"),
        ("--debezium-expand", 2, "needs value to be json"),
        ("--debezium-fields=absent:header", 1, "no column absent"),
    ]:
        baton.run(outbox.db, file, *outbox.flags, flag).fails(code, cause)
    own = baton.run(outbox.db, file, "--envelope=debezium", "--debezium-fields=type:header")
    own.fails(2, "needs a layout")
