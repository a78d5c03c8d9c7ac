"""A mistake gets one line with its cause, the right exit code, and no password."""

import shlex

import pytest

from support.names import unique

PASSWORD = "hunter2secret"


@pytest.fixture(autouse=True)
def watch_password(secrets):
    secrets.add(PASSWORD)


@pytest.fixture
def fill_in(closed_port):
    address = f"127.0.0.1:{closed_port}"
    words = {
        "RUN": "run --from SOURCE",
        "SOURCE": "postgres://app:SECRET@ADDRESS/shop",
        "KAFKA": "kafka://ADDRESS",
        "AMQP": "amqp://app:SECRET@ADDRESS",
        "PINNED": f"hostaddr=127.0.0.1&port={closed_port}",
        "ADDRESS": address,
        "SECRET": PASSWORD,
    }

    def fill_in(text):
        for word, value in words.items():
            text = text.replace(word, value)
        return text

    return fill_in


def assert_refused(process, *causes):
    process.fails(2, *causes)
    assert (process.output, process.log.count("\n")) == ("", 1)


USAGE_MISTAKES = [
    ("relay", "unknown command relay"),
    ("SOURCE", "unknown command"),
    ("run --to stdout", "--from is missing"),
    ("RUN", "--to is missing"),
    ("init", "--from is missing"),
    ("forget --from SOURCE", "name is missing"),
    ("run SOURCE", "no flag before it"),
    ("RUN --to", "--to needs a value"),
    ("RUN --to stdout --to stdout", "given twice"),
    ("RUN --to stdout --form=SOURCE", "unknown flag --form"),
    ("RUN --to stdout --drain=yes", "takes no value"),
    ("RUN -c baton.yaml", "cannot be combined"),
    ("run -c absent.yaml", "absent.yaml"),
    ("init --from SOURCE --shards 2", "unknown flag --shards"),
    ("run --from mysql://app:SECRET@ADDRESS/shop --to stdout", "unknown kind of source"),
    ("run --from SOURCE?nonsense=1 --to stdout", "not valid"),
    ("run --from postgres://app:SECRET%zz@ADDRESS/shop --to stdout", "not valid"),
    ("run --from postgres://app:a@SECRET@ADDRESS/shop?PINNED --to stdout", "percent-encode"),
    ("run --from postgres://app:a/SECRET@ADDRESS/shop?PINNED --to stdout", "percent-encode"),
    ("RUN --to nats://app:SECRET@ADDRESS", "unknown kind of sink"),
    ("RUN --to KAFKAx", "port"),
    ("RUN --to AMQPx", "port"),
    ("RUN --to kafka://app:SECRET@ADDRESS", "takes no user"),
    ("RUN --to KAFKA/no:topic", "no Kafka topic name"),
    ("RUN --to KAFKA?no.such.property=SECRET", "no.such.property"),
    ("RUN --to KAFKA?sasl.password=SECRET&linger.ms=soon", "linger.ms"),
    ("RUN --to AMQP?queue=orders", "unknown parameter queue"),
    ("RUN --to AMQP --ca-file ca.pem", "amqps"),
    ("RUN --to AMQP --exchange " + "x" * 256, "255"),
    ("RUN --to AMQP --exchange-type round", "--exchange-type"),
    ("RUN --to AMQP --declare maybe", "true or false"),
    ("RUN --to KAFKA --exchange orders", "--exchange"),
    ("RUN --to file:", "name the file"),
    ("RUN --to stdout --shards 0", "--shards"),
    ("RUN --to stdout --threads -1", "--threads"),
    ("RUN --to stdout --retention 5", "--retention"),
    ("RUN --to stdout --retention 99999999999999999999d", "--retention"),
    ("RUN --to stdout --buffer 1KiB", "--buffer"),
    ("RUN --to stdout --start yesterday", "oldest"),
    ("RUN --to stdout --mode guess", "window"),
    ("RUN --to stdout --layout guess", "baton"),
    ("RUN --to stdout --reactor select", "epoll"),
    ("RUN --to stdout --name ''", "--name"),
    ("RUN --to stdout --name " + "n" * 129, "128"),
    ("RUN --to stdout --name ${UNSET_VARIABLE}", "UNSET_VARIABLE"),
    ("RUN --to stdout --password ${file:absent}", "absent"),
    ("RUN --to stdout --key {nonsense}", "unknown field"),
    ("RUN --to stdout --key {key|upper}", "unknown filter"),
    ("RUN --to stdout --key {key|before}", "parentheses"),
    ("RUN --to stdout --key {key", "no closing"),
    ("RUN --to stdout --key key}", "no opening"),
    ("init --print --table a.b.c", "--table"),
    ("init --print --table 'a; DROP TABLE b'", "--table"),
    ("init --print --table '\"$baton_outbox$\"'", "cannot contain $"),
    ("init --print --table " + "t" * 49, "48"),
]


@pytest.mark.parametrize("line, cause", USAGE_MISTAKES, ids=[m[0][:70] for m in USAGE_MISTAKES])
def test_bad_usage_is_refused(baton, fill_in, line, cause):
    assert_refused(baton(*shlex.split(fill_in(line))), cause)


@pytest.mark.parametrize(
    "property",
    [
        "acks=1",
        "request.required.acks=0",
        "topic.acks=1",
        "enable.idempotence=false",
        "enable.gapless.guarantee=0",
        "message.timeout.ms=5000",
        "delivery.timeout.ms=5000",
        "retries=3",
        "message.send.max.retries=3",
        "queuing.strategy=lifo",
        "delivery.report.only.error=true",
        "enabled_events=0",
        "log.queue=false",
        "transactional.id=relay",
        "partitioner=random",
        "max.in.flight=6",
        "max.in.flight.requests.per.connection=6",
    ],
)
def test_kafka_property_that_breaks_a_promise_is_refused(baton, fill_in, property):
    relay = baton.run(fill_in("SOURCE"), fill_in(f"KAFKA?{property}"))
    assert_refused(relay, f"{property} is refused, because")


START = "pipelines:\n  - from: SOURCE\n"
FILE_MISTAKES = {
    "unknown_key": (START + "    to: stdout\n    retension: 1h\n", 4, "retension"),
    "unknown_process_key": ("thread: 1\n" + START + "    to: stdout\n", 1, "thread"),
    "unknown_default": ("defaults:\n  shard: 1\n" + START + "    to: stdout\n", 2, "shard"),
    "bad_value": (START + "    to: stdout\n    buffer: 16 bananas\n", 4, "buffer"),
    "repeated_key": (START + "    to: stdout\n    to: stdout\n", 4, "twice"),
    "bad_syntax": (START + "    to: stdout\n   password: SECRET\n", 4, ""),
    "no_sink": (START, 2, "sink is missing"),
    "no_source": ("pipelines:\n  - to: stdout\n", 2, "source is missing"),
    "no_pipelines": ("pipelines: []\n", 1, "pipelines"),
    "unquoted_template": (START + "    to:\n      - url: stdout\n        key: {key}\n", 5, "quote"),
    "unreachable_sink": (START + "    to:\n      - stdout\n      - KAFKA\n", 5, "no event would"),
    "same_name": (START + "    to: stdout\n  - {from: 'SOURCE', to: stdout}\n", 4, "named default"),
    "same_file": (
        START + "    to: file:a\n  - {name: b, from: 'SOURCE', to: 'file:a'}\n",
        4,
        "give each its own",
    ),
    "refused_property": (
        START + "    to:\n      - url: KAFKA\n        properties:\n          acks: 1\n",
        6,
        "acks=1 is refused",
    ),
}


@pytest.mark.parametrize("text, line, cause", FILE_MISTAKES.values(), ids=FILE_MISTAKES)
def test_mistake_in_a_file_is_refused_with_its_line(baton, fill_in, text, line, cause):
    path = baton.write_file(fill_in(text))
    assert_refused(baton("run", "-c", path), f"{path}:{line}:", cause)


def test_files_beyond_the_limits_are_refused(baton, fill_in):
    assert_refused(baton.run_file("#" * (4 << 20) + "\n"), "4 MiB")
    defaults = {"from": fill_in("SOURCE"), "to": "stdout"}
    pipelines = [{"name": str(n)} for n in range(1001)]
    assert_refused(baton.run_file({"defaults": defaults, "pipelines": pipelines}), "1000")
    sinks = [{"url": "stdout", "topics": [str(n)]} for n in range(101)]
    assert_refused(baton.run_file({"defaults": defaults, "pipelines": [{"to": sinks}]}), "100 ")


COMMANDS = pytest.mark.parametrize("command", ["init", "forget default", "run --to stdout"])


@COMMANDS
def test_wrong_database_password_fails(baton, db, command):
    process = baton(*command.split(), "--from", db.url_with(password=PASSWORD))
    process.fails(1, "password authentication failed", "check the user, password")


@COMMANDS
def test_missing_database_password_fails(baton, db, command):
    baton(*command.split(), "--from", db.url_with(password="")).fails(1, "no password")


@COMMANDS
def test_missing_database_fails(baton, db, command):
    baton(*command.split(), "--from", db.url_with(name="typo")).fails(1, '"typo" does not exist')


@pytest.mark.parametrize("command", ["init", "forget default", "run --drain --to stdout"])
def test_unreachable_database_fails_a_command_that_must_end(baton, fill_in, command):
    process = baton(*command.split(), "--from", fill_in("SOURCE"))
    process.fails(1, "Connection refused", "check the address")


def test_missing_table_fails(baton, db):
    baton.run(db, "stdout", "--table", "typo").fails(1, "public.typo does not exist", "baton init")


def test_role_without_privileges_fails(baton, db, make_role):
    baton.run(db.url_with(*make_role()), "stdout").fails(1, "permission denied", "grant")


def test_wrong_broker_password_fails(baton, db, rabbitmq):
    relay = baton.run(db, rabbitmq.url.replace(rabbitmq.password, PASSWORD), "--shards", 3)
    relay.fails(1, "ACCESS_REFUSED", "check the user, password")


def test_missing_vhost_fails(baton, db, rabbitmq):
    vhost = unique("vhost")
    baton.run(db, f"{rabbitmq.url}/{vhost}").fails(1, vhost, "virtual host")


def test_file_in_a_missing_directory_fails(baton, db):
    baton.run(db, "file:absent/events").fails(1, "absent/events", "No such file")


@pytest.mark.parametrize("command", ["init", "run", "forget"])
def test_help_goes_to_stdout(baton, command):
    assert f"\n  {command} " in baton("--help").ends().output
    process = baton(command, "--help").ends()
    assert "--from" in process.output
    flags = [line for line in process.output.splitlines() if line.startswith("  --")]
    assert all(len(line.split()) == 2 or line[28] == " " != line[29] for line in flags)
    assert process.log == ""
