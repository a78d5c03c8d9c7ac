/* Events go on one channel, many at a time. Suspects go on a second, one at a time, so that the
 * broker's closing it over one of them disturbs nothing else. */
#include "io/rabbitmq/rabbitmq.h"

#include "io/rabbitmq/channel.h"
#include "io/rabbitmq/declarer.h"
#include "io/rabbitmq/options.h"
#include "io/rabbitmq/properties.h"

#define OUTPUT_BYTES (128 * KIB)

enum {
    MAIN,
    SUSPECTS,
    PUBLISHER_COUNT,
};

struct rabbitmq {
    struct writer *writer;
    const struct sink_config *config;
    struct connection connection;
    struct channel channels[PUBLISHER_COUNT];
    struct chain suspects;
    struct declarer declarer;
};

static struct rabbitmq *rabbitmq_of(struct connection *connection)
{
    return container_of(connection, struct rabbitmq, connection);
}

static bool is_usable(struct rabbitmq *rabbitmq, struct slice exchange)
{
    const struct rabbitmq_options *options = rabbitmq->config->options;
    return !(options->declare_on_use || options->queue) || !options->declare ||
           declarer_ensure(&rabbitmq->declarer, exchange);
}

/* Two channels keep no order between them. That is harmless with one event per key in flight, and
 * otherwise they must take turns. */
static void rabbitmq_send(void *sink)
{
    struct rabbitmq *rabbitmq = sink;
    struct stream *stream = &rabbitmq->connection.stream;
    struct channel *main = &rabbitmq->channels[MAIN];
    struct channel *side = &rabbitmq->channels[SUSPECTS];
    bool independent = rabbitmq->config->one_per_key;
    while (main->publishing && !rabbitmq->declarer.waiting && stream->output.size < OUTPUT_BYTES &&
           channel_unconfirmed(main) < UNCONFIRMED_MAX &&
           (independent || !(rabbitmq->suspects.first || channel_unconfirmed(side)))) {
        struct event *event = writer_next(rabbitmq->writer);
        if (!event)
            break;
        if (!is_usable(rabbitmq, event->destination))
            writer_unknown(rabbitmq->writer, event);
        else if (event->suspect)
            chain_push(&rabbitmq->suspects, event);
        else
            channel_publish(main, event);
    }
    while (side->publishing && rabbitmq->suspects.first && !channel_unconfirmed(side) &&
           (independent || !channel_unconfirmed(main))) {
        struct event *suspect = chain_pop(&rabbitmq->suspects);
        const char *reason = writer_known_rejection(rabbitmq->writer, suspect);
        if (reason)
            writer_rejected(rabbitmq->writer, suspect, BLAME_KNOWN, reason);
        else
            channel_publish(side, suspect);
    }
    if (stream_is_open(stream))
        stream_flush(stream);
}

/* Back through the gate, which puts them behind whatever else has come back. */
static void give_back_suspects(struct rabbitmq *rabbitmq)
{
    for (struct event *event; (event = chain_pop(&rabbitmq->suspects));)
        writer_unknown(rabbitmq->writer, event);
}

static void set_up(struct rabbitmq *rabbitmq, struct channel *channel)
{
    const struct sink_config *config = rabbitmq->config;
    bool main = channel == &rabbitmq->channels[MAIN];
    const char *fixed = rabbitmq_fixed_exchange(config);
    const struct rabbitmq_options *options = config->options;
    bool declared = fixed && options->declare && !rabbitmq_is_built_in(slice_of(fixed));
    /* Only at the start. An exchange that goes missing later rejects events like any other. */
    if (main && fixed && (config->wait || !declared) &&
        !rabbitmq->connection.reconnect.history.has_worked)
        exchange_declare(channel->connection, channel->number, slice_of(fixed), options, true);
    if (main && declared && !options->declare_on_use)
        exchange_declare(channel->connection, channel->number, slice_of(fixed), options, false);
    connection_send(channel->connection, channel->number, AMQP_CONFIRM_SELECT_METHOD,
                    &(amqp_confirm_select_t){0});
}

static void fail_set_up(struct rabbitmq *rabbitmq, const amqp_channel_close_t *close)
{
    bool missing = close->reply_code == AMQP_NOT_FOUND;
    bool wait = rabbitmq->config->wait;
    struct error error;
    if (missing)
        error_set(&error, !wait, "exchange %s does not exist%s",
                  rabbitmq_fixed_exchange(rabbitmq->config),
                  wait ? " yet" : "; create it, or set wait");
    else
        error_set(
            &error, true,
            "cannot declare the exchange: %.*s; set exchange_type to match it, or declare to false",
            (int)close->reply_text.len, (char *)close->reply_text.bytes);
    connection_fail(&rabbitmq->connection, &error);
}

static void on_publisher_method(struct rabbitmq *rabbitmq, struct channel *channel,
                                amqp_method_number_t method, void *fields)
{
    if (method == AMQP_CHANNEL_OPEN_OK_METHOD) {
        set_up(rabbitmq, channel);
    } else if (method == AMQP_CONFIRM_SELECT_OK_METHOD) {
        channel_start(channel);
        /* Ahead of any event, so that queues can be bound to it. */
        const char *fixed = rabbitmq_fixed_exchange(rabbitmq->config);
        if (fixed && channel == &rabbitmq->channels[MAIN])
            is_usable(rabbitmq, slice_of(fixed));
    } else if (method == AMQP_CHANNEL_CLOSE_METHOD && !channel->publishing) {
        fail_set_up(rabbitmq, fields);
    } else if (method == AMQP_CHANNEL_CLOSE_METHOD) {
        if (((amqp_channel_close_t *)fields)->reply_code == AMQP_NOT_FOUND)
            declarer_forget(&rabbitmq->declarer);
        channel_on_close(channel, fields);
        if (!rabbitmq->config->one_per_key)
            give_back_suspects(rabbitmq);
    } else {
        channel_on_method(channel, method, fields);
    }
}

static void on_method(struct connection *connection, uint16_t number, amqp_method_number_t method,
                      void *fields)
{
    struct rabbitmq *rabbitmq = rabbitmq_of(connection);
    if (number > PUBLISHER_COUNT)
        declarer_on_method(&rabbitmq->declarer, method);
    else
        on_publisher_method(rabbitmq, &rabbitmq->channels[number - 1], method, fields);
    if (rabbitmq->channels[MAIN].publishing && !rabbitmq->declarer.waiting) {
        reconnect_worked(&connection->reconnect);
        writer_ready(rabbitmq->writer);
    }
}

static bool on_content(struct connection *connection, const struct frame *frame)
{
    struct rabbitmq *rabbitmq = rabbitmq_of(connection);
    if (frame->type != AMQP_FRAME_HEADER || frame->channel > PUBLISHER_COUNT)
        return true;
    struct properties properties;
    if (frame->payload.size < CONTENT_HEADER_BYTES ||
        !properties_split(slice_skip(frame->payload, CONTENT_HEADER_BYTES), &properties))
        return false;
    if (rabbitmq->declarer.options->queue)
        declarer_forget(&rabbitmq->declarer);
    channel_on_content(&rabbitmq->channels[frame->channel - 1],
                       properties.values[PROPERTY_MESSAGE_ID]);
    return true;
}

static void on_opened(struct connection *connection)
{
    for (size_t i = 0; i < PUBLISHER_COUNT; i++)
        connection_open_channel(connection, rabbitmq_of(connection)->channels[i].number);
}

static void on_sent(struct connection *connection)
{
    rabbitmq_send(rabbitmq_of(connection));
}

static void on_closed(struct connection *connection)
{
    struct rabbitmq *rabbitmq = rabbitmq_of(connection);
    for (size_t i = 0; i < PUBLISHER_COUNT; i++)
        channel_on_disconnect(&rabbitmq->channels[i]);
    give_back_suspects(rabbitmq);
    declarer_reset(&rabbitmq->declarer);
}

static const struct connection_owner connection_owner = {
    .opened = on_opened,
    .method = on_method,
    .content = on_content,
    .sent = on_sent,
    .closed = on_closed,
};

static void *rabbitmq_open(struct writer *writer)
{
    struct rabbitmq *rabbitmq = allocate(sizeof *rabbitmq);
    rabbitmq->writer = writer;
    rabbitmq->config = writer_config(writer);
    for (size_t i = 0; i < PUBLISHER_COUNT; i++) {
        rabbitmq->channels[i].writer = writer;
        rabbitmq->channels[i].connection = &rabbitmq->connection;
        rabbitmq->channels[i].number = i + 1;
    }
    rabbitmq->declarer.connection = &rabbitmq->connection;
    rabbitmq->declarer.options = rabbitmq->config->options;
    struct reconnect plan = reconnect_for_sink(writer);
    connection_start(&rabbitmq->connection, &connection_owner,
                     &rabbitmq->declarer.options->endpoint, &plan);
    return rabbitmq;
}

static void rabbitmq_close(void *sink)
{
    struct rabbitmq *rabbitmq = sink;
    connection_stop(&rabbitmq->connection);
    for (size_t i = 0; i < PUBLISHER_COUNT; i++)
        channel_free(&rabbitmq->channels[i]);
    declarer_reset(&rabbitmq->declarer);
    free(rabbitmq);
}

const struct sink_type rabbitmq_sink = {
    .name = "rabbitmq",
    .url_form = "amqp[s]://USER:PASSWORD@HOST:PORT",
    .wire = WIRE_AMQP,
    .accepts = endpoint_accepts,
    .options = rabbitmq_options,
    .options_size = sizeof(struct rabbitmq_options),
    .configure = rabbitmq_configure,
    .encode = frame_encode_publish,
    .open = rabbitmq_open,
    .send = rabbitmq_send,
    .close = rabbitmq_close,
};
