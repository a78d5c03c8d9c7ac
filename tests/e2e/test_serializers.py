"""Bodies, as independent decoders read them."""

import json
import random
import runpy
import subprocess
from decimal import Decimal

import msgpack
import pytest

from support.parking import reasons
from support.services import ROOT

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
