#include "io/kafka/intake.h"

#include "codecs/number.h"
#include "engine/pipeline.h"

enum {
    PREFETCH_RECORDS = 2,
    PREFETCH_BYTES_MAX = 512,
};

void intake_open(struct intake *intake, struct reader *reader, struct offsets *offsets)
{
    *intake = (struct intake){
        .reader = reader,
        .offsets = offsets,
        .inbound = inbound_open(reader_config(reader)->source.decoding),
    };
}

void intake_close(struct intake *intake)
{
    inbound_close(intake->inbound);
    buffer_free(&intake->headers);
}

static struct cursor *cursor_of(struct intake *intake, const rd_kafka_message_t *record)
{
    if (!record->rkt)
        return NULL;
    if (!intake->recent || record->rkt != intake->recent_topic ||
        record->partition != intake->recent->partition) {
        intake->recent_topic = record->rkt;
        intake->recent =
            offsets_find(intake->offsets, rd_kafka_topic_name(record->rkt), record->partition);
    }
    return intake->recent;
}

void intake_sift(struct intake *intake)
{
    intake->recent = NULL;
    intake->decoded_size = 0;
    size_t kept = 0;
    for (size_t i = intake->next; i < intake->count; i++) {
        if (cursor_of(intake, intake->records[i]))
            intake->records[kept++] = intake->records[i];
        else
            rd_kafka_message_destroy(intake->records[i]);
    }
    intake->next = 0;
    intake->count = kept;
}

static void read_headers(struct intake *intake, const rd_kafka_message_t *record,
                         struct message *message)
{
    rd_kafka_headers_t *headers;
    if (rd_kafka_message_headers(record, &headers))
        return;
    size_t count = message->header_count = rd_kafka_header_cnt(headers);
    message->headers = (void *)buffer_reserve(&intake->headers, count * sizeof(struct header));
    for (size_t i = 0; i < count; i++) {
        const char *name;
        const void *value;
        size_t size;
        rd_kafka_header_get_all(headers, i, &name, &value, &size);
        message->headers[i] = (struct header){slice_of(name), {value, size}, HEADER_TEXT};
    }
}

static void decode(struct intake *intake, const rd_kafka_message_t *record, struct cursor *cursor)
{
    int64_t time_ms = rd_kafka_message_timestamp(record, NULL);
    bool has_time = time_ms >= 0 && time_ms <= INT64_MAX / MILLISECOND;
    char *place_end = number_put_signed(cursor->place + cursor->place_size, record->offset);
    struct received received = {
        .wire = WIRE_KAFKA,
        .message = {.body = {record->payload, record->len},
                    .key = {record->key, record->key_len},
                    .has_time = has_time,
                    .time_us = has_time ? time_ms * MILLISECOND : 0},
        .topic = cursor->topic,
        .place = {cursor->place, place_end - cursor->place},
    };
    read_headers(intake, record, &received.message);
    intake->decoded_size = sizeof(struct receipt) + inbound_take(intake->inbound, &received);
}

static bool submit(struct intake *intake, const rd_kafka_message_t *record, struct cursor *cursor)
{
    if (!intake->decoded_size)
        decode(intake, record, cursor);
    struct event *event = reader_add(intake->reader, intake->decoded_size);
    if (!event)
        return false;
    intake->event_size = intake->decoded_size;
    intake->decoded_size = 0;
    struct receipt *receipt = event_bytes(event);
    inbound_put(intake->inbound, receipt + 1, event);
    event->id = ++intake->last_id;
    offsets_add(intake->offsets, cursor, receipt, record->offset);
    reader_submit(intake->reader, event);
    return true;
}

/* Returns false if the record must wait for room. */
static bool take(struct intake *intake, const rd_kafka_message_t *record)
{
    struct cursor *cursor = cursor_of(intake, record);
    if (record->err && record->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        intake->trouble = record->err;
        error_set(&intake->error, false, "%s", rd_kafka_message_errstr(record));
    } else if (cursor && record->err) {
        /* So that a group shows no lag behind a transaction's marker. */
        offsets_reach(intake->offsets, cursor, record->offset);
    } else if (cursor && record->offset >= cursor->end) {
        offsets_catch_up(intake->offsets, cursor);
    } else if (cursor) {
        return submit(intake, record, cursor);
    }
    return true;
}

/* Another thread wrote the record's bytes, a while ago. Its headers lie right behind its value. */
static void prefetch(const rd_kafka_message_t *record)
{
    const char *value = record->payload;
    size_t size = MIN(record->len + CACHE_LINE_BYTES, PREFETCH_BYTES_MAX);
    for (size_t offset = 0; value && offset <= size; offset += CACHE_LINE_BYTES)
        __builtin_prefetch(value + offset);
}

enum intake_result intake_run(struct intake *intake, rd_kafka_queue_t *queue)
{
    if (intake->next == intake->count) {
        size_t room = reader_room(intake->reader, INTAKE_RECORDS, 0, intake->event_size);
        if (!room)
            return INTAKE_NO_ROOM;
        ssize_t count = rd_kafka_consume_batch_queue(queue, 0, intake->records, room);
        if (count <= 0)
            return INTAKE_EMPTY;
        intake->next = 0;
        intake->count = count;
        intake->taken_records += count;
        intake->recent = NULL; /* a topic's handle lasts only while it has records */
    }
    while (intake->next < intake->count && !intake->trouble) {
        rd_kafka_message_t *record = intake->records[intake->next];
        if (intake->next + PREFETCH_RECORDS < intake->count)
            prefetch(intake->records[intake->next + PREFETCH_RECORDS]);
        if (!take(intake, record))
            return INTAKE_NO_ROOM;
        intake->next++;
        intake->taken_bytes += record->len;
        rd_kafka_message_destroy(record);
    }
    return intake->trouble ? INTAKE_TROUBLE : INTAKE_MORE;
}
