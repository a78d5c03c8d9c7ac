/* Publishes persistent, mandatory messages on one channel in confirm mode. An event is stored once
 * the broker has confirmed it without returning it.
 *
 * When the broker closes the channel over a message, it does not say which. All that were
 * unconfirmed are then sent again one by one, and the one that fails alone is rejected. */
#include "io/rabbitmq/rabbitmq.h"

#include "base/units.h"
#include "base/url.h"
#include "io/rabbitmq/connection.h"
#include "io/rabbitmq/options.h"

#define OUTPUT_BYTES (128 * KIB)

enum {
    UNCONFIRMED_MAX = 8192,
    PREFETCH_DISTANCE = 8,
};

struct rabbitmq {
    struct writer *writer;
    struct connection connection;
    bool publishing; /* the channel is set up */

    /* By delivery tag, from oldest_tag up to next_tag. Confirmed ones leave gaps. */
    struct event *unconfirmed[UNCONFIRMED_MAX];
    uint64_t oldest_tag;
    uint64_t next_tag;
    struct event *next; /* pulled, but waiting to go alone */

    /* From a basic.return, whose content header is yet to come. */
    struct buffer returned_exchange;
    struct buffer returned_routing_key;
};

static struct rabbitmq *rabbitmq_of(struct connection *connection)
{
    return container_of(connection, struct rabbitmq, connection);
}

static struct event **slot_of(struct rabbitmq *rabbitmq, uint64_t tag)
{
    return &rabbitmq->unconfirmed[tag % UNCONFIRMED_MAX];
}

/* A suspect is only ever sent alone, so it would be the oldest. */
static struct event *lone_suspect(struct rabbitmq *rabbitmq)
{
    struct event *oldest = *slot_of(rabbitmq, rabbitmq->oldest_tag);
    return oldest && oldest->suspect ? oldest : NULL;
}

static void publish(struct rabbitmq *rabbitmq, struct event *event)
{
    struct connection *connection = &rabbitmq->connection;
    if (event->encoded.size > connection->frame_bytes_max &&
        frame_header_size(event) > connection->frame_bytes_max) {
        struct error reason;
        error_set(&reason, true, "its key and headers take %zu bytes, and the broker allows %zu",
                  frame_header_size(event), connection->frame_bytes_max);
        writer_rejected(rabbitmq->writer, event, reason.text);
        return;
    }
    frame_append_message(&connection->stream.output, event, connection->frame_bytes_max);
    event->returned = false;
    *slot_of(rabbitmq, rabbitmq->next_tag++) = event;
}

static void rabbitmq_send(void *sink)
{
    struct rabbitmq *rabbitmq = sink;
    struct stream *stream = &rabbitmq->connection.stream;
    if (!rabbitmq->publishing)
        return;
    while (stream->output.size < OUTPUT_BYTES && !lone_suspect(rabbitmq)) {
        size_t unconfirmed = rabbitmq->next_tag - rabbitmq->oldest_tag;
        if (unconfirmed == UNCONFIRMED_MAX)
            break;
        struct event *event = rabbitmq->next ? rabbitmq->next : writer_next(rabbitmq->writer);
        rabbitmq->next = event && event->suspect && unconfirmed ? event : NULL;
        if (!event || rabbitmq->next)
            break;
        publish(rabbitmq, event);
    }
    stream_flush(stream);
}

static void report(struct rabbitmq *rabbitmq, struct event *event, bool taken)
{
    if (!taken) {
        writer_deferred(rabbitmq->writer, event);
    } else if (!event->returned) {
        writer_stored(rabbitmq->writer, event);
    } else {
        struct error reason;
        error_set(
            &reason, true,
            "it is unroutable, as no queue is bound to exchange \"%.*s\" for routing key \"%.*s\"",
            SLICE_SHOWN(event->destination), SLICE_SHOWN(event->routing_key));
        writer_rejected(rabbitmq->writer, event, reason.text);
    }
}

static void on_confirm(struct rabbitmq *rabbitmq, uint64_t last, bool multiple, bool taken)
{
    uint64_t first = multiple ? rabbitmq->oldest_tag : MAX(last, rabbitmq->oldest_tag);
    for (uint64_t tag = first; tag <= last && tag < rabbitmq->next_tag; tag++) {
        struct event *event = *slot_of(rabbitmq, tag);
        *slot_of(rabbitmq, tag) = NULL;
        __builtin_prefetch(*slot_of(rabbitmq, tag + PREFETCH_DISTANCE));
        if (event)
            report(rabbitmq, event, taken);
    }
    while (rabbitmq->oldest_tag < rabbitmq->next_tag && !*slot_of(rabbitmq, rabbitmq->oldest_tag))
        rabbitmq->oldest_tag++;
    /* No event in the gate would prompt this one's turn. */
    if (rabbitmq->next)
        rabbitmq_send(rabbitmq);
}

static void on_return(struct rabbitmq *rabbitmq, const amqp_basic_return_t *returned)
{
    rabbitmq->returned_exchange.size = rabbitmq->returned_routing_key.size = 0;
    buffer_append(&rabbitmq->returned_exchange, slice_of_bytes(returned->exchange));
    buffer_append(&rabbitmq->returned_routing_key, slice_of_bytes(returned->routing_key));
}

/* A return has no delivery tag, and comes before the message's confirm. Writers may repeat a
 * message id, so every event that fits is marked: at worst that rejects one too many, and loses
 * none. */
static void on_content(struct connection *connection, const amqp_basic_properties_t *properties)
{
    struct rabbitmq *rabbitmq = rabbitmq_of(connection);
    bool has_id = properties->_flags & AMQP_BASIC_MESSAGE_ID_FLAG;
    for (uint64_t tag = rabbitmq->oldest_tag; tag < rabbitmq->next_tag; tag++) {
        struct event *event = *slot_of(rabbitmq, tag);
        if (event &&
            (!has_id || slice_equal(event->message_id, slice_of_bytes(properties->message_id))) &&
            slice_equal(event->routing_key, buffer_slice(&rabbitmq->returned_routing_key)) &&
            slice_equal(event->destination, buffer_slice(&rabbitmq->returned_exchange)))
            event->returned = true;
    }
}

static void give_back_all(struct rabbitmq *rabbitmq, bool as_suspects)
{
    rabbitmq->publishing = false;
    for (; rabbitmq->oldest_tag < rabbitmq->next_tag; rabbitmq->oldest_tag++) {
        struct event **slot = slot_of(rabbitmq, rabbitmq->oldest_tag);
        if (*slot) {
            (*slot)->suspect |= as_suspects;
            writer_unknown(rabbitmq->writer, *slot);
        }
        *slot = NULL;
    }
    if (rabbitmq->next)
        writer_unknown(rabbitmq->writer, rabbitmq->next);
    rabbitmq->next = NULL;
}

static void open_channel(struct connection *connection)
{
    connection_send(connection, AMQP_CHANNEL_OPEN_METHOD,
                    &(amqp_channel_open_t){.out_of_band = amqp_cstring_bytes("")});
}

static void on_channel_open(struct rabbitmq *rabbitmq)
{
    const struct sink_config *config = writer_config(rabbitmq->writer);
    const char *exchange = rabbitmq_exchange_to_declare(config);
    if (exchange)
        connection_send(&rabbitmq->connection, AMQP_EXCHANGE_DECLARE_METHOD,
                        &(amqp_exchange_declare_t){
                            .exchange = amqp_cstring_bytes(exchange),
                            .type = bytes_of(rabbitmq_exchange_type(config)),
                            .durable = true,
                        });
    connection_send(&rabbitmq->connection, AMQP_CONFIRM_SELECT_METHOD, &(amqp_confirm_select_t){0});
}

static void on_channel_close(struct rabbitmq *rabbitmq, const amqp_channel_close_t *close)
{
    struct connection *connection = &rabbitmq->connection;
    struct error error;
    error_set(&error, true, "%.*s", (int)close->reply_text.len, (char *)close->reply_text.bytes);
    if (!rabbitmq->publishing) {
        error_set(
            &error, true,
            "cannot declare the exchange: %s; set exchange_type to match it, or declare to false",
            error.text);
        connection_fail(connection, &error);
        return;
    }
    struct event *culprit = lone_suspect(rabbitmq);
    if (culprit) {
        *slot_of(rabbitmq, rabbitmq->oldest_tag) = NULL;
        error_prefix(&error, "RabbitMQ refused it");
        writer_rejected(rabbitmq->writer, culprit, error.text);
    }
    give_back_all(rabbitmq, true);
    connection_send(connection, AMQP_CHANNEL_CLOSE_OK_METHOD, &(amqp_channel_close_ok_t){0});
    open_channel(connection);
}

static void on_method(struct connection *connection, amqp_method_number_t method, void *fields)
{
    struct rabbitmq *rabbitmq = rabbitmq_of(connection);
    const amqp_basic_ack_t *ack = fields;
    const amqp_basic_nack_t *nack = fields;
    switch (method) {
    case AMQP_BASIC_ACK_METHOD:
        on_confirm(rabbitmq, ack->delivery_tag, ack->multiple, true);
        break;
    case AMQP_BASIC_NACK_METHOD:
        on_confirm(rabbitmq, nack->delivery_tag, nack->multiple, false);
        break;
    case AMQP_BASIC_RETURN_METHOD:
        on_return(rabbitmq, fields);
        break;
    case AMQP_CHANNEL_OPEN_OK_METHOD:
        on_channel_open(rabbitmq);
        break;
    case AMQP_CONFIRM_SELECT_OK_METHOD:
        rabbitmq->publishing = true;
        rabbitmq->oldest_tag = rabbitmq->next_tag = 1;
        reconnect_worked(&connection->reconnect);
        writer_ready(rabbitmq->writer);
        break;
    case AMQP_CHANNEL_CLOSE_METHOD:
        on_channel_close(rabbitmq, fields);
        break;
    default:
        break;
    }
}

static void on_sent(struct connection *connection)
{
    rabbitmq_send(rabbitmq_of(connection));
}

static void on_closed(struct connection *connection)
{
    give_back_all(rabbitmq_of(connection), false);
}

static const struct connection_owner connection_owner = {
    .opened = open_channel,
    .method = on_method,
    .content = on_content,
    .sent = on_sent,
    .closed = on_closed,
};

static void *rabbitmq_open(struct writer *writer)
{
    struct rabbitmq *rabbitmq = allocate(sizeof *rabbitmq);
    rabbitmq->writer = writer;
    connection_start(&rabbitmq->connection, &connection_owner, writer);
    return rabbitmq;
}

static void rabbitmq_close(void *sink)
{
    struct rabbitmq *rabbitmq = sink;
    connection_stop(&rabbitmq->connection);
    buffer_free(&rabbitmq->returned_exchange);
    buffer_free(&rabbitmq->returned_routing_key);
    free(rabbitmq);
}

static bool rabbitmq_accepts(const char *url)
{
    return url_has_scheme(url, "amqp") || url_has_scheme(url, "amqps");
}

const struct sink_type rabbitmq_sink = {
    .url_form = "amqp[s]://USER:PASSWORD@HOST:PORT",
    .accepts = rabbitmq_accepts,
    .options = rabbitmq_options,
    .options_size = sizeof(struct rabbitmq_options),
    .configure = rabbitmq_configure,
    .encode = frame_encode_publish,
    .open = rabbitmq_open,
    .send = rabbitmq_send,
    .close = rabbitmq_close,
};
