/* The source's settings. Most are lines of the pipeline's map `rabbitmq`, or parameters of the URL,
 * since as flags they would hide the sink's of the same names. */
#pragma once

#include <amqp.h>

#include "engine/source.h"
#include "io/rabbitmq/endpoint.h"
#include "io/runtime/reconnect.h"

struct subscription {
    struct endpoint endpoint;
    struct source_wait wait;
    struct setting *map;
    struct setting *queue_name;
    struct setting *exchange;
    struct setting *binding_keys;
    struct setting *queue_arguments;
    int exchange_type;
    int queue_type;
    bool declare;
    int64_t prefetch;

    /* From configure. */
    char *queue;
    bool declares_queue;
    bool declares_exchange;
    const char **keys;
    size_t key_count;
    amqp_table_t arguments;
    size_t argument_bytes; /* at least what they take on the wire */
    struct arena *arena;
    struct setting *parameters;
    struct setting *dead_letters;
};

extern const struct option_spec subscription_options[];

bool subscription_configure(struct source_config *config, struct error *error);
void subscription_release(struct source_config *config);
