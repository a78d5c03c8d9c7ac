# RayTree has one table for each entity type, so there is no default table.
pipeline:
  mode: mark
  envelope: raytree
  serializer: json
  columns:
    id: id
    message_id: correlation_id
    topic: entity_type
    key: "{entity_type}:{entity_id}"
    type: change_type
    time: timestamp
    state: state_
    headers:
      entity_type: entity_type
      entity_id: entity_id
      change_type: change_type
      version: version
    pending: "NOT {published}"
    mark: "{published} = true"
    delivered: "{published}"
  # The state_ columns depend on the entity. RayTree adds them when it starts.
  create: |
    CREATE TABLE {table} (
        id bigserial PRIMARY KEY,
        entity_id text NOT NULL,
        change_type varchar(10) NOT NULL,
        timestamp timestamptz NOT NULL DEFAULT now(),
        published boolean NOT NULL DEFAULT false,
        version integer NOT NULL DEFAULT 1,
        correlation_id uuid NOT NULL DEFAULT gen_random_uuid(),
        entity_type text NOT NULL
    );

sinks:
  kafka:
    topic: entity_changes
    properties:
      partitioner: consistent_random
  rabbitmq:
    exchange: entity_changes
    declare_on_use: true
    routing_key: "change.{header.entity_type}.{header.change_type|lower}"
