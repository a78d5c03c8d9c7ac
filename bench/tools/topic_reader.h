/* Reads every partition of a Kafka topic from its beginning, through an audit.
 * Owned by one thread. */
#pragma once

#include "audit.h"

#include <librdkafka/rdkafka.h>

struct topic_reader {
    rd_kafka_t *consumer;
    rd_kafka_topic_t *topic;
    rd_kafka_queue_t *queue;
    int partitions;
    struct audit *audit;
};

struct arrival {
    int64_t number;
    int64_t timestamp_ms;
};

struct topic_reader topic_reader_open(const char *servers, const char *topic, int partitions,
                                      int64_t count);
void topic_reader_close(struct topic_reader *reader);

/* Waits for the next event. A long silence ends the process. */
struct arrival topic_reader_next(struct topic_reader *reader);
