/* What librdkafka's producers and consumers have in common. */
#pragma once

#include "io/kafka/properties.h"

struct client {
    rd_kafka_t *handle;
    rd_kafka_queue_t *queue; /* delivery reports, errors and log lines */
};

/* Takes the configuration, also on failure. */
bool client_create(struct client *client, rd_kafka_type_t type, rd_kafka_conf_t *conf,
                   struct error *error);
void client_empty_queue(rd_kafka_queue_t *queue);

/* Blocks until a broker answers, and asks it about the topic, unless that is null. Returns null on
 * failure. */
const struct rd_kafka_metadata *client_look_up(const struct client *client, const char *name,
                                               struct error *error);
/* A missing topic is a permanent error, unless the user has set the option to wait for it. */
bool client_judge_topic(const rd_kafka_metadata_topic_t *topic, const char *wait_option, bool wait,
                        struct error *error);

/* Whether an error event says that the broker refused our credentials or we refused its. */
bool client_login_failed(rd_kafka_resp_err_t code);
/* The text of a log event, if users should be warned of it. Writes debug lines itself. */
const char *client_warning_in(rd_kafka_event_t *event, const struct log *log);
