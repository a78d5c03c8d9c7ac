"""Private servers, by way of scripts/services."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .commands import say, script


@dataclass(frozen=True)
class Service:
    url: str
    pid: int
    directory: Path


class Services:
    def __init__(self) -> None:
        self.started: set[str] = set()

    def start(self, name: str) -> Service:
        say(f"starting {name}")
        self.started.add(name)
        return Service(
            url=script("services", "start", name).splitlines()[-1],
            pid=int(script("services", "pid", name)),
            directory=Path(script("services", "dir", name)),
        )


@contextmanager
def temporary_services() -> Iterator[Services]:
    """Servers in a directory of their own, so that stopping them disturbs no others."""
    with tempfile.TemporaryDirectory(prefix="baton-bench-") as directory:
        os.environ["BATON_SERVICES_DIR"] = directory
        services = Services()
        try:
            yield services
        finally:
            if services.started:
                script("services", "stop", *services.started)
