/* librdkafka's producer. Making and destroying one blocks, and belongs in the blocking pool. */
#pragma once

#include "io/kafka/properties.h"

struct producer {
    rd_kafka_t *handle;
    rd_kafka_queue_t *queue; /* delivery reports, errors and log lines */
    kafka_partitioner *partitioner;
    size_t batch_events;
    size_t batch_bytes;
    bool lingers_by_choice; /* the user has set linger.ms */
    atomic_bool hurrying;
};

/* Returns a producer that has reached a broker, or null. */
struct producer *producer_connect(const struct sink_config *config, struct error *error);
/* Drops whatever is unacknowledged. Its topic handles must be gone. */
void producer_destroy(struct producer *producer);
/* Has what was produced sent without lingering. This one is for the core, and does not block. */
void producer_hurry(struct producer *producer, struct core *core);

/* Whether an error event says that the broker refused our credentials or we refused its. */
bool producer_login_failed(rd_kafka_resp_err_t code);
