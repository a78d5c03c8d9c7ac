"""The hardware and software that a run's figures belong to."""

import os
import platform
import subprocess
from pathlib import Path

from .commands import ROOT


def proc_field(file: str, name: str) -> str | None:
    for line in Path("/proc", file).read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return None


def answer(*command: str) -> str | None:
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    except FileNotFoundError:
        return None


def hardware() -> dict[str, object]:
    return {
        "cpu": proc_field("cpuinfo", "model name") or platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory": proc_field("meminfo", "MemTotal"),
    }


def versions() -> dict[str, object]:
    libraries = ("libpq", "rdkafka", "librabbitmq", "liburing", "jemalloc")
    return {
        "baton": answer("git", "-C", str(ROOT), "describe", "--always", "--dirty"),
        "system": platform.freedesktop_os_release().get("PRETTY_NAME"),
        "kernel": platform.release(),
        **{name: answer("pkg-config", "--modversion", name) for name in libraries},
    }
