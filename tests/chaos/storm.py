"""Inflicts the faults.

Each target has a lane, and the lanes overlap. A lane moves on only once an event written after its
last fault has arrived, so every fault strikes a pipeline that has been seen to work again.
"""

import sys
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass

from waiting import wait_until

# How far a lane may run ahead of the schedule. Unbounded, the slowest would end up alone.
LEAD_MAX = 12


@dataclass(frozen=True)
class Blow:
    target: str
    kind: str
    began: float
    healed: float
    flowed: float


class Storm:
    def __init__(self, faults, targets, pulse):
        """A target's aim(fault) returns a victim, and its inflict(fault, victim) harms and heals
        that and returns the fault's name."""
        self.faults = faults
        self.targets = targets
        self.pulse = pulse
        self.waiting = {fault.number for fault in faults}
        self.turn = threading.Condition()
        self.ending = False
        self.blows = []

    def run(self):
        with ThreadPoolExecutor(len(self.targets)) as pool:
            lanes = [pool.submit(self.run_lane, name) for name in self.targets]
            try:
                wait(lanes, return_when=FIRST_EXCEPTION)
            finally:
                with self.turn:
                    self.ending = True
                    self.turn.notify_all()
        for lane in lanes:
            lane.result()

    def take_turn(self, fault):
        with self.turn:
            self.turn.wait_for(lambda: self.ending or fault.number <= min(self.waiting) + LEAD_MAX)
            self.waiting.remove(fault.number)
            self.turn.notify_all()
            return not self.ending

    def run_lane(self, name):
        for fault in self.faults:
            if fault.target == name and self.take_turn(fault):
                self.strike(self.targets[name], fault)

    def strike(self, target, fault):
        victim = target.aim(fault)
        time.sleep(fault.delay_s)
        began = time.monotonic()
        kind = target.inflict(fault, victim)
        healed = time.monotonic()
        wait_until(
            lambda: self.ending or self.pulse.newest > healed, f"events to flow after {kind}"
        )
        if self.ending:
            return
        self.blows.append(Blow(fault.target, kind, began, healed, time.monotonic()))
        print(
            f"chaos: {time.strftime('%T', time.gmtime())} {len(self.blows)}/{len(self.faults)} "
            f"{kind}: {healed - began:.1f} s, flowing {time.monotonic() - healed:.1f} s later",
            file=sys.stderr,
        )
