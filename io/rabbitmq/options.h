#pragma once

#include "engine/sink.h"

enum {
    AMQP_PLAIN_PORT = 5672,
    AMQP_TLS_PORT = 5671,
};

enum rabbitmq_auth {
    AUTH_PLAIN,
    AUTH_EXTERNAL,
};

enum unroutable {
    UNROUTABLE_PARK,
    UNROUTABLE_DROP,
};

struct rabbitmq_options {
    struct setting *exchange;
    struct setting *routing_key;
    struct setting *password;
    struct setting *ca_file;
    struct setting *cert_file;
    struct setting *key_file;
    int auth;
    int unroutable;
    int exchange_type;
    bool exchange_durable;
    bool declare;
    bool declare_on_use;
    bool queues_may_reject;
    int64_t heartbeat_us;
};

extern const struct option_spec rabbitmq_options[];

bool rabbitmq_configure(struct sink_config *config, struct error *error);

/* The one exchange that all events go to, or null if it depends on the event or always exists. */
const char *rabbitmq_fixed_exchange(const struct sink_config *config);
/* Whether the name is one of the broker's own, which cannot be declared. */
bool rabbitmq_is_built_in(struct slice exchange);
struct slice rabbitmq_exchange_type(const struct rabbitmq_options *options);
