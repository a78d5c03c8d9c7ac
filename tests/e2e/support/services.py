"""Private servers, through scripts/services."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

ROOT = Path(__file__).resolve().parents[3]


class Service:
    def __init__(self, name, state):
        self.name = name
        self.state = state

    def command(self, verb, *arguments, input=None):
        done = subprocess.run(
            [ROOT / "scripts/services", verb, self.name, *arguments],
            env=os.environ
            | {"BATON_SERVICES_DIR": self.state, "BATON_POSTGRES_SHARED_BUFFERS": "128MB"},
            input=input,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"services {verb} {self.name} failed:\n{done.stderr}"
        return done.stdout.strip()

    def start(self):
        self.url = self.command("start").splitlines()[-1]
        self.directory = Path(self.command("dir"))
        parts = urlsplit(self.url)
        self.port, self.password = parts.port, parts.password


@contextmanager
def running(name):
    # Directly under /tmp, where the user postgres can reach it.
    service = Service(name, tempfile.mkdtemp(prefix="baton-e2e-", dir="/tmp"))
    try:
        service.start()
        yield service
    finally:
        service.command("stop")
        shutil.rmtree(service.state)
