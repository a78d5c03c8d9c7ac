/* An event as a Kafka record, and what a broker's refusal of one means. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "engine/message.h"

/* The body is not copied, so the event must stay put until its report, which points to it. */
rd_kafka_resp_err_t record_produce(rd_kafka_t *client, rd_kafka_topic_t *topic, struct event *event,
                                   int64_t now_ms);

enum fault {
    FAULT_OUTAGE,
    FAULT_SIZE,
    FAULT_RECORD,
    FAULT_TOPIC,
};

enum fault record_fault(const struct event *event, rd_kafka_resp_err_t code);
