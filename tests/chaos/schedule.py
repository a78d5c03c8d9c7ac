"""Which faults strike, in which order. The seed fixes that, though not what they interrupt."""

import random
from dataclasses import dataclass

# Brokers take many seconds to start, so they are spared most often.
WEIGHTS = {
    ("relay", "kill"): 5,
    ("relay", "pause"): 4,
    ("relay", "restart"): 3,
    ("postgres", "kill"): 2,
    ("postgres", "pause"): 2,
    ("postgres", "restart"): 1,
    ("postgres", "failover"): 2,
    ("postgres", "switchover"): 1,
    ("broker", "kill"): 2,
    ("broker", "pause"): 2,
    ("broker", "restart"): 1,
}
# Some pauses outlast the lease and the timeouts, and some do not.
PAUSE_S = (0.3, 3.5)
DELAY_S = (0, 0.6)
AIMED_SHARE = 0.8


@dataclass(frozen=True)
class Fault:
    number: int
    target: str
    action: str
    delay_s: float
    seconds: float
    aimed: bool  # at the active relay or a partition's leader, rather than at any one
    pick: int  # chooses among equals


def plan(count, seed):
    """Every kind comes once before any repeats, so that a short run meets them all."""
    chance = random.Random(seed)
    kinds = chance.sample(list(WEIGHTS), len(WEIGHTS))
    deck = [kind for kind, weight in WEIGHTS.items() for _ in range(weight)]
    while len(kinds) < count:
        kinds += chance.sample(deck, len(deck))
    return [
        Fault(
            number,
            *kind,
            delay_s=chance.uniform(*DELAY_S),
            seconds=chance.uniform(*PAUSE_S),
            aimed=chance.random() < AIMED_SHARE or number < len(WEIGHTS),
            pick=chance.randrange(6),
        )
        for number, kind in enumerate(kinds[:count])
    ]
