/* Opens the source's channel, and finds or declares its exchange, its queue and their bindings.
 *
 * What exists is taken as it is, which needs no right to configure it. Only a queue for which the
 * user gave a type or arguments is declared regardless, so that a mismatch is an error. */
#pragma once

#include "io/rabbitmq/connection.h"
#include "io/rabbitmq/subscription.h"

enum {
    SOURCE_CHANNEL = 1,
};

struct topology {
    struct connection *connection;
    const struct subscription *subscription;
    enum topology_step {
        FIND_EXCHANGE,
        DECLARE_EXCHANGE,
        FIND_QUEUE,
        DECLARE_QUEUE,
        BIND,
    } step;
    size_t bound;
};

void topology_start(struct topology *topology);
/* Returns true once all is in place. It may fail the connection instead. */
bool topology_on_method(struct topology *topology, amqp_method_number_t method, const void *fields);
/* The answer is a queue.declare-ok, with the number of messages that are ready. */
void topology_find_queue(struct topology *topology);
