"""All that a scenario works with. Each server starts when it is first used."""

import json
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from . import workload
from .commands import output_of
from .kafka import Kafka
from .options import Options
from .postgres import Postgres
from .rabbitmq import RabbitMq
from .services import Service, Services


class Rig(ExitStack):
    def __init__(self, options: Options, services: Services, build: Path) -> None:
        super().__init__()
        self.options = options
        self.build = build
        self.versions: dict[str, object] = {}
        self._services = services
        self.logs = options.json.parent / "logs"
        self.logs.mkdir(parents=True, exist_ok=True)
        for relay in options.relays:
            (self.logs / f"{relay}.log").unlink(missing_ok=True)

    @cached_property
    def postgres(self) -> Postgres:
        postgres = Postgres(self._services.start("postgres"))
        workload.install(postgres)
        self.versions["postgres"] = postgres.describe()
        return postgres

    @cached_property
    def kafka(self) -> Kafka:
        return self._prepare(Kafka(self._services.start("kafka"), self.options.partitions))

    @cached_property
    def secure_kafka(self) -> Kafka:
        kafka = Kafka(self._services.start("kafka-secure"), self.options.partitions)
        kafka.produce_by_tls()
        return self._prepare(kafka)

    def _prepare(self, kafka: Kafka) -> Kafka:
        self.callback(kafka.close)
        kafka.warm_up()
        self.versions["kafka"] = kafka.describe()
        return kafka

    @cached_property
    def rabbitmq(self) -> RabbitMq:
        rabbitmq = RabbitMq(self._services.start("rabbitmq"))
        self.callback(rabbitmq.close)
        self.versions["rabbitmq"] = rabbitmq.describe()
        return rabbitmq

    @cached_property
    def redis(self) -> Service:
        service = self._services.start("redis")
        self.versions["redis"] = output_of("redis-server", "--version")
        return service

    def tool_path(self, name: str) -> Path:
        return self.build / "bench" / name

    def tool(self, name: str, *arguments: object) -> Any:
        """Runs one of the programs in tools/, and returns its result."""
        return json.loads(output_of(self.tool_path(name), *arguments))

    def kafka_tool(self, kafka: Kafka, name: str, *arguments: object) -> Any:
        return self.tool(name, kafka.servers, workload.TOPIC, kafka.partitions, *arguments)

    def settle(self, outbox: workload.Outbox) -> None:
        if self.options.vacuum:
            self.postgres.execute(f"VACUUM ANALYZE {outbox.table}")
        self.postgres.settle()
