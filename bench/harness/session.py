"""Builds, runs the chosen scenarios and reports."""

from contextlib import nullcontext
from pathlib import Path

from . import report
from .commands import ROOT, BenchError, say, script
from .options import Options
from .results import Result, Results
from .rig import Rig
from .scenarios import SCENARIOS
from .services import Services, temporary_services


def build() -> Path:
    say("building")
    script("build", "-DBATON_BENCH=ON")
    return ROOT / "build"


def measure_once(rig: Rig, result: Result) -> None:
    say(f"{result.scenario}: {result.relay}, run {len(result.runs) + 1}")
    try:
        figures = SCENARIOS[result.scenario].measure(rig, result.relay)
    except BenchError as error:
        result.error = str(error)
        say(f"failed: {error}")
        return
    result.runs.append(figures)
    say(", ".join(f"{name} {report.number(value)}" for name, value in figures.items()))


def run_scenario(rig: Rig, name: str) -> list[Result]:
    results = [
        Result(name, relay) for relay in SCENARIOS[name].relays if relay in rig.options.relays
    ]
    # Relays take turns, so that a noisy spell of the machine does not fall on one alone.
    for _ in range(rig.options.repeats):
        for result in results:
            if not result.error:
                measure_once(rig, result)
    return results


def run(options: Options) -> bool:
    """Returns whether every measurement succeeded."""
    if not any(set(SCENARIOS[name].relays) & set(options.relays) for name in options.scenarios):
        raise BenchError("none of these scenarios measures these relays; leave out --relay")
    directory = options.build.resolve() if options.build else build()
    results = Results()
    with (
        nullcontext(Services()) if options.keep_services else temporary_services() as services,
        Rig(options, services, directory) as rig,
    ):
        for name in options.scenarios:
            results += run_scenario(rig, name)
            # Saved as we go, so that an interruption loses one scenario at most.
            report.write_json(options, rig.versions, results)
    print(report.text(results))
    say(f"wrote {options.json}")
    return not any(result.error for result in results)
