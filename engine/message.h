/* What a sink sends for an event. A codec makes one in its worker's arena. Without a codec, the
 * event's own fields serve. */
#pragma once

#include "engine/event.h"

/* Starts the names of the headers that say why a dead letter failed. */
#define DEAD_PREFIX "baton-dead-"

/* A sink leaves out whatever is null. */
struct message {
    struct slice body;
    struct header *headers;
    size_t header_count;

    /* Kafka has a place for the key, and AMQP for the id and the type. The others go as headers
     * named id, type and key, and replace any header of that name. */
    struct slice key;
    struct slice id;
    struct slice type;

    /* Kafka's timestamp, which is otherwise the time of sending, and AMQP's. */
    bool has_time;
    int64_t time_us;

    /* Only for Kafka. Otherwise the key chooses, but events without a routed key are spread. */
    bool has_partition;
    int32_t partition;

    /* Only for AMQP. */
    bool typed_headers; /* those of HEADER_JSON become numbers, tables and so on, not text */
    struct slice content_type;
    struct slice content_encoding;
    struct slice reply_to;
    struct slice properties; /* as a subscriber received them, encoded, for a dead letter */
};

static inline struct message message_of(const struct event *event)
{
    if (event->message)
        return *event->message;
    return (struct message){
        .body = event->payload,
        .headers = event->headers,
        .header_count = event->header_count,
        .key = event->routed_key,
        .id = event->message_id,
        .type = event->type,
    };
}
