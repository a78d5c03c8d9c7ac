"""Two relays of one pipeline, under a supervisor that notes every exit it did not ask for."""

import json
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

from services import ROOT
from waiting import Stuck, wait_until

BINARY = Path(os.environ.get("BATON") or ROOT / "build/baton").resolve()
PROCESS = {"stop_timeout": "2s", "reactor": os.environ.get("BATON_REACTOR") or "auto"}
PIPELINE = {"lease": "1500ms", "retention": "1s", "timeout": "2s"}
STOP_TIMEOUT_S = 15


def write_config(path, database, broker, settings):
    route = {"from": database.url, "to": {"url": broker.url} | broker.sink_settings}
    # JSON is YAML too.
    path.write_text(json.dumps(PROCESS | {"pipelines": [route | PIPELINE | settings]}))


def initialise(config):
    done = subprocess.run([BINARY, "init", "--index", "-c", config], capture_output=True, text=True)
    if done.returncode:
        raise Stuck(f"baton init failed:\n{done.stderr}")


class Relay:
    def __init__(self, arguments, log_path, surprises):
        self.arguments = arguments
        self.log_path = log_path
        self.surprises = surprises
        self.lock = threading.Lock()
        self.start()

    def start(self):
        with self.log_path.open("ab") as log:
            self.log_start = log.tell()
            self.process = subprocess.Popen(
                [BINARY, *self.arguments], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def has_spoken(self):
        return self.log_path.stat().st_size > self.log_start

    def note_exit(self, when):
        last_words = self.log_path.read_text(errors="replace").splitlines()[-1:]
        self.surprises.append(
            f"{self.log_path.stem} ended with {self.process.returncode} {when}: {last_words}"
        )

    def revive(self):
        with self.lock:
            if self.process.poll() is not None:
                self.note_exit("by itself")
                self.start()

    def end(self, number):
        if self.process.poll() is not None:
            self.note_exit("by itself")
            return
        self.process.send_signal(number)
        try:
            self.process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
        if self.process.wait() != (0 if number == signal.SIGTERM else -number):
            self.note_exit(f"after {number.name}")

    def inflict(self, fault):
        with self.lock:
            if fault.action == "pause":
                self.process.send_signal(signal.SIGSTOP)
                time.sleep(fault.seconds)
                self.process.send_signal(signal.SIGCONT)
                return
            self.end(signal.SIGKILL if fault.action == "kill" else signal.SIGTERM)
            # A quick return takes the lease back, and a slow one leaves it to the other relay.
            time.sleep(fault.seconds / 2 if fault.pick % 2 else 0)
            self.start()
        # A process that has only just begun cannot handle SIGTERM yet.
        wait_until(self.has_spoken, "a new relay's first log line")


class Relays:
    def __init__(self, database, config, directory):
        self.database = database
        self.surprises = []
        arguments = ["run", "-c", config]
        self.relays = [Relay(arguments, directory / f"relay-{n}.log", self.surprises) for n in "ab"]

    def supervise(self, ending):
        while not ending.wait(0.5):
            for relay in self.relays:
                relay.revive()

    def close(self):
        for relay in self.relays:
            relay.end(signal.SIGTERM)

    def aim(self, fault):
        owner = self.database.lease_owner() or ""
        active = [relay for relay in self.relays if f":{relay.process.pid} " in owner]
        relay = active[0] if fault.aimed and active else self.relays[fault.pick // 3]
        return relay, relay in active

    def inflict(self, fault, victim):
        relay, active = victim
        relay.inflict(fault)
        return f"relay {fault.action}{' (active)' if active else ''}"
