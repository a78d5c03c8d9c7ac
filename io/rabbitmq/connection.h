/* A logged-in AMQP connection that keeps itself alive and comes back after any failure. What goes
 * over its channels is up to the owner. Owned by the owner's core. */
#pragma once

#include "io/rabbitmq/endpoint.h"
#include "io/rabbitmq/frame.h"
#include "io/runtime/reconnect.h"
#include "io/runtime/stream.h"

struct connection;

struct connection_owner {
    void (*opened)(struct connection *connection);
    /* These two are for the channels, and their fields last for the call. */
    void (*method)(struct connection *connection, uint16_t channel, amqp_method_number_t method,
                   void *fields);
    /* A header or body frame. Returns false if it is malformed. */
    bool (*content)(struct connection *connection, const struct frame *frame);
    /* Optional. The output has room again. */
    void (*sent)(struct connection *connection);
    void (*closed)(struct connection *connection);
};

struct connection {
    const struct connection_owner *owner;
    struct core *core;
    const struct endpoint *endpoint;
    struct reconnect reconnect;
    struct stream stream;
    struct login *login; /* until the connection is open */
    amqp_pool_t pool;
    size_t frame_bytes_max;
    int silent_beats;
    struct timer heartbeat;
    bool paused;
    size_t input_used;
    struct timer resumption;
};

/* The plan says where to report and how long to wait. The rest of it is filled in here. */
void connection_start(struct connection *connection, const struct connection_owner *owner,
                      const struct endpoint *endpoint, const struct reconnect *plan);
void connection_open_channel(struct connection *connection, uint16_t channel);
void connection_send(struct connection *connection, uint16_t channel, amqp_method_number_t method,
                     void *fields);
/* From a callback: no more frames come until the resume, and heartbeats still go out. */
void connection_pause(struct connection *connection);
/* The frames come in a later call. It does nothing unless the connection is paused. */
void connection_resume(struct connection *connection);
/* Closes the connection because of the error, and opens another later. */
void connection_fail(struct connection *connection, const struct error *error);
void connection_stop(struct connection *connection);
