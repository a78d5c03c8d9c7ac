"""How fast messages pass deduplication in Redis: in baton, or with one round trip each."""

import json
import tempfile
from urllib.parse import urlsplit

from ..commands import script
from ..progress import expect_exactly
from ..results import Figures
from ..rig import Rig
from ..usage import CpuMeter, process_cpu_s

EVENTS_MAX = 500_000
PAYLOAD = json.dumps({"note": "x" * 240})


def measure(rig: Rig, relay_name: str) -> Figures:
    """A file feeds baton, so that no broker competes with Redis for the cores."""
    events, url = min(rig.options.events, EVENTS_MAX), rig.redis.url
    if relay_name == "loop":
        return run(rig, events, "redis_loop", urlsplit(url).port, events)
    with tempfile.NamedTemporaryFile("w", prefix="baton-bench-") as file:
        for number in range(events):
            message_id = f"00000000-0000-4000-8000-{number:012}"
            print(json.dumps({"id": message_id, "key": number, "payload": PAYLOAD}), file=file)
        file.flush()
        return run(rig, events, "subscribe", f"file:{file.name}", events, "dedup", url)


def run(rig: Rig, events: int, tool: str, *arguments: object) -> Figures:
    script("services", "ctl", "redis", "FLUSHALL")
    meter = CpuMeter(redis=lambda: process_cpu_s(rig.redis.pid))
    result = rig.tool(tool, *arguments)
    redis_us = meter.per_event(events)["redis_cpu_us"]
    expect_exactly(events, int(script("services", "ctl", "redis", "DBSIZE")))
    relay_us = result.pop("cpu_s") * 1e6 / events
    return {"events": events, **result, "relay_cpu_us": relay_us, "redis_cpu_us": redis_us}
