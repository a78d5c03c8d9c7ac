"""Runs writers and two relays through faults in private servers, then audits what arrived."""

import argparse
import json
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import report
from audit import Audit
from background import background
from database import WATCH_PARKING, Database
from kafka import Kafka
from modes import MODES
from pulse import Pulse
from rabbitmq import RabbitMQ
from relays import BINARY, Relays, initialise, write_config
from schedule import plan
from services import Services
from storm import Storm
from waiting import Stuck, wait_until
from writers import KEYS, SCHEMA, Writer

BROKERS = {"kafka": Kafka, "rabbitmq": RabbitMQ}
WRITERS = 6


def parse_arguments():
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    parser.add_argument("--broker", choices=BROKERS, required=True)
    parser.add_argument("--mode", choices=MODES, default="window")
    parser.add_argument("--faults", type=int, required=True, metavar="N")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), metavar="S")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    arguments = parser.parse_args()
    if arguments.faults < 0:
        parser.error("--faults cannot be negative")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"there is no directory {arguments.json.parent}")
    if not os.access(BINARY, os.X_OK):
        parser.error(f"there is no {BINARY}; run scripts/build, or set BATON")
    return arguments


def prepare(mode_name, database, broker, config):
    with ThreadPoolExecutor() as pool:
        for started in [pool.submit(database.start), pool.submit(broker.start)]:
            started.result()
    mode = MODES[mode_name]
    if mode.definition:
        database.sql(mode.definition)
    write_config(config, database, broker, {"mode": mode_name, "table": mode.table} | mode.settings)
    initialise(config)
    database.sql(SCHEMA, KEYS)
    database.sql(WATCH_PARKING)


def run(arguments, database, broker, config):
    mode = MODES[arguments.mode]
    journal = {}
    problems = []
    pulse = Pulse(journal)
    writers = [
        Writer(n, arguments.seed, database, mode.table, journal, pulse) for n in range(WRITERS)
    ]
    with (
        closing(Relays(database, config, config.parent)) as relays,
        background(relays.supervise, partial(broker.watch, pulse.notice)),
    ):
        targets = {"relay": relays, "postgres": database, "broker": broker}
        storm = Storm(plan(arguments.faults, arguments.seed, mode.spared), targets, pulse)
        with background(*(writer.run for writer in writers)):
            wait_until(lambda: pulse.newest, "the first event")
            try:
                storm.run()
            except Stuck as reason:
                print(f"chaos: {reason}", file=sys.stderr)
                problems.append(str(reason))
        # No drain helps out: the relays that went through the faults must finish by themselves.
        ledger = database.ledger()
        pulse.await_all(ledger)

    audit = Audit(journal, ledger, database.gaps)
    verdicts = {place: audit.judge(arrivals) for place, arrivals in broker.read().items()}
    parked = database.sql("SELECT parked FROM parkings")
    return {
        "faults": report.describe_faults(storm.blows),
        "flow": report.describe_flow(storm.blows, pulse.arrived.values()),
        "events": report.describe_events(audit, database.count(mode.table), parked),
        "arrivals": report.describe_verdicts(verdicts),
        "unexpected_relay_exits": len(relays.surprises),
        "problems": problems + relays.surprises + report.find_problems(audit, verdicts, parked),
    }


def main():
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # These could lead a client to a server that is not ours.
    for name in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[name]
    began = time.monotonic()
    # Directly under /tmp, where the user postgres can reach it.
    directory = Path(tempfile.mkdtemp(prefix="baton-chaos-", dir="/tmp"))
    print(f"chaos: seed {arguments.seed}; logs in {directory}, kept on failure", file=sys.stderr)
    services = Services(directory)
    database, broker = Database(services), BROKERS[arguments.broker](services)
    config = directory / "baton.yaml"
    try:
        prepare(arguments.mode, database, broker, config)
        results = run(arguments, database, broker, config)
    finally:
        services("stop", *database.names, *broker.names)

    passed = not results["problems"]
    seconds = round(time.monotonic() - began)
    results = {
        "broker": arguments.broker,
        "mode": arguments.mode,
        "seed": arguments.seed,
        "seconds": seconds,
        **results,
    }
    results["passed"] = passed
    report.show(results)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")
    if passed:
        shutil.rmtree(directory)
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Stuck as reason:
        sys.exit(f"chaos: {reason}")
    except KeyboardInterrupt:
        sys.exit("chaos: interrupted")
