/* A logged-in AMQP connection that keeps itself alive and comes back after any failure. What goes
 * over its channels is up to the owner. Owned by the writer's core. */
#pragma once

#include "io/rabbitmq/frame.h"
#include "io/runtime/reconnect.h"
#include "io/runtime/stream.h"

struct connection;

struct connection_owner {
    void (*opened)(struct connection *connection);
    /* These two are for the channels, and their fields last for the call. */
    void (*method)(struct connection *connection, uint16_t channel, amqp_method_number_t method,
                   void *fields);
    void (*content)(struct connection *connection, uint16_t channel,
                    const amqp_basic_properties_t *properties);
    /* The output has room again. */
    void (*sent)(struct connection *connection);
    void (*closed)(struct connection *connection);
};

struct connection {
    const struct connection_owner *owner;
    struct core *core;
    const struct rabbitmq_options *options;
    struct reconnect reconnect;
    struct stream stream;
    struct login *login; /* until the connection is open */
    amqp_pool_t pool;
    size_t frame_bytes_max;
    int silent_beats;
    struct timer heartbeat;
};

void connection_start(struct connection *connection, const struct connection_owner *owner,
                      struct writer *writer);
void connection_send(struct connection *connection, uint16_t channel, amqp_method_number_t method,
                     void *fields);
/* Closes the connection because of the error, and opens another later. */
void connection_fail(struct connection *connection, const struct error *error);
void connection_stop(struct connection *connection);
