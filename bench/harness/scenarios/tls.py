"""baton as in a typical container: TLS to the database and to Kafka, and no io_uring."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

from ..commands import BenchError
from ..relays.baton import Baton
from ..results import Figures
from ..rig import Rig
from ..workload import Backlog
from .kafka_backlog import drain


@contextmanager
def database_tls(rig: Rig, certificates: Path) -> Iterator[str]:
    """Yields a URL that insists on TLS. Other scenarios must find it off again."""
    data = Path(rig.postgres.execute("SHOW data_directory")[0])
    for source, target in (("server.pem", "server.crt"), ("server.key", "server.key")):
        shutil.copyfile(certificates / source, data / target)
        shutil.chown(data / target, data.owner())
        (data / target).chmod(0o600)
    try:
        rig.postgres.execute("ALTER SYSTEM SET ssl = on")
        rig.postgres.execute("SELECT pg_reload_conf()")
        yield f"{rig.postgres.url}?sslmode=verify-ca&sslrootcert={certificates / 'ca.pem'}"
    finally:
        rig.postgres.execute("ALTER SYSTEM RESET ssl")
        rig.postgres.execute("SELECT pg_reload_conf()")


def measure(rig: Rig, relay_name: str) -> Figures:
    if relay_name != "baton":
        raise BenchError("only baton is measured with TLS")
    kafka = rig.secure_kafka
    settings = dict(kafka.producer_settings)
    url = f"kafka://{settings.pop('bootstrap.servers')}?{urlencode(settings)}"
    with database_tls(rig, kafka.directory) as source:
        relay = Baton(rig, source, ("--reactor", "epoll"))
        return drain(rig, relay, kafka, url, Backlog(rig.options.events, 100))
