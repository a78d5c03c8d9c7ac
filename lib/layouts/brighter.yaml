# Columns with a ? came after version 9.
pipeline:
  table: outbox
  mode: mark
  envelope: brighter
  # The application sends its own messages right after it commits, and this avoids racing it.
  min_age: 5s
  columns:
    id: id
    message_id: messageid
    topic: topic
    # Brighter stores an empty text for none.
    key: "{partitionkey?|nonempty}"
    type: "{type?|nonempty}"
    time: timestamp
    payload: body
    # The envelope renames these for each broker. The prefix keeps them apart from the bag's keys.
    headers:
      brighter.messagetype: messagetype
      brighter.correlationid: "{correlationid?|nonempty}"
      brighter.replyto: "{replyto?|nonempty}"
      brighter.contenttype: "{contenttype?|nonempty}"
      brighter.source: "{source?|nonempty}"
      brighter.specversion: "{specversion?|nonempty}"
      brighter.subject: "{subject?|nonempty}"
      brighter.dataschema: "{dataschema?|nonempty}"
      brighter.traceparent: "{traceparent?|nonempty}"
      brighter.tracestate: "{tracestate?|nonempty}"
      brighter.baggage: "{baggage?|nonempty}"
    headers_from: headerbag
    pending: "{dispatched} IS NULL"
    mark: "{dispatched} = now()"
    delivered: "{dispatched} IS NOT NULL"
    delivered_at: dispatched
  create: |
    CREATE TABLE {table} (
        id bigserial PRIMARY KEY,
        messageid varchar(255) UNIQUE NOT NULL,
        topic varchar(255),
        messagetype varchar(32),
        timestamp timestamptz,
        correlationid varchar(255),
        replyto varchar(255),
        contenttype varchar(128),
        partitionkey varchar(128),
        workflowid varchar(255),
        jobid varchar(255),
        dispatched timestamptz,
        headerbag text,
        body text,
        source varchar(255),
        type varchar(255),
        dataschema varchar(255),
        subject varchar(255),
        traceparent varchar(255),
        tracestate varchar(255),
        baggage text,
        dataref varchar(255),
        causationid varchar(255),
        specversion varchar(255)
    );

sinks:
  kafka:
    properties:
      partitioner: consistent_random
  rabbitmq:
    exchange: paramore.brighter.exchange
    declare_on_use: true
    # Brighter's consumers declare it too, and would fail on one with other properties.
    exchange_type: direct
    exchange_durable: false
