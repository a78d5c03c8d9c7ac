"""The real Debezium, in a standalone Kafka Connect worker."""

import runpy
import subprocess
from contextlib import contextmanager

from support.services import ROOT
from support.waiting import TIMEOUT_S

# The same release as in the benchmark.
ARTIFACTS = runpy.run_path(ROOT / "bench/harness/relays/debezium_settings.py")["ARTIFACTS"]

CONVERTERS = {
    "string": {"": "org.apache.kafka.connect.storage.StringConverter"},
    "binary": {"": "io.debezium.converters.BinaryDataConverter"},
    "json": {"": "org.apache.kafka.connect.json.JsonConverter", ".schemas.enable": "false"},
    "json_schema": {"": "org.apache.kafka.connect.json.JsonConverter"},
}


def converters(**choices):
    """Takes baton's names for them, such as key="json"."""
    return {
        f"{part}.converter{suffix}": value
        for part, choice in choices.items()
        for suffix, value in CONVERTERS[choice].items()
    }


def connector(db, name, table, router, others):
    """Its slot has its name. The router's settings come without their prefix."""
    return {
        "name": name,
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "database.hostname": "127.0.0.1",
        "database.port": db.port,
        "database.user": "baton",
        "database.password": db.server.password,
        "database.dbname": db.name,
        "database.sslmode": "disable",
        "table.include.list": table,
        "topic.prefix": name,
        "slot.name": name,
        "snapshot.mode": "no_data",
        "poll.interval.ms": 50,
        "status.update.interval.ms": 100,
        "transforms": "outbox",
        "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
        **{f"transforms.outbox.{key}": value for key, value in router.items()},
        **others,
    }


@contextmanager
def running_debezium(kafka, directory, connectors):
    """Gives a function that fails if it has. Leaving the block stops it as an operator would."""
    jars = subprocess.check_output([ROOT / "scripts/jars", "debezium", *ARTIFACTS], text=True)
    worker = converters(key="string", value="string") | {
        "bootstrap.servers": f"127.0.0.1:{kafka.port}",
        "listeners": "http://127.0.0.1:0",
        "plugin.discovery": "service_load",
        "offset.storage.file.filename": directory / "offsets",
        "offset.flush.interval.ms": 200,
    }
    paths = []
    for properties in (worker, *connectors):
        paths.append(directory / f"{properties.get('name', 'worker')}.properties")
        paths[-1].write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    log_path = directory / "debezium.log"
    with log_path.open("wb") as log:
        process = subprocess.Popen(
            ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
            + ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{jars.strip()}/*"]
            + ["org.apache.kafka.connect.cli.ConnectStandalone", *paths],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )

    def check():
        text = log_path.read_text(errors="replace")
        failed = "unrecoverable exception" in text
        assert process.poll() is None and not failed, text[-8000:]

    try:
        yield check
        process.terminate()
        process.wait(TIMEOUT_S)
    finally:
        process.kill()
        process.wait()
