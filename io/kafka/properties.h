/* Turns a sink's URL and options into librdkafka's configuration. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "engine/sink.h"

#define KAFKA_LINGER_MS 1
struct kafka_options {
    struct setting *topic;
    struct setting *properties;
};

extern const struct option_spec kafka_options[];

bool kafka_configure(struct sink_config *config, struct error *error);

/* Reads secret files afresh, so it may block. Returns null if a property is refused. */
rd_kafka_conf_t *kafka_make_conf(const struct sink_config *config, struct error *error);

typedef int32_t kafka_partitioner(const rd_kafka_topic_t *topic, const void *key, size_t key_size,
                                  int32_t partition_count, void *topic_opaque,
                                  void *message_opaque);

/* The configured partitioner, for events that have a key. Null if it ignores keys. */
kafka_partitioner *kafka_partitioner_of(const rd_kafka_conf_t *conf);

/* Whether the property's value starts with the text, in any letter case. */
bool kafka_value_starts(const rd_kafka_conf_t *conf, const char *property, const char *prefix);
long kafka_number(const rd_kafka_conf_t *conf, const char *property);

/* Returns false if Kafka allows no topic of this name. */
bool kafka_check_topic_name(struct slice name, struct error *error);
