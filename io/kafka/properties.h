/* Turns a URL and options into librdkafka's configuration. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "base/url.h"
#include "engine/sink.h"

#define KAFKA_LINGER_MS 1

struct kafka_property {
    const char *name;
    const char *value;
    const char *stake; /* what any other value would cost; null if users may change it */
};

/* How one kind of client is set up. */
struct kafka_profile {
    const struct kafka_property *properties; /* the last has no name */
    int events;
    /* What a configuration would cost in other ways than by those properties, or null. */
    const char *(*stake)(const rd_kafka_conf_t *conf);
};

/* The profile's configuration, before the user's. */
rd_kafka_conf_t *kafka_begin_conf(const struct kafka_profile *profile);
/* For a value that is known to be good. */
void kafka_set(rd_kafka_conf_t *conf, const char *name, const char *value);
/* Adds what the user has written, but for a source's parameter `group`. Reads secret files afresh,
 * so it may block. If a property is refused, it destroys the configuration and returns null. */
rd_kafka_conf_t *kafka_finish_conf(rd_kafka_conf_t *conf, const struct kafka_profile *profile,
                                   const struct setting *url, bool of_source,
                                   const struct setting *properties, struct error *error);
/* "kafka://HOSTS/TOPIC", for the caller to free. The topic may be null. */
char *kafka_label(const struct url *url, const char *topic);

struct kafka_options {
    struct setting *topic;
    struct setting *properties;
    bool source_url; /* it takes a source's dead letters; see dead_letters.h */
};

static inline bool kafka_serves_source(const struct sink_config *config)
{
    return ((const struct kafka_options *)config->options)->source_url;
}

extern const struct option_spec kafka_options[];

bool kafka_configure(struct sink_config *config, struct error *error);

/* A producer's. Like kafka_finish_conf, it may block or return null. */
rd_kafka_conf_t *kafka_make_conf(const struct sink_config *config, struct error *error);

typedef int32_t kafka_partitioner(const rd_kafka_topic_t *topic, const void *key, size_t key_size,
                                  int32_t partition_count, void *topic_opaque,
                                  void *message_opaque);

/* The configured partitioner, for events that have a key. Null if it ignores keys. */
kafka_partitioner *kafka_partitioner_of(const rd_kafka_conf_t *conf);

/* Whether the property's value starts with the text, in any letter case. */
bool kafka_value_starts(const rd_kafka_conf_t *conf, const char *property, const char *prefix);
bool kafka_is_set(const rd_kafka_conf_t *conf, const char *property);
long kafka_number(const rd_kafka_conf_t *conf, const char *property);

/* Returns false if Kafka allows no topic of this name. */
bool kafka_check_topic_name(struct slice name, struct error *error);
