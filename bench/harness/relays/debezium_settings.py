"""Debezium's deployment and tuning."""

DEBEZIUM_VERSION = "3.7.1.Final"
CONNECT_VERSION = "4.3.2"
ARTIFACTS = (
    f"org.apache.kafka:connect-runtime:{CONNECT_VERSION}",
    f"io.debezium:debezium-connector-postgres:{DEBEZIUM_VERSION}",
    "org.slf4j:slf4j-api:2.0.17",
    "org.slf4j:slf4j-simple:2.0.17",
)

WORKER = {
    "listeners": "http://127.0.0.1:0",
    "plugin.discovery": "service_load",
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.storage.StringConverter",
    "header.converter": "org.apache.kafka.connect.storage.StringConverter",
    # The same guarantees and the same bytes as baton.
    "producer.acks": "all",
    "producer.enable.idempotence": "true",
    "producer.compression.type": "none",
    # Connect's default is 1, which idempotence makes needless.
    "producer.max.in.flight.requests.per.connection": "5",
}

CONNECTOR = {
    "name": "outbox",
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "plugin.name": "pgoutput",
    "topic.prefix": "bench",
    "snapshot.mode": "no_data",
    "publication.autocreate.mode": "filtered",
    "database.sslmode": "disable",
    "extended.headers.enabled": "false",
    # These cost a thread, and under load a logged warning for many of the events.
    "statistics.metrics.enabled": "false",
    "tombstones.on.delete": "false",
    "transforms": "outbox",
    "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
    "transforms.outbox.route.topic.replacement": "${routedByValue}",
    "transforms.outbox.table.fields.additional.placement": "type:header",
}

JVM = (
    "-Xms2g",
    "-Xmx2g",
    "-Xmn1500m",
    "-XX:+UseParallelGC",
    "-XX:+AlwaysPreTouch",
    "-XX:+UseTransparentHugePages",
)

THROUGHPUT = {
    "max.batch.size": "8192",
    "max.queue.size": "32768",
    "poll.interval.ms": "10",
    "producer.batch.size": "524288",
    "producer.linger.ms": "20",
    "producer.buffer.memory": "134217728",
}

LATENCY = {
    # The least that the connector accepts.
    "poll.interval.ms": "1",
    "producer.linger.ms": "0",
}
