#include "io/rabbitmq/topology.h"

#include "io/rabbitmq/declarer.h"

static enum topology_step first_queue_step(const struct subscription *subscription)
{
    return subscription->declares_queue && subscription->arguments.num_entries ? DECLARE_QUEUE
                                                                               : FIND_QUEUE;
}

void topology_start(struct topology *topology)
{
    const struct subscription *subscription = topology->subscription;
    topology->step = subscription->exchange ? FIND_EXCHANGE : first_queue_step(subscription);
    topology->bound = 0;
    connection_open_channel(topology->connection, SOURCE_CHANNEL);
}

void topology_find_queue(struct topology *topology)
{
    connection_send(topology->connection, SOURCE_CHANNEL, AMQP_QUEUE_DECLARE_METHOD,
                    &(amqp_queue_declare_t){
                        .queue = amqp_cstring_bytes(topology->subscription->queue),
                        .passive = true,
                    });
}

static void ask(struct topology *topology)
{
    const struct subscription *subscription = topology->subscription;
    struct connection *connection = topology->connection;
    amqp_bytes_t exchange = bytes_of(slice_of(setting_value(subscription->exchange)));
    switch (topology->step) {
    case FIND_EXCHANGE:
    case DECLARE_EXCHANGE:
        connection_send(
            connection, SOURCE_CHANNEL, AMQP_EXCHANGE_DECLARE_METHOD,
            &(amqp_exchange_declare_t){
                .exchange = exchange,
                .type = bytes_of(option_choice(EXCHANGE_TYPES, subscription->exchange_type)),
                .passive = topology->step == FIND_EXCHANGE,
                .durable = true,
            });
        break;
    case FIND_QUEUE:
        topology_find_queue(topology);
        break;
    case DECLARE_QUEUE:
        queue_declare(connection, SOURCE_CHANNEL, subscription->queue, subscription->arguments,
                      subscription->argument_bytes);
        break;
    case BIND:
        connection_send(connection, SOURCE_CHANNEL, AMQP_QUEUE_BIND_METHOD,
                        &(amqp_queue_bind_t){
                            .queue = amqp_cstring_bytes(subscription->queue),
                            .exchange = exchange,
                            .routing_key = amqp_cstring_bytes(subscription->keys[topology->bound]),
                        });
        break;
    }
}

static void describe_refusal(const struct topology *topology, const amqp_channel_close_t *close,
                             struct error *error)
{
    const struct subscription *subscription = topology->subscription;
    bool missing = close->reply_code == AMQP_NOT_FOUND;
    struct slice reason = slice_of_bytes(close->reply_text);
    bool exchange = topology->step <= DECLARE_EXCHANGE;
    const char *kind = exchange ? "exchange" : "queue";
    const char *name = exchange ? subscription->exchange->value : subscription->queue;
    if (missing && (topology->step == FIND_EXCHANGE || topology->step == FIND_QUEUE))
        error_set(error, !subscription->wait.enabled, "%s %s does not exist%s", kind, name,
                  subscription->wait.enabled           ? " yet"
                  : subscription->declare && !exchange ? "; name an exchange to bind it to"
                                                       : "; create it, or set source_wait");
    else
        error_set(error, !missing, "cannot %s %s %s: %.*s%s",
                  topology->step == BIND ? "bind" : "declare", kind, name, (int)reason.size,
                  reason.data,
                  close->reply_code == AMQP_PRECONDITION_FAILED && topology->step == DECLARE_QUEUE
                      ? "; check queue_type and queue_arguments"
                      : "");
}

static void on_refusal(struct topology *topology, const amqp_channel_close_t *close)
{
    const struct subscription *subscription = topology->subscription;
    bool may_declare = topology->step == FIND_EXCHANGE
                           ? subscription->declares_exchange
                           : topology->step == FIND_QUEUE && subscription->declares_queue;
    if (close->reply_code == AMQP_NOT_FOUND && may_declare) {
        topology->step++;
        connection_send(topology->connection, SOURCE_CHANNEL, AMQP_CHANNEL_CLOSE_OK_METHOD,
                        &(amqp_channel_close_ok_t){0});
        connection_open_channel(topology->connection, SOURCE_CHANNEL);
        return;
    }
    struct error error;
    describe_refusal(topology, close, &error);
    connection_fail(topology->connection, &error);
}

bool topology_on_method(struct topology *topology, amqp_method_number_t method, const void *fields)
{
    if (method == AMQP_CHANNEL_CLOSE_METHOD) {
        on_refusal(topology, fields);
        return false;
    }
    if (method == AMQP_EXCHANGE_DECLARE_OK_METHOD)
        topology->step = first_queue_step(topology->subscription);
    else if (method == AMQP_QUEUE_DECLARE_OK_METHOD)
        topology->step = BIND;
    else if (method == AMQP_QUEUE_BIND_OK_METHOD)
        topology->bound++;
    else if (method != AMQP_CHANNEL_OPEN_OK_METHOD)
        return false;
    if (topology->step == BIND && topology->bound >= topology->subscription->key_count)
        return true;
    ask(topology);
    return false;
}
