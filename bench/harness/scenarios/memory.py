"""How fast events pass through the in-memory outbox to a no-op handler."""

from ..results import Figures
from ..rig import Rig

EVENTS_FACTOR = 10
BATCH = 100


def measure(rig: Rig, relay_name: str, keys: int) -> Figures:
    """The tool itself checks that every event was delivered."""
    events = rig.options.events * EVENTS_FACTOR
    batched = rig.tool("outbox_handler", events, keys, BATCH, "made-ids")
    single = rig.tool("outbox_handler", events, keys, 1, "made-ids")
    deduplicated = rig.tool("outbox_handler", events, keys, BATCH, "own-ids")
    return {
        "events": events,
        "events_per_s": batched["events_per_s"],
        "relay_cpu_us": batched["cpu_s"] * 1e6 / events,
        "added_singly_events_per_s": single["events_per_s"],
        "deduplicated_events_per_s": deduplicated["events_per_s"],
    }
