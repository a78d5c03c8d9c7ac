# The table of Debezium's outbox event router.
pipeline:
  table: outbox
  mode: wal
  envelope: debezium
  columns:
    id: id
    message_id: id
    topic: aggregatetype
    key: aggregateid
    type: type?
    payload: payload
  create: |
    CREATE TABLE {table} (
        id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
        aggregatetype varchar(255) NOT NULL,
        aggregateid varchar(255) NOT NULL,
        type varchar(255) NOT NULL,
        payload jsonb
    );

sinks:
  kafka:
    topic: "outbox.event.{topic}"
    properties:
      partitioner: murmur2_random
  rabbitmq:
    routing_key: "outbox.event.{topic}"
  file:
    topic: "outbox.event.{topic}"
