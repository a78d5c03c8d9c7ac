/* One AMQP channel in confirm mode. It publishes persistent, mandatory messages, and reports an
 * event as stored once the broker has confirmed it without returning it.
 *
 * When the broker closes a channel over a message, it does not say which. All that were unconfirmed
 * then become suspects, to be sent one by one, and the one that fails alone is rejected. */
#pragma once

#include "io/rabbitmq/connection.h"

enum {
    UNCONFIRMED_MAX = 8192,
};

struct channel {
    struct writer *writer;
    struct connection *connection;
    uint16_t number;
    bool publishing; /* it is set up */

    /* By delivery tag, from oldest_tag up to next_tag. Confirmed ones leave gaps. */
    struct event *unconfirmed[UNCONFIRMED_MAX];
    uint32_t id_hashes[UNCONFIRMED_MAX];
    uint64_t oldest_tag;
    uint64_t next_tag;

    /* From a basic.return, whose content header is yet to come. */
    struct buffer returned_exchange;
    struct buffer returned_routing_key;
};

/* The broker has agreed to confirm. */
void channel_start(struct channel *channel);
/* Appends to the connection's output, which the caller flushes. */
void channel_publish(struct channel *channel, struct event *event);
/* For acks, nacks and returns. It ignores other methods. */
void channel_on_method(struct channel *channel, amqp_method_number_t method, const void *fields);
/* A returned message has this id, which may be null. */
void channel_on_content(struct channel *channel, struct slice message_id);
/* The broker has closed it while publishing. */
void channel_on_close(struct channel *channel, const amqp_channel_close_t *close);
void channel_on_disconnect(struct channel *channel);
void channel_free(struct channel *channel);

static inline size_t channel_unconfirmed(const struct channel *channel)
{
    return channel->next_tag - channel->oldest_tag;
}
