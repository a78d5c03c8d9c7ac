/* Decodes rows of PostgreSQL's binary COPY format. */
#pragma once

#include "engine/event.h"

/* Returns false unless the row has exactly `count` well-formed fields. */
bool row_split(struct slice row, struct slice *fields, size_t count);

/* A bigint field. Null reads as 0. */
int64_t row_integer(struct slice field);

/* A timestamptz field, in microseconds since 1970. Infinity and the like read as 0. */
int64_t row_time_us(struct slice field);
/* An integer that was cast to text. */
int64_t row_text_integer(struct slice field);

#define POSTGRES_EPOCH_US INT64_C(946684800000000) /* the year 2000 */

#define OUTBOX_CONTENT "topic, key, type, headers, payload, payload_bytes, created_at"
#define OUTBOX_COLUMNS "id, message_id, " OUTBOX_CONTENT
#define PARKED_COLUMNS OUTBOX_COLUMNS ", origin, CASE WHEN faulty THEN reason END"

enum outbox_column {
    COLUMN_ID,
    COLUMN_MESSAGE_ID,
    COLUMN_TOPIC,
    COLUMN_KEY,
    COLUMN_TYPE,
    COLUMN_HEADERS,
    COLUMN_PAYLOAD,
    COLUMN_PAYLOAD_BYTES,
    COLUMN_CREATED_AT,
    COLUMN_COUNT,
    COLUMN_ORIGIN = COLUMN_COUNT,
    COLUMN_FAULT,
    PARKED_COLUMN_COUNT,
};

/* A row that has been checked, and still lies where it was received. */
struct outbox_row {
    struct slice bytes;
    struct slice fields[PARKED_COLUMN_COUNT];
    size_t header_count;
    bool parked;
    bool any_json; /* its headers need not be spelled as jsonb */
};

/* A row of OUTBOX_COLUMNS. */
bool outbox_row_parse(struct outbox_row *row, struct slice bytes);
/* A row of PARKED_COLUMNS, where the message id and the headers are text. */
bool parked_row_parse(struct outbox_row *row, struct slice bytes);
/* How much memory the row needs as an event. */
size_t outbox_row_size(const struct outbox_row *row);
/* Copies the row to `memory`, which is aligned, and points the event at it. */
void outbox_row_to_event(const struct outbox_row *row, void *memory, struct event *event);
