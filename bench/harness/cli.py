"""The entry point."""

import importlib
import signal
import sys

from . import options
from .commands import BenchError, script


def main() -> int:
    # Servers are stopped on the way out of the `with` blocks, which a default SIGTERM would skip.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # The modules below need client libraries that a fresh machine lacks.
        script("setup", "test")
        importlib.invalidate_caches()
        from .scenarios import SCENARIOS
        from .session import run

        summaries = {name: scenario.summary for name, scenario in SCENARIOS.items()}
        return 0 if run(options.parse(summaries)) else 1
    except BenchError as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
