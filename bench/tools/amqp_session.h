/* A blocking rabbitmq-c connection with one open channel. Any failure ends the process. */
#pragma once

#include <amqp.h>

enum {
    SESSION_CHANNEL = 1,
};

/* Parsing overwrites the URL. */
amqp_connection_state_t session_open(char *url);
void session_close(amqp_connection_state_t session);

void session_consume(amqp_connection_state_t session, const char *queue, uint16_t prefetch);

/* Checks the reply to the latest synchronous method. */
void session_check(amqp_connection_state_t session, const char *action);
