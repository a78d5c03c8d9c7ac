/* What a Kafka source's URL and options ask for. */
#pragma once

#include "engine/source.h"
#include "io/kafka/properties.h"
#include "io/runtime/reconnect.h"

struct membership {
    int starts_now;
    int64_t handover_timeout_us;
    struct source_wait wait;
    struct setting *properties;

    /* From configure. */
    char *group;
    rd_kafka_topic_partition_list_t *topics;
    struct setting *dead_letters;
};

extern const struct option_spec membership_options[];

bool membership_configure(struct source_config *config, struct error *error);
void membership_unconfigure(struct source_config *config);
/* A consumer's. Like kafka_finish_conf, it may block or return null. */
rd_kafka_conf_t *membership_make_conf(const struct source_config *config, struct error *error);
