/* Declares each exchange before its first use on a connection, on a channel of its own. A refusal
 * closes only that channel, and counts as an answer: the exchange then has other properties or may
 * not be declared, and publishing will tell whether it exists. */
#pragma once

#include "base/map.h"
#include "io/rabbitmq/connection.h"

struct declarer {
    struct connection *connection;
    struct map asked; /* by the hash of an exchange's name */
    bool open;
    bool waiting; /* for an answer; nothing may be published meanwhile */
};

/* Returns true if the exchange can be used now, and otherwise starts to wait. */
bool declarer_ensure(struct declarer *declarer, struct slice exchange);
void declarer_on_method(struct declarer *declarer, amqp_method_number_t method);
/* Some exchange has turned out to be missing. */
void declarer_forget(struct declarer *declarer);
/* The connection has closed. */
void declarer_reset(struct declarer *declarer);

/* With the type and durability of the connection's options. */
void exchange_declare(struct connection *connection, uint16_t channel, struct slice exchange,
                      bool passive);
