"""Runs the binary under test."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

from support.file import Stdout
from support.services import ROOT
from support.waiting import TIMEOUT_S, wait_until

BINARY = Path(os.environ.get("BATON") or ROOT / "build/baton").resolve()
REACTOR = os.environ.get("BATON_REACTOR")
SANITIZER_REPORT = re.compile(r"^.*(?:(?:ERROR|WARNING): \w+Sanitizer|runtime error:).*", re.M)


def url_of(target):
    return getattr(target, "url", target)


class Process:
    def __init__(self, arguments, stem, stdout=None, stderr=None, **options):
        self.arguments = [str(argument) for argument in arguments]
        self.output_path = stem.with_suffix(".out")
        self.log_path = stem.with_suffix(".log")
        self.killed = False
        with self.output_path.open("ab") as output, self.log_path.open("ab") as log:
            self.popen = subprocess.Popen(
                [BINARY, *self.arguments],
                stdin=options.pop("stdin", subprocess.DEVNULL),
                stdout=stdout or output,
                stderr=stderr or log,
                **options,
            )

    @property
    def output(self):
        return self.output_path.read_text()

    @property
    def objects(self):
        """The output of --json."""
        return [json.loads(line) for line in self.output.split("\n")[:-1]]

    @property
    def log(self):
        return self.log_path.read_bytes().decode(errors="replace")

    @property
    def running(self):
        return self.popen.poll() is None

    def lines(self, level):
        """The log's messages of one level."""
        return re.findall(rf"^\S+Z {level} (.*)$", self.log, re.M)

    def wait_for_log(self, text, count=1):
        def logged():
            running = self.running
            found = self.log.count(text) >= count
            assert found or running, f"baton ended without logging {text!r}"
            return found

        wait_until(logged, f"{text!r} in the log")
        return self

    def wait_until_relaying(self):
        return self.wait_for_log("relaying from")

    def ends(self, code=0):
        exit_code = self.popen.wait(TIMEOUT_S)
        assert exit_code == code, self.log
        return self

    def fails(self, code, *causes):
        """Waits for the exit, and for exactly one error that names all the causes."""
        errors = self.ends(code).lines("error")
        assert len(errors) == 1, self.log
        for cause in causes:
            assert cause in errors[0]
        return self

    def send(self, number):
        self.popen.send_signal(number)
        return self

    def stop(self, code=0):
        assert self.running, self.log
        return self.send(signal.SIGTERM).ends(code)

    def kill(self):
        assert self.running, self.log
        self.killed = True
        self.send(signal.SIGKILL).ends(-signal.SIGKILL)

    def finish(self):
        """Ends the process if need be, and returns what was wrong with it, if anything."""
        try:
            self.send(signal.SIGCONT).send(signal.SIGTERM).popen.wait(TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.kill()
            return "it ignored SIGTERM"
        if report := SANITIZER_REPORT.search(self.log):
            return report[0]
        if self.popen.returncode < 0 and not self.killed:
            return f"it died of {signal.Signals(-self.popen.returncode).name}"
        return None


class Baton:
    """Starts processes, and checks at the end of a test that none crashed or told a secret."""

    def __init__(self, directory, closed_port, secrets):
        self.directory = directory
        self.secrets = secrets
        self.processes = []
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("PG")}
        # Even a URL that loses its address must not lead to a server that isn't the test's.
        self.environment |= {"PGHOST": "127.0.0.1", "PGPORT": str(closed_port)}

    def __call__(self, *arguments, **options):
        stem = self.directory / f"baton-{len(self.processes)}"
        process = Process(arguments, stem, env=self.environment, cwd=self.directory, **options)
        self.processes.append(process)
        return process

    def init(self, source, *flags):
        return self("init", "--from", url_of(source), *flags).ends()

    def run(self, source, sink, *flags, **options):
        if REACTOR and "--reactor" not in flags:
            flags += ("--reactor", REACTOR)
        arguments = ["run", "--from", url_of(source), "--to", url_of(sink), *flags]
        if isinstance(sink, Stdout):
            with sink.path.open("ab") as output:
                return self(*arguments, stdout=output, **options)
        return self(*arguments, **options)

    def drain(self, source, sink, *flags, code=0):
        return self.run(source, sink, "--drain", *flags).ends(code)

    def parked(self, source, *arguments):
        return self("parked", *arguments, "--from", url_of(source))

    def replay(self, source, sink, *flags):
        return self("replay", "--from", url_of(source), "--to", url_of(sink), *flags)

    def write_file(self, config):
        """Takes YAML text, or a dict, in which databases and sinks stand for their URLs."""
        if isinstance(config, dict):
            lines = (f"{k}: {json.dumps(v, default=lambda t: t.url)}\n" for k, v in config.items())
            config = "".join(lines)
        if REACTOR and "reactor:" not in config.lower():
            config += f"reactor: {REACTOR}\n"
        path = self.directory / f"baton-{len(self.processes)}.yaml"
        path.write_bytes(config.encode())
        return path

    def run_file(self, config, *flags):
        return self("run", "-c", self.write_file(config), *flags)

    def finish(self):
        problems = []
        for process in self.processes:
            problems.append(process.finish())
            print(f"$ baton {' '.join(process.arguments)}\n{process.log[:8000]}")
            shown = process.log.encode() + process.output_path.read_bytes()
            problems += [f"it printed {s}" for s in self.secrets if s.encode() in shown]
        assert not any(problems), problems
