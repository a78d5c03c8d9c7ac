#include "io/rabbitmq/declarer.h"

#include <xxhash.h>

#include "io/rabbitmq/options.h"

enum {
    CHANNEL = CHANNEL_COUNT,
    ASKED_MAX = 100000,
};

void exchange_declare(struct connection *connection, uint16_t channel, struct slice exchange,
                      bool passive)
{
    connection_send(connection, channel, AMQP_EXCHANGE_DECLARE_METHOD,
                    &(amqp_exchange_declare_t){
                        .exchange = bytes_of(exchange),
                        .type = bytes_of(rabbitmq_exchange_type(connection->options)),
                        .passive = passive,
                        .durable = connection->options->exchange_durable,
                    });
}

bool declarer_ensure(struct declarer *declarer, struct slice exchange)
{
    uint64_t hash = XXH3_64bits(exchange.data, exchange.size);
    if (map_get(&declarer->asked, hash) || rabbitmq_is_built_in(exchange))
        return true;
    if (declarer->asked.count == ASKED_MAX)
        declarer_forget(declarer);
    map_put(&declarer->asked, hash, declarer);
    if (!declarer->open)
        connection_send(declarer->connection, CHANNEL, AMQP_CHANNEL_OPEN_METHOD,
                        &(amqp_channel_open_t){.out_of_band = amqp_cstring_bytes("")});
    declarer->open = declarer->waiting = true;
    exchange_declare(declarer->connection, CHANNEL, exchange, false);
    return false;
}

void declarer_on_method(struct declarer *declarer, amqp_method_number_t method)
{
    if (method == AMQP_CHANNEL_CLOSE_METHOD) {
        declarer->open = declarer->waiting = false;
        connection_send(declarer->connection, CHANNEL, AMQP_CHANNEL_CLOSE_OK_METHOD,
                        &(amqp_channel_close_ok_t){0});
    } else if (method == AMQP_EXCHANGE_DECLARE_OK_METHOD) {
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
