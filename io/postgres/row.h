/* Decodes rows of PostgreSQL's binary COPY format. */
#pragma once

#include "engine/event.h"

/* Returns false unless the row has exactly `count` well-formed fields. */
bool row_split(struct slice row, struct slice *fields, size_t count);

/* A bigint field. Null reads as 0. */
int64_t row_integer(struct slice field);

#define OUTBOX_COLUMNS "id, message_id, topic, key, type, headers, payload, payload_bytes"

enum outbox_column {
    COLUMN_ID,
    COLUMN_MESSAGE_ID,
    COLUMN_TOPIC,
    COLUMN_KEY,
    COLUMN_TYPE,
    COLUMN_HEADERS,
    COLUMN_PAYLOAD,
    COLUMN_PAYLOAD_BYTES,
    COLUMN_COUNT,
};

/* A row of OUTBOX_COLUMNS that has been checked, and still lies where it was received. */
struct outbox_row {
    struct slice bytes;
    struct slice fields[COLUMN_COUNT];
    size_t header_count;
};

bool outbox_row_parse(struct outbox_row *row, struct slice bytes);
/* How much memory the row needs as an event. */
size_t outbox_row_size(const struct outbox_row *row);
/* Copies the row to `memory`, which is aligned, and points the event at it. */
void outbox_row_to_event(const struct outbox_row *row, void *memory, struct event *event);
