"""Private servers, through scripts/services, and the faults that any of them can suffer."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from waiting import Stuck

ROOT = Path(__file__).resolve().parents[2]


def send(pid, number):
    with suppress(ProcessLookupError):
        os.kill(pid, number)


def freeze(pid):
    """Returns the pids. The parent stops first, so that it can neither fork nor reap a child."""
    send(pid, signal.SIGSTOP)
    listing = subprocess.run(["pgrep", "--parent", str(pid)], capture_output=True, text=True)
    children = [int(child) for child in listing.stdout.split()]
    for child in children:
        send(child, signal.SIGSTOP)
    return [pid, *children]


class Services:
    def __init__(self, directory):
        self.environment = {
            "BATON_POSTGRES_SHARED_BUFFERS": "32MB",
            **os.environ,
            "BATON_SERVICES_DIR": str(directory),
        }

    def __call__(self, *arguments):
        """Returns the lines of output."""
        done = subprocess.run(
            [ROOT / "scripts/services", *arguments],
            env=self.environment,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise Stuck(f"services {' '.join(arguments)} failed:\n{done.stderr}")
        return done.stdout.splitlines()

    def pid(self, name):
        return int(self("pid", name)[0])

    def port(self, name):
        return int((Path(self("dir", name)[0]) / "port").read_text())

    def runs(self, name):
        with suppress(Stuck):
            return bool(self.pid(name))
        return False

    def pause(self, name, seconds):
        pids = freeze(self.pid(name))
        time.sleep(seconds)
        for pid in reversed(pids):
            send(pid, signal.SIGCONT)

    def inflict(self, fault, name):
        if fault.action == "pause":
            self.pause(name, fault.seconds)
        elif fault.action == "kill":
            self("kill", name)
            self("start", name)
        else:
            self("restart", name)
