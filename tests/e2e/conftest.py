"""Fixtures. Each server starts when a test first needs it.

$BATON is the binary (default build/baton). $BATON_REACTOR, if set, applies to every `baton run`.
"""

import shutil
import socket
import subprocess
from contextlib import ExitStack, closing

import pytest

from support.baton import BINARY, Baton
from support.database import Database, administer, configure, try_to_connect
from support.file import File, Stdout
from support.kafka import Topic
from support.names import unique
from support.parking import small_topic, unbound_queue
from support.proxy import Proxy
from support.rabbitmq import Queue
from support.secure_kafka import running_secure_kafka
from support.services import running
from support.waiting import wait_until
from support.wal import Wal, drop_slots
from support.tables import Jobs


@pytest.fixture(scope="session")
def secrets():
    """Passwords that no process may print."""
    return set()


@pytest.fixture(scope="session")
def postgres(secrets):
    with running("postgres") as server:
        secrets.add(server.password)
        # A killed server loses nothing without fsync, and dropping a database gets much cheaper.
        configure(server, fsync="off", track_functions="pl")
        yield server


@pytest.fixture(scope="session")
def kafka():
    with running("kafka") as server:
        yield server


@pytest.fixture(scope="session")
def secure_kafka(secrets):
    with running_secure_kafka(secrets) as server:
        yield server


@pytest.fixture(scope="session")
def rabbitmq(secrets):
    with running("rabbitmq") as server:
        secrets.add(server.password)
        yield server


@pytest.fixture(scope="session")
def template_database(postgres):
    """The name of a database on which `baton init` has run."""
    administer(postgres, "CREATE DATABASE initialised")
    with closing(Database(postgres, "initialised")) as database:
        subprocess.run([BINARY, "init", "--from", database.url], check=True)
    return "initialised"


@pytest.fixture
def cleanup():
    """Runs after the relays have ended."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def closed_port():
    """A port that refuses connections, and that nothing else can take."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def baton(tmp_path, closed_port, secrets, cleanup):
    baton = Baton(tmp_path, closed_port, secrets)
    yield baton
    baton.finish()


@pytest.fixture
def make_database(postgres, cleanup):
    def make(options=""):
        name = unique("test")
        administer(postgres, f"CREATE DATABASE {name} {options}")
        cleanup.callback(administer, postgres, f"DROP DATABASE {name} WITH (FORCE)")
        return cleanup.enter_context(closing(Database(postgres, name)))

    return make


@pytest.fixture
def empty_db(make_database):
    return make_database()


@pytest.fixture
def db(make_database, template_database):
    """A fresh database with an outbox."""
    return make_database(f"TEMPLATE {template_database}")


@pytest.fixture
def jobs(request, baton, db):
    """In mode mark, unless the test is marked with in_both_modes."""
    return Jobs(baton, db, getattr(request, "param", "mark"))


@pytest.fixture
def tls(postgres):
    """Turns TLS on, and gives the URL parameters that insist on it."""
    data = postgres.directory / "data"
    subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1 "
        "-keyout server.key -out server.crt".split(),
        cwd=data,
        check=True,
        capture_output=True,
    )
    for name in ("server.key", "server.crt"):
        shutil.chown(data / name, data.stat().st_uid)
    parameters = f"?sslmode=verify-full&sslrootcert={data}/server.crt"
    configure(postgres, ssl="on")
    wait_until(lambda: try_to_connect(postgres.url + parameters), "TLS to be on")
    yield parameters
    configure(postgres, ssl="off")
    wait_until(lambda: not try_to_connect(postgres.url + parameters), "TLS to be off")


@pytest.fixture
def wal(baton, db, cleanup):
    """It needs its init(). The database's slots are dropped afterwards."""
    cleanup.callback(drop_slots, db)
    return Wal(baton, db)


@pytest.fixture
def make_role(postgres, secrets):
    """Returns the name and password of a new role with no privileges."""

    def make():
        name, password = unique("role"), unique("password")
        secrets.add(password)
        administer(postgres, f"CREATE ROLE {name} LOGIN PASSWORD '{password}'")
        return name, password

    return make


@pytest.fixture
def make_topic(kafka, cleanup):
    return lambda **options: cleanup.enter_context(closing(Topic(kafka, **options)))


@pytest.fixture
def make_queue(rabbitmq, cleanup):
    return lambda **options: cleanup.enter_context(closing(Queue(rabbitmq, **options)))


@pytest.fixture
def make_file(tmp_path):
    return lambda: File(tmp_path / unique("events"))


@pytest.fixture
def topic(make_topic):
    return make_topic().create()


@pytest.fixture
def queue(make_queue):
    return make_queue().bind()


@pytest.fixture
def quorum_queue(make_queue):
    return make_queue(arguments={"x-queue-type": "quorum"}).bind()


@pytest.fixture
def file(make_file):
    return make_file()


@pytest.fixture
def stdout(tmp_path):
    return Stdout(tmp_path / "stdout")


@pytest.fixture
def sink(request):
    """One of the fixtures above; see support/marks.py."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def obstacle(request):
    """On RabbitMQ, unless the test is marked with on_obstacles."""
    if getattr(request, "param", None) == "kafka":
        return small_topic(request.getfixturevalue("make_topic"))
    return unbound_queue(request.getfixturevalue("make_queue"))


@pytest.fixture
def sink_proxy(sink, cleanup):
    return cleanup.enter_context(closing(sink.proxy()))


@pytest.fixture
def db_proxy(db, cleanup):
    proxy = cleanup.enter_context(closing(Proxy(db.port)))
    proxy.url = db.url_with(port=proxy.port)
    return proxy
