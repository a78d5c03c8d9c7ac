"""CPU time and memory of other processes."""

import os
import time
from collections.abc import Callable
from pathlib import Path

CpuClock = Callable[[], float]

TICK_S = 1 / os.sysconf("SC_CLK_TCK")
CPUCLOCK_SCHED = 2


def process_cpu_s(pid: int) -> float:
    """Covers all threads, ended ones too, in nanoseconds where /proc has only ticks."""
    # This is the id that clock_getcpuclockid(3) returns; Python has no binding for it.
    return time.clock_gettime(~pid << 3 | CPUCLOCK_SCHED)


def reaped_cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) * TICK_S


def children(pid: int) -> set[int]:
    found = set()
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(path.read_text().rpartition(")")[2].split()[1]) == pid:
                found.add(int(path.parent.name))
        except OSError:
            continue
    return found


def family_cpu_s(pid: int, excluded: int) -> float:
    """Covers a process and its children, living or reaped, except for one living child."""
    while True:
        reaped = reaped_cpu_s(pid)
        try:
            living = sum(map(process_cpu_s, children(pid) - {excluded}))
        except OSError:
            continue
        # A child that was reaped meanwhile would be counted twice, or not at all.
        if reaped_cpu_s(pid) == reaped:
            return process_cpu_s(pid) + reaped + living


def machine_cpu_s() -> float:
    """Covers all cores, and the time that a hypervisor took from them."""
    ticks = Path("/proc/stat").read_text().split()[1:9]
    user, nice, system, _idle, _iowait, irq, softirq, steal = map(int, ticks)
    return (user + nice + system + irq + softirq + steal) * TICK_S


def peak_memory_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


class CpuMeter:
    """The CPU time that some named parties have used since the meter was made."""

    def __init__(self, **clocks: CpuClock) -> None:
        self._clocks = clocks
        self._machine_start_s = machine_cpu_s()
        self._start_s = {name: clock() for name, clock in clocks.items()}

    def seconds(self) -> dict[str, float]:
        return {name: clock() - self._start_s[name] for name, clock in self._clocks.items()}

    def per_event(self, events: int) -> dict[str, float]:
        """Adds what everything else used, which tells a disturbed run from a quiet one."""
        used_s = self.seconds()
        used_s["other"] = max(0, machine_cpu_s() - self._machine_start_s - sum(used_s.values()))
        return {f"{name}_cpu_us": used * 1e6 / events for name, used in used_s.items()}
