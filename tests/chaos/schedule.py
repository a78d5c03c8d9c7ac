"""Which faults strike, in which order. The seed fixes that, though not what they interrupt."""

import random
from dataclasses import dataclass

# Brokers take many seconds to start, so they are mostly paused.
WEIGHTS = {
    ("relay", "kill"): 9,
    ("relay", "pause"): 6,
    ("relay", "restart"): 5,
    ("postgres", "kill"): 5,
    ("postgres", "pause"): 5,
    ("postgres", "restart"): 2,
    ("postgres", "failover"): 3,
    ("postgres", "switchover"): 2,
    ("broker", "kill"): 3,
    ("broker", "pause"): 9,
    ("broker", "restart"): 1,
}
# Least, most and likeliest. About half of the pauses outlast the lease, and a third the timeouts.
PAUSE_S = (0.3, 4, 0.3)
DELAY_S = (0, 0.5)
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


def plan(count, seed, spared):
    """Every kind comes once before any repeats, so that a short run meets them all."""
    chance = random.Random(seed)
    weights = {kind: weight for kind, weight in WEIGHTS.items() if kind[1] not in spared}
    kinds = chance.sample(list(weights), len(weights))
    deck = [kind for kind, weight in weights.items() for _ in range(weight)]
    while len(kinds) < count:
        kinds += chance.sample(deck, len(deck))
    return [
        Fault(
            number,
            *kind,
            delay_s=chance.uniform(*DELAY_S),
            seconds=chance.triangular(*PAUSE_S),
            aimed=chance.random() < AIMED_SHARE or number < len(weights),
            pick=chance.randrange(6),
        )
        for number, kind in enumerate(kinds[:count])
    ]
