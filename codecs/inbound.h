/* The step from a received message to its event: envelope, compressor, serializer. It runs on the
 * reader's core, so that what a body expands to counts against the buffer.
 *
 * Every message gives an event. One that cannot be decoded has a fault in its origin, and so
 * becomes a dead letter. The origin always has the message as it was received. */
#pragma once

#include "engine/message.h"
#include "engine/sink.h"

struct inbound_settings;
struct inbound;

/* Given in the map `decode`. */
extern const struct option_spec inbound_options[];

/* Takes a pipeline's settings. Returns null on failure. */
struct inbound_settings *inbound_configure(const struct setting *pipeline, struct error *error);
void inbound_release(struct inbound_settings *settings);
/* Of a body, also after expansion. */
size_t inbound_size_max(const struct inbound_settings *settings);

struct received {
    enum wire wire;
    /* Filled in as a sink of that wire would have it sent: on Kafka the key, and on AMQP the id,
     * the type and the content's type and encoding, have places of their own. The rest are headers.
     */
    struct message message;
    struct slice topic; /* on AMQP, the routing key */
    struct slice place; /* for people: "orders/3@1042", or "line 7" */
    const char *fault;  /* why the source could not read it, or null */
};

/* It keeps a message in hand between two calls, so it belongs to one thread. */
struct inbound *inbound_open(const struct inbound_settings *settings);
void inbound_close(struct inbound *inbound);

/* Takes a message in hand, and returns how much memory it needs as an event. */
size_t inbound_take(struct inbound *inbound, const struct received *received);
/* Copies it to `memory`, which is aligned, and points the event at it. All but the event's id. The
 * message must be where it was. After a failed reader_add, only this call needs repeating. */
void inbound_put(struct inbound *inbound, void *memory, struct event *event);
