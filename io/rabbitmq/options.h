#pragma once

#include "engine/sink.h"
#include "io/rabbitmq/endpoint.h"

enum unroutable {
    UNROUTABLE_PARK,
    UNROUTABLE_DROP,
};

struct rabbitmq_options {
    struct endpoint endpoint;
    struct setting *exchange;
    struct setting *routing_key;
    struct setting *queue;
    int queue_type;
    int unroutable;
    int exchange_type;
    bool exchange_durable;
    bool declare;
    bool declare_on_use;
    bool queues_may_reject;
    bool source_url; /* the URL is a source's, and so are its parameters */
};

extern const struct option_spec rabbitmq_options[];

bool rabbitmq_configure(struct sink_config *config, struct error *error);

/* The one exchange that all events go to, or null if it depends on the event or always exists. */
const char *rabbitmq_fixed_exchange(const struct sink_config *config);
/* Whether the name is one of the broker's own, which cannot be declared. */
bool rabbitmq_is_built_in(struct slice exchange);
struct slice rabbitmq_exchange_type(const struct rabbitmq_options *options);
