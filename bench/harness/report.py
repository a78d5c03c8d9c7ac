"""Presents results as Markdown tables and as JSON."""

import json
from dataclasses import asdict
from datetime import datetime, timezone

from . import machine
from .options import Options
from .results import Result, Results
from .targets import TARGETS, Target

VERDICTS = {True: "met", False: "MISSED", None: "not measured"}


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}"


def table(rows: list[list[str]], text_columns: int) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]

    def line(row: list[str]) -> str:
        cells = (
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths))
        )
        return f"| {' | '.join(cells)} |"

    return "\n".join(map(line, [rows[0], ["-" * width for width in widths], *rows[1:]]))


def scenario_table(results: list[Result]) -> str:
    columns = [result.medians() for result in results]
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [[name, *(number(column.get(name)) for column in columns)] for name in names]
    return table([[results[0].scenario, *(result.relay for result in results)], *rows], 1)


def targets_of(results: Results) -> list[Target]:
    scenarios = {result.scenario for result in results}
    return [target for target in TARGETS if target.scenario in scenarios]


def target_table(results: Results) -> str:
    rows = [
        [
            target.title,
            target.scenario,
            f"{target.comparison} {target.limit:g}",
            number(target.measured(results)),
            VERDICTS[target.met(results)],
        ]
        for target in targets_of(results)
    ]
    return table([["target", "scenario", "limit", "baton", "verdict"], *rows], 2)


def text(results: Results) -> str:
    parts = [
        scenario_table([result for result in results if result.scenario == scenario])
        for scenario in dict.fromkeys(result.scenario for result in results)
    ]
    parts.append(target_table(results))
    parts += [f"FAILED: {r.scenario}, {r.relay}: {r.error}" for r in results if r.error]
    return "\n\n".join(parts)


def write_json(options: Options, versions: dict[str, object], results: Results) -> None:
    document = {
        "time": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "hardware": machine.hardware(),
        "versions": machine.versions() | versions,
        "options": asdict(options),
        "results": [asdict(result) | {"medians": result.medians()} for result in results],
        "targets": [
            asdict(target) | {"measured": target.measured(results), "met": target.met(results)}
            for target in targets_of(results)
        ],
    }
    options.json.write_text(json.dumps(document, indent=2, default=str) + "\n")
