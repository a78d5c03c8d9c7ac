/* Takes a consumer's records off their queue, a handful at a time, and makes events of them.
 * Owned by the reader's core. */
#pragma once

#include "base/buffer.h"
#include "codecs/inbound.h"
#include "io/kafka/offsets.h"

enum {
    INTAKE_RECORDS = 128,
};

struct intake {
    struct reader *reader;
    struct offsets *offsets;
    struct inbound *inbound;
    struct buffer headers;
    int64_t last_id;
    size_t event_size; /* the last one's, as a guess at the next */

    rd_kafka_message_t *records[INTAKE_RECORDS];
    size_t next;
    size_t count;
    size_t decoded_size; /* not 0 while the next record is in the decoder's hand */

    /* Records come in runs of one partition. */
    const rd_kafka_topic_t *recent_topic;
    struct cursor *recent;

    /* For the caller to read and reset. */
    size_t taken_records;
    size_t taken_bytes;
    rd_kafka_resp_err_t trouble;
    struct error error;
};

enum intake_result {
    INTAKE_EMPTY,
    INTAKE_NO_ROOM,
    INTAKE_MORE,
    INTAKE_TROUBLE, /* librdkafka has reported an error; there may be more */
};

void intake_open(struct intake *intake, struct reader *reader, struct offsets *offsets);
void intake_close(struct intake *intake);
enum intake_result intake_run(struct intake *intake, rd_kafka_queue_t *queue);
/* Drops the records in hand whose partitions are no longer owned. */
void intake_sift(struct intake *intake);
