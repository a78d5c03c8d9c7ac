#include "io/rabbitmq/declarer.h"

#include <xxhash.h>

enum {
    CHANNEL = CHANNEL_COUNT,
    ASKED_MAX = 100000,
};

void exchange_declare(struct connection *connection, uint16_t channel, struct slice exchange,
                      const struct rabbitmq_options *options, bool passive)
{
    connection_send(connection, channel, AMQP_EXCHANGE_DECLARE_METHOD,
                    &(amqp_exchange_declare_t){
                        .exchange = bytes_of(exchange),
                        .type = bytes_of(rabbitmq_exchange_type(options)),
                        .passive = passive,
                        .durable = options->exchange_durable,
                    });
}

void queue_declare(struct connection *connection, uint16_t channel, const char *queue,
                   amqp_table_t arguments, size_t argument_bytes)
{
    amqp_queue_declare_t declare = {
        .queue = amqp_cstring_bytes(queue), .durable = true, .arguments = arguments};
    frame_append_method(&connection->stream.output, channel, AMQP_QUEUE_DECLARE_METHOD, &declare,
                        argument_bytes);
    stream_flush(&connection->stream);
}

int queue_type_argument(int type, amqp_table_entry_t *entry)
{
    *entry = text_entry(SLICE("x-queue-type"), option_choice(QUEUE_TYPES, type));
    return type != 0;
}

static void declare(struct declarer *declarer, struct slice exchange)
{
    const struct rabbitmq_options *options = declarer->options;
    amqp_table_entry_t type;
    if (options->queue)
        queue_declare(declarer->connection, CHANNEL, options->queue->value,
                      (amqp_table_t){queue_type_argument(options->queue_type, &type), &type}, 0);
    else
        exchange_declare(declarer->connection, CHANNEL, exchange, options, false);
}

bool declarer_ensure(struct declarer *declarer, struct slice exchange)
{
    uint64_t hash = XXH3_64bits(exchange.data, exchange.size);
    if (map_get(&declarer->asked, hash) ||
        (!declarer->options->queue && rabbitmq_is_built_in(exchange)))
        return true;
    if (declarer->asked.count == ASKED_MAX)
        declarer_forget(declarer);
    map_put(&declarer->asked, hash, declarer);
    if (!declarer->open)
        connection_open_channel(declarer->connection, CHANNEL);
    declarer->open = declarer->waiting = true;
    declare(declarer, exchange);
    return false;
}

void declarer_on_method(struct declarer *declarer, amqp_method_number_t method)
{
    if (method == AMQP_CHANNEL_CLOSE_METHOD) {
        declarer->open = declarer->waiting = false;
        connection_send(declarer->connection, CHANNEL, AMQP_CHANNEL_CLOSE_OK_METHOD,
                        &(amqp_channel_close_ok_t){0});
    } else if (method == AMQP_EXCHANGE_DECLARE_OK_METHOD ||
               method == AMQP_QUEUE_DECLARE_OK_METHOD) {
        declarer->waiting = false;
    }
}

void declarer_forget(struct declarer *declarer)
{
    map_free(&declarer->asked);
    declarer->asked = (struct map){0};
}

void declarer_reset(struct declarer *declarer)
{
    declarer_forget(declarer);
    declarer->open = declarer->waiting = false;
}
