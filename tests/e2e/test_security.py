"""TLS, client certificates and logins on every connection, and data that looks like code."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlencode

import pytest

from support.audit import assert_exactly_once
from support.baton import BINARY
from support.database import Database, administer, configure
from support.kafka import Topic
from support.marks import on_brokers_and_file
from support.names import unique
from support.rabbitmq import Queue
from support.secure_kafka import running_secure_kafka
from support.services import ROOT, running
from support.waiting import wait_until

MIB = 1 << 20


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    subprocess.run([ROOT / "scripts/certificates", directory], check=True, capture_output=True)
    return directory


@pytest.fixture(scope="module")
def tls_postgres(secrets, certificates):
    """Over TLS, it takes a client certificate and nothing else."""
    with running("postgres") as server:
        secrets.add(server.password)
        data = server.directory / "data"
        for name in ("ca.pem", "server.pem", "server.key"):
            shutil.chown(shutil.copy(certificates / name, data), data.stat().st_uid)
        (data / "pg_hba.conf").write_text(
            "hostssl all all 127.0.0.1/32 cert\nhostnossl all all 127.0.0.1/32 scram-sha-256\n"
        )
        configure(server, fsync="off", ssl="on", ssl_ca_file="ca.pem", ssl_cert_file="server.pem")
        with closing(Database(server, "baton")) as db:
            wait_until(lambda: db.value("SHOW ssl") == "on", "TLS to be on")
        yield server


@pytest.fixture
def tls_db(baton, tls_postgres, cleanup):
    name = unique("test")
    administer(tls_postgres, f"CREATE DATABASE {name}")
    db = cleanup.enter_context(closing(Database(tls_postgres, name)))
    baton.init(db)
    return db


def postgres_url(db, certificates, host="localhost", authority="ca", client="client"):
    parameters = {
        "hostaddr": "127.0.0.1",
        "sslmode": "verify-full",
        "sslrootcert": certificates / f"{authority}.pem",
        # libpq does without a certificate whose file is missing.
        "sslcert": certificates / f"{client}.pem",
        "sslkey": certificates / f"{client}.key",
    }
    return f"postgres://baton@{host}:{db.port}/{db.name}?{urlencode(parameters)}"


def test_postgres_takes_a_client_certificate(baton, tls_db, certificates, file):
    events = tls_db.fill(file.topic, 100)
    baton.run(postgres_url(tls_db, certificates), file)
    assert_exactly_once(file.wait_for(events), events)
    assert set(tls_db.relay_sessions("client_dn")) - {(None,)} == {("/CN=baton",)}


@pytest.mark.parametrize(
    "mistake, cause",
    [
        ({"authority": "stranger"}, "certificate verify failed"),
        ({"host": "127.0.0.1"}, "does not match host name"),
        ({"client": "missing"}, "requires a valid client certificate"),
        ({"client": "stranger"}, "unknown ca"),
        ({"client": "nobody"}, "certificate authentication failed"),
    ],
    ids=["untrusted server", "other host", "no client", "untrusted client", "other user"],
)
def test_postgres_with_wrong_certificates_fails(baton, tls_db, certificates, file, mistake, cause):
    tls_db.insert(file.topic)
    baton.run(postgres_url(tls_db, certificates, **mistake), file).fails(1, cause)
    assert file.read() == []


@pytest.fixture(scope="module")
def secure_kafka(secrets):
    with running_secure_kafka(secrets) as server:
        yield server


@pytest.fixture
def secure_topic(secure_kafka, cleanup):
    return cleanup.enter_context(closing(Topic(secure_kafka))).create()


@pytest.fixture(scope="module")
def librdkafka_version():
    """Of the library that baton loads, which need not be the one that this process has."""
    libraries = subprocess.check_output(["ldd", BINARY], text=True)
    path = re.search(r"librdkafka\S* => (\S+)", libraries)[1]
    program = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).rd_kafka_version())"
    number = int(subprocess.check_output([sys.executable, "-c", program, path]))
    return tuple(number.to_bytes(4, "big")[:3])


@pytest.mark.parametrize("mechanism", [None, "PLAIN"], ids=["certificate", "PLAIN"])
def test_kafka_takes_a_login_over_tls(baton, db, secure_kafka, secure_topic, mechanism):
    events = db.fill(secure_topic.topic, 1000, size=200)
    baton.drain(db, secure_kafka.url_for(mechanism))
    assert_exactly_once(secure_topic.read(), events)


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_kafka_takes_scram_or_the_error_names_the_librdkafka_that_can(
    baton, db, secure_kafka, secure_topic, librdkafka_version, mechanism
):
    events = db.fill(secure_topic.topic, 100)
    relay = baton.run(db, secure_kafka.url_for(mechanism), "--drain")
    if librdkafka_version < (2, 6, 1):
        relay.fails(1, "librdkafka 2.6.1")
    else:
        relay.ends()
        assert_exactly_once(secure_topic.read(), events)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_kafka_with_a_wrong_password_fails(baton, db, secure_kafka, secrets, mechanism):
    secrets.add(password := unique("password"))
    url = secure_kafka.url_for(mechanism, changes={"sasl.password": password})
    baton.run(db, url).fails(1, "Authentication failed")


@pytest.mark.parametrize(
    "mistake",
    [{"changes": {"ssl.ca.location": None}}, {"host": "127.0.0.1"}],
    ids=["untrusted server", "other host"],
)
def test_kafka_is_verified_by_default(baton, db, secure_kafka, mistake):
    baton.run(db, secure_kafka.url_for(**mistake)).fails(1, "certificate verify failed")


@pytest.mark.parametrize("client", ["missing", "stranger"])
def test_kafka_with_a_wrong_client_certificate_fails(baton, db, secure_kafka, client):
    changes = secure_kafka.certificate(client)
    if client == "missing":
        changes = dict.fromkeys(changes)
    baton.run(db, secure_kafka.url_for(None, changes=changes)).fails(1, "certificate")


def amqps(rabbitmq, client=None, password=None):
    """Returns a URL and flags. Without a password, the certificate is the login."""
    directory = rabbitmq.directory
    login = f"baton:{password}@" if password else ""
    arguments = [f"amqps://{login}localhost:{int((directory / 'tls_port').read_text())}"]
    arguments += ["--ca-file", directory / "ca.pem", "--auth", "plain" if password else "external"]
    if client:
        arguments += ["--cert-file", directory / f"{client}.pem"]
        arguments += ["--key-file", directory / f"{client}.key"]
    return arguments


@pytest.mark.parametrize("auth", ["plain", "external"])
def test_rabbitmq_takes_a_client_certificate(baton, db, rabbitmq, queue, auth):
    events = db.fill(queue.topic, 100)
    baton.drain(db, *amqps(rabbitmq, "client", rabbitmq.password if auth == "plain" else None))
    assert_exactly_once(queue.read(), events)


def test_rabbitmq_with_an_untrusted_client_certificate_fails(baton, db, rabbitmq, queue):
    db.insert(queue.topic)
    baton.run(db, *amqps(rabbitmq, "stranger", rabbitmq.password)).fails(1, "certificate")
    assert queue.read() == []


def test_rabbitmq_with_the_certificate_of_an_unknown_user_fails(baton, db, rabbitmq, queue):
    db.insert(queue.topic)
    baton.run(db, *amqps(rabbitmq, "nobody")).fails(1, "ACCESS_REFUSED", "EXTERNAL")
    assert queue.read() == []


def test_rabbitmq_with_a_key_that_does_not_fit_its_certificate_fails(baton, db, rabbitmq):
    *arguments, _key = amqps(rabbitmq, "client")
    baton.run(db, *arguments, rabbitmq.directory / "nobody.key").fails(1, "nobody.key")


LOOKS_LIKE_CODE = [
    "'); DROP TABLE baton.outbox; --",
    "\\'; DELETE FROM baton.positions; /* $$ $1 :'outbox' :\"outbox\"",
    'two\r\nlines\n\\.\n"}\n{"id": "forged"}',
    "%s%n%x {key} {{ ${HOME} ${file:secret} *.#",
]


@on_brokers_and_file
def test_fields_that_look_like_code_stay_data(baton, db, sink):
    # Kafka allows no such topic.
    topics = [sink.topic if isinstance(sink, Topic) else text for text in LOOKS_LIKE_CODE]
    expected = {}
    for topic, text in zip(topics, LOOKS_LIKE_CODE):
        if isinstance(sink, Queue):
            sink.bind(routing_key=topic)
        event = db.insert(topic, text, type=text, headers=json.dumps({text: text}), payload=text)
        expected[event.id] = (topic, text, text, {text: text}, text.encode())
    baton.drain(db, sink)
    assert {m.id: (m.topic, m.key, m.type, m.headers, m.payload) for m in sink.read()} == expected
    assert len(db.row_ids()) == len(expected)


@on_brokers_and_file
def test_events_of_16_mib_arrive_with_the_default_settings(baton, db, sink):
    if isinstance(sink, Topic):
        sink.alter({"max.message.bytes": str(17 * MIB)})
    events = [event for size in (20, 16 * MIB, 20) for event in db.fill(sink.topic, 1, size=size)]
    baton.drain(db, sink)
    assert_exactly_once(sink.read(), events)
