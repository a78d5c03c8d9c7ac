/* Declares each exchange before its first use on a connection, on a channel of its own. A refusal
 * closes only that channel, and counts as an answer: the exchange then has other properties or may
 * not be declared, and publishing will tell whether it exists. A sink that sends straight to a
 * queue declares that instead. */
#pragma once

#include "base/map.h"
#include "io/rabbitmq/connection.h"
#include "io/rabbitmq/options.h"

struct declarer {
    struct connection *connection;
    const struct rabbitmq_options *options;
    struct map asked; /* by the hash of an exchange's name */
    bool open;
    bool waiting; /* for an answer; nothing may be published meanwhile */
};

/* Returns true if the exchange can be used now, and otherwise starts to wait. */
bool declarer_ensure(struct declarer *declarer, struct slice exchange);
void declarer_on_method(struct declarer *declarer, amqp_method_number_t method);
/* Some exchange or queue has turned out to be missing. */
void declarer_forget(struct declarer *declarer);
/* The connection has closed. */
void declarer_reset(struct declarer *declarer);

void exchange_declare(struct connection *connection, uint16_t channel, struct slice exchange,
                      const struct rabbitmq_options *options, bool passive);
/* As durable. The arguments take at most `argument_bytes`, besides the type's. */
void queue_declare(struct connection *connection, uint16_t channel, const char *queue,
                   amqp_table_t arguments, size_t argument_bytes);
/* Takes an index into QUEUE_TYPES. Returns how many entries it wrote: none for the default. */
int queue_type_argument(int type, amqp_table_entry_t *entry);
