"""The command line."""

import argparse
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .commands import ROOT

RELAYS = ("baton", "debezium", "bare", "loop", "database")


@dataclass(frozen=True)
class Options:
    scenarios: list[str]
    relays: list[str]
    repeats: int
    events: int
    marked_events: int
    rabbitmq_events: int
    rate: int
    seconds: int
    partitions: int
    vacuum: bool
    keep_backlog: bool
    keep_services: bool
    baton_args: list[str]
    baton_wrapper: list[str]
    debezium_set: list[tuple[str, str]]
    debezium_jvm: list[str]
    build: Path | None
    json: Path


def count(text: str) -> int:
    scale = {"k": 10**3, "m": 10**6}.get(text[-1:].lower())
    number = int(float(text[:-1]) * scale) if scale else int(text)
    if number < 1:
        raise ValueError(text)
    return number


def setting(text: str) -> tuple[str, str]:
    key, value = text.split("=", 1)
    return key, value


def one_of(known: Sequence[str]) -> Callable[[str], str]:
    def check(name: str) -> str:
        if name not in known:
            raise argparse.ArgumentTypeError(f"no such name: {name}; pick from {', '.join(known)}")
        return name

    return check


def add_workload(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("workload (counts take k and M)").add_argument
    for flag, default, meaning in (
        ("--repeats", 1, "runs of each measurement, of which the median is reported"),
        ("--events", 2_000_000, "size of a backlog to Kafka"),
        ("--marked-events", 1_000_000, "size of a backlog that is marked or deleted"),
        ("--rabbitmq-events", 200_000, "size of a backlog to RabbitMQ"),
        ("--rate", 2000, "transactions per second while latency is measured"),
        ("--seconds", 15, "how long latency and idle CPU are measured"),
        ("--partitions", 4, "partitions of the Kafka topic"),
    ):
        add(flag, type=count, default=default, metavar="N", help=f"{meaning} (%(default)s)")
    add("--vacuum", action="store_true", help="vacuum and analyze each backlog before timing")


def add_relay_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("relay settings (write --flag='WORDS')").add_argument
    for flag, meaning in (
        ("--baton-args", "more arguments for `baton run`"),
        ("--baton-wrapper", "a command that execs baton, such as taskset or env"),
        ("--debezium-jvm", "JVM options in place of the tuned ones"),
    ):
        add(flag, type=shlex.split, default=[], metavar="WORDS", help=meaning)
    add(
        "--debezium-set",
        type=setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a connector property, or a worker's producer.* property",
    )


def add_iteration(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("quick iteration").add_argument
    add(
        "--keep-services",
        action="store_true",
        help="use the servers of scripts/services, start any that is missing, and leave them up",
    )
    add(
        "--keep-backlog",
        action="store_true",
        help="let baton read its previous backlog again, and skip clean-up; rows that were read"
        " before cost the database less",
    )
    add("--build", type=Path, metavar="DIR", help="use the programs in DIR, and build nothing")


def parse(scenarios: dict[str, str]) -> Options:
    """Takes each scenario's name and description."""
    listing = "\n".join(f"  {name:18}{summary}" for name, summary in scenarios.items())
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures baton against its targets and beside Debezium.",
        epilog=f"scenarios:\n{listing}\n\n"
        "Exits with 1 if a measurement failed or did not verify. A missed target is no failure.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("scenarios", nargs="*", type=one_of(list(scenarios)), metavar="SCENARIO", help="or all")
    add("--relay", dest="relays", action="append", choices=RELAYS, help="repeatable; or all")
    add(
        "--json",
        type=Path,
        default=ROOT / "build/bench/results.json",
        metavar="FILE",
        help="where results go, with logs/ beside them (build/bench/results.json)",
    )
    add_workload(parser)
    add_relay_settings(parser)
    add_iteration(parser)

    arguments = parser.parse_args()
    arguments.scenarios = arguments.scenarios or list(scenarios)
    arguments.relays = arguments.relays or list(RELAYS)
    return Options(**vars(arguments))
