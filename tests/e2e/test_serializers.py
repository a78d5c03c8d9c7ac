"""Bodies, as independent decoders read them and as RayTree's own serializers write them."""

import gzip
import json
import random
import runpy
import subprocess
from decimal import Decimal

import brotli
import msgpack
import pytest

from support.layouts import Outbox
from support.parking import reasons
from support.services import ROOT

VECTORS = json.loads((ROOT / "tests/data/raytree-vectors.json").read_text())

ORDINARY = '{"id": 42, "price": 19.90, "whole": 2.0, "tags": ["é", "\\ud83d\\ude00"], "note": null}'
PRECISE = """[9223372036854775807, -9223372036854775808, 18446744073709551615, 18446744073709551616,
    0.30000000000000004, 0.10000000000000001, 1e400, -1.5E-400, 5e-324, 3.14159265358979323846]"""


def random_text(generator):
    alphabet = generator.choice(["ab", '"\\/\n\x00\x7f', "aéя日😀"])
    return "".join(generator.choices(alphabet, k=generator.choice([0, 1, 7, 31, 32, 130, 300])))


def random_json(generator, depth=0):
    count = generator.choice([0, 1, 2, 3, 16])
    match generator.randrange(8 if depth < 3 else 6):
        case 0:
            return generator.choice(["null", "true", "false"])
        case 1:
            return str(generator.choice([1, -1]) * generator.getrandbits(generator.randint(1, 70)))
        case 2:
            return repr(generator.uniform(-1, 1) * 10.0 ** generator.randint(-30, 30))
        case 3:
            return f"{generator.getrandbits(20)}.{generator.getrandbits(generator.randint(1, 70))}"
        case 4 | 5:
            return json.dumps(random_text(generator), ensure_ascii=generator.random() < 0.5)
        case 6:
            return f"[{', '.join(random_json(generator, depth + 1) for _ in range(count))}]"
    members = (
        f"{json.dumps(random_text(generator))}:{random_json(generator, depth + 1)}"
        for _ in range(count)
    )
    return f"{{{','.join(members)}}}"


def exactly(value):
    """A double stands for its shortest digits. Booleans must not pass for numbers."""
    match value:
        case dict():
            return {name: exactly(member) for name, member in value.items()}
        case list():
            return [exactly(element) for element in value]
        case bool():
            return (value,)
    return Decimal(repr(value)) if isinstance(value, float) else value


def read_json(body):
    return json.loads(body, parse_float=Decimal)


def read_msgpack(body):
    return msgpack.unpackb(body, ext_hook=lambda code, text: {1: read_json}[code](text))


@pytest.fixture
def read_protobuf(tmp_path):
    command = ["protoc", f"--proto_path={ROOT / 'proto'}", f"--python_out={tmp_path}"]
    subprocess.run([*command, "baton.proto"], check=True)
    message = runpy.run_path(str(tmp_path / "baton_pb2.py"))["Value"]

    def plain(value):
        match kind := value.WhichOneof("kind"):
            case "null_value":
                return None
            case "object_value":
                return {name: plain(member) for name, member in value.object_value.members.items()}
            case "array_value":
                return [plain(element) for element in value.array_value.elements]
            case "decimal_value":
                return read_json(value.decimal_value)
        return getattr(value, kind)

    return lambda body: plain(message.FromString(body))


@pytest.mark.parametrize("serializer", ["msgpack", "protobuf"])
def test_other_decoders_get_the_same_values(baton, db, queue, serializer, request):
    read = read_msgpack if serializer == "msgpack" else request.getfixturevalue("read_protobuf")
    generator = random.Random(1)
    large = json.dumps(["x" * 70000, list(range(70000))])
    payloads = [ORDINARY, PRECISE, large, *(random_json(generator) for _ in range(300))]
    db.sql(
        "INSERT INTO baton.outbox (topic, key, payload) SELECT %s, 'k', unnest(%s)",
        *(queue.topic, payloads),
    )
    baton.drain(db, queue, "--serializer", serializer)
    values = [read(message.payload) for message in queue.read()]
    assert exactly(values) == exactly([read_json(payload) for payload in payloads])
    assert [type(values[0][name]) for name in ("id", "price", "whole")] == [int, float, float]


@pytest.mark.parametrize("serializer", ["json", "msgpack", "protobuf"])
def test_a_payload_that_is_not_json_is_parked_with_the_cause(baton, db, file, serializer):
    causes = {
        b"": "it is empty",
        b'{"a": [1, 2': "it is cut short at offset 11",
        b'{"a": NaN}': "expected a value at offset 6",
        b'"caf\xe9"': "invalid UTF-8 at offset 4",
        b'"\\udc00"': "a lone surrogate at offset 1",
        b"[" * 100000: "nested more than 256 levels deep",
    }
    bad = [db.insert(file.topic, key=None, payload_bytes=payload) for payload in causes]
    good = db.insert(file.topic, payload=ORDINARY)
    baton.drain(db, file, "--serializer", serializer, code=3)
    for event in bad:
        assert f"not JSON: {causes[event.payload]}" in reasons(db)[event.id]
    (message,) = file.read()
    assert message.id == good.id
    assert (message.payload == good.payload) == (serializer == "json")


def old_type_name(entity):
    assembly = "Version=1.0.0.0, Culture=neutral, PublicKeyToken=null"
    return (
        f"RayTree.Core.Models.EntityChange`1[[Shop.{entity}, Shop, {assembly}]], "
        f"RayTree.Core, {assembly}"
    )


# By the name of the body in the vectors: the serializer, the compressor and the overrides.
RAYTREE_FORMS = {
    "json": ("json", "none", {}),
    "msgpack": ("msgpack", "none", {}),
    "msgpack_old": ("msgpack", "none", {"generation": "old"}),
    "protobuf": ("protobuf", "none", {}),
    "protobuf_ordinal": ("protobuf", "none", {"sort": "ordinal"}),
    "json_gzip": ("json", "gzip", {}),
    "json_brotli": ("json", "brotli", {}),
    "json_lz4_new": ("json", "lz4", {}),
    "json_lz4_old": ("json", "lz4", {"generation": "old"}),
}
# These two have many encodings of the same bytes.
DECOMPRESS = {"json_gzip": gzip.decompress, "json_brotli": brotli.decompress}


def change_output_formats(db):
    """None of these may reach the bodies."""
    for setting in ("timezone = 'Asia/Kolkata'", "datestyle = German", "extra_float_digits = -3"):
        db.sql(f"ALTER DATABASE {db.name} SET {setting}")


def raytree_outbox(baton, db, table, name):
    # The tests' role has the name of baton's schema, which would otherwise come first.
    db.sql("SET search_path = public")
    db.sql(VECTORS["tables"][table].replace(table, name))
    return Outbox(baton, db, "raytree", name)


def test_raytree_rows_become_the_bytes_of_its_own_serializers(baton, db, make_topic):
    change_output_formats(db)
    topic = make_topic(raw=True).create()
    pipelines, expected = [], []
    for form, (serializer, compressor, overrides) in RAYTREE_FORMS.items():
        for table in VECTORS["tables"]:
            cases = [
                case
                for case in VECTORS["cases"]
                # A published row is not sent.
                if case["table"] == table
                and form in case["bodies"]
                and case["row"]["published"] == "f"
            ]
            if not cases:
                continue
            outbox = raytree_outbox(baton, db, table, f"{table}_{form}")
            for case in cases:
                outbox.insert(**case["row"])
                expected.append((form, bytes.fromhex(case["bodies"][form])))
            type_name = old_type_name(table.removesuffix("_outbox").title())
            pipelines.append(
                outbox.pipeline(
                    {"url": f"{topic.url}/{topic.topic}", "key": form},
                    name=outbox.table,
                    serializer=serializer,
                    compressor=compressor,
                    raytree=overrides | {"type_name": type_name},
                )
            )
    baton.run_file({"pipelines": pipelines}, "--drain").ends()

    def comparable(bodies):
        return sorted((form, DECOMPRESS.get(form, bytes)(body)) for form, body in bodies)

    assert len(expected) == 44
    assert comparable((r.key().decode(), r.value()) for r in topic.read()) == comparable(expected)


def test_a_raytree_row_is_parked_by_column_and_outlives_a_change_of_table(baton, db, make_topic):
    topic = make_topic(raw=True).create()
    sink = f"{topic.url}/{topic.topic}"
    outbox = raytree_outbox(baton, db, "product_outbox", "products")
    db.sql("ALTER TABLE products ADD state_score double precision")
    row = VECTORS["cases"][0]["row"]
    outbox.insert(**row, state_score="NaN")
    outbox.drain(sink, code=3)
    assert "column state_score holds NaN" in reasons(db)[row["correlation_id"]]

    db.sql("ALTER TABLE products DROP state_name")
    outbox.drain_to(sink, serializer="msgpack", raytree={"properties": {"state_price": "Cost"}})
    (record,) = topic.read()
    state = msgpack.unpackb(record.value())["State"]
    assert repr(state) == "{'Id': 7, 'Name': 'Widget', 'Cost': '19.99', 'Score': nan}"


def test_raytree_rows_from_the_wal_give_the_same_bytes(baton, db, make_topic):
    topic = make_topic(raw=True).create()
    change_output_formats(db)
    outbox = raytree_outbox(baton, db, "order_outbox", "orders")
    flags = ["--mode", "wal", "--slot", db.name]
    baton.init(db, *outbox.flags, *flags)
    cases = [case for case in VECTORS["cases"] if case["table"] == "order_outbox"]
    for case in cases:
        outbox.insert(**case["row"])
    overrides = {"generation": "old", "type_name": old_type_name("Order")}
    sink = f"{topic.url}/{topic.topic}"
    outbox.drain_to(sink, mode="wal", slot=db.name, serializer="msgpack", raytree=overrides)
    bodies = [record.value().hex() for record in topic.read()]
    assert len(bodies) == len(cases)
    # Only this form depends on which columns may be null.
    assert cases[0]["bodies"]["msgpack_old"] in bodies


def test_a_bad_payload_does_not_park_the_earlier_events_of_its_key(baton, db, topic):
    events = [db.insert(topic.topic, payload=payload) for payload in [*"12345", "{", "7"]]
    baton.drain(db, topic, "--serializer", "json", code=3)
    assert [message.id for message in topic.read()] == [event.id for event in events[:5]]
    assert db.sql("SELECT payload FROM baton.parked ORDER BY id") == [("{",), ("7",)]
