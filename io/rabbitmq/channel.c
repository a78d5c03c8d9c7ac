#include "io/rabbitmq/channel.h"

#include <xxhash.h>

#include "io/rabbitmq/options.h"

enum {
    PREFETCH_DISTANCE = 8,
};

static struct event **slot_of(struct channel *channel, uint64_t tag)
{
    return &channel->unconfirmed[tag % UNCONFIRMED_MAX];
}

static uint32_t hash_id(struct slice message_id)
{
    return (uint32_t)XXH3_64bits(message_id.data, message_id.size);
}

void channel_start(struct channel *channel)
{
    channel->publishing = true;
    channel->oldest_tag = channel->next_tag = 1;
}

void channel_publish(struct channel *channel, struct event *event)
{
    struct connection *connection = channel->connection;
    if (frame_header_size(event) > connection->frame_bytes_max) {
        struct error reason;
        error_set(&reason, true, "its key and headers take %zu bytes, and the broker allows %zu",
                  frame_header_size(event), connection->frame_bytes_max);
        writer_rejected(channel->writer, event, BLAME_EVENT, reason.text);
        return;
    }
    frame_append_message(&connection->stream.output, event, channel->number,
                         connection->frame_bytes_max);
    event->returned = false;
    channel->id_hashes[channel->next_tag % UNCONFIRMED_MAX] = hash_id(message_of(event).id);
    *slot_of(channel, channel->next_tag++) = event;
}

static void report(struct channel *channel, struct event *event, bool taken)
{
    const struct rabbitmq_options *options = writer_config(channel->writer)->options;
    if (!taken) {
        writer_deferred(channel->writer, event);
    } else if (!event->returned) {
        writer_stored(channel->writer, event);
    } else if (options->unroutable == UNROUTABLE_DROP) {
        writer_dropped(channel->writer, event, "unroutable events");
    } else {
        struct error reason;
        error_set(
            &reason, true,
            "it is unroutable, as no queue is bound to exchange \"%.*s\" for routing key \"%.*s\"",
            SLICE_SHOWN(event->destination), SLICE_SHOWN(event->routing_key));
        /* A headers exchange may well route the next one. */
        writer_rejected(channel->writer, event, BLAME_EVENT, reason.text);
    }
}

static void on_confirm(struct channel *channel, uint64_t last, bool multiple, bool taken)
{
    uint64_t first = multiple ? channel->oldest_tag : MAX(last, channel->oldest_tag);
    for (uint64_t tag = first; tag <= last && tag < channel->next_tag; tag++) {
        struct event *event = *slot_of(channel, tag);
        *slot_of(channel, tag) = NULL;
        __builtin_prefetch(*slot_of(channel, tag + PREFETCH_DISTANCE));
        if (event)
            report(channel, event, taken);
    }
    while (channel->oldest_tag < channel->next_tag && !*slot_of(channel, channel->oldest_tag))
        channel->oldest_tag++;
}

void channel_on_method(struct channel *channel, amqp_method_number_t method, const void *fields)
{
    if (method == AMQP_BASIC_ACK_METHOD) {
        const amqp_basic_ack_t *ack = fields;
        on_confirm(channel, ack->delivery_tag, ack->multiple, true);
    } else if (method == AMQP_BASIC_NACK_METHOD) {
        const amqp_basic_nack_t *nack = fields;
        on_confirm(channel, nack->delivery_tag, nack->multiple, false);
    } else if (method == AMQP_BASIC_RETURN_METHOD) {
        const amqp_basic_return_t *returned = fields;
        channel->returned_exchange.size = channel->returned_routing_key.size = 0;
        buffer_append(&channel->returned_exchange, slice_of_bytes(returned->exchange));
        buffer_append(&channel->returned_routing_key, slice_of_bytes(returned->routing_key));
    }
}

/* A return has no delivery tag, and comes before the message's confirm. Writers may repeat a
 * message id, so every event that fits is marked: at worst that repeats one, and loses none. */
void channel_on_content(struct channel *channel, struct slice message_id)
{
    bool has_id = message_id.data;
    uint32_t hash = hash_id(message_id);
    for (uint64_t tag = channel->oldest_tag; tag < channel->next_tag; tag++) {
        if (has_id && channel->id_hashes[tag % UNCONFIRMED_MAX] != hash)
            continue;
        struct event *event = *slot_of(channel, tag);
        if (event && (!has_id || slice_equal(message_of(event).id, message_id)) &&
            slice_equal(event->routing_key, buffer_slice(&channel->returned_routing_key)) &&
            slice_equal(event->destination, buffer_slice(&channel->returned_exchange)))
            event->returned = true;
    }
}

static void give_back_all(struct channel *channel, bool as_suspects)
{
    channel->publishing = false;
    for (; channel->oldest_tag < channel->next_tag; channel->oldest_tag++) {
        struct event **slot = slot_of(channel, channel->oldest_tag);
        if (*slot) {
            (*slot)->suspect |= as_suspects;
            writer_unknown(channel->writer, *slot);
        }
        *slot = NULL;
    }
}

void channel_on_close(struct channel *channel, const amqp_channel_close_t *close)
{
    struct event **oldest = slot_of(channel, channel->oldest_tag);
    if (*oldest && (*oldest)->suspect) {
        struct error reason;
        error_set(&reason, true, "RabbitMQ refused it: %.*s", (int)close->reply_text.len,
                  (char *)close->reply_text.bytes);
        bool destination =
            close->reply_code == AMQP_NOT_FOUND || close->reply_code == AMQP_ACCESS_REFUSED;
        writer_rejected(channel->writer, *oldest, destination ? BLAME_DESTINATION : BLAME_EVENT,
                        reason.text);
        *oldest = NULL;
    }
    give_back_all(channel, true);
    connection_send(channel->connection, channel->number, AMQP_CHANNEL_CLOSE_OK_METHOD,
                    &(amqp_channel_close_ok_t){0});
    connection_open_channel(channel->connection, channel->number);
}

void channel_on_disconnect(struct channel *channel)
{
    give_back_all(channel, false);
}

void channel_free(struct channel *channel)
{
    buffer_free(&channel->returned_exchange);
    buffer_free(&channel->returned_routing_key);
}
