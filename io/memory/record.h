/* An event as the in-memory outbox and queue keep it: one block without pointers into itself. The
 * fixed part is followed by a record_header for each header, and then by all of the texts. */
#pragma once

#include "engine/event.h"
#include "io/memory/box.h"

enum record_field {
    RECORD_ID,
    RECORD_TOPIC,
    RECORD_KEY,
    RECORD_TYPE,
    RECORD_PAYLOAD,
    RECORD_FIELDS,
};

#define RECORD_NULL UINT32_MAX /* as a size */
#define RECORD_BYTES_MAX ((size_t)GIB)

struct record {
    /* The journal's. */
    uint64_t settled; /* a bit for each subscription */
    struct record *next_dispatched;
    int64_t dispatched_us;
    uint32_t offset; /* in its chunk */
    bool removed;

    bool unique; /* deduplication must let it pass */
    int64_t time_us;
    uint32_t size; /* in all, and a multiple of 8 */
    uint32_t header_count;
    uint32_t sizes[RECORD_FIELDS];
    struct record_header {
        uint32_t name_size;
        uint32_t value_size;
        enum header_type type;
    } headers[];
};

static inline char *record_text(const struct record *record)
{
    return (char *)(record->headers + record->header_count);
}

static inline size_t record_size(size_t header_count, size_t text_size)
{
    return round_up(offsetof(struct record, headers) + header_count * sizeof(struct record_header) +
                        text_size,
                    sizeof(uint64_t));
}

/* Writes the next text, and returns its end. Fields come first, in order, and then the headers. */
static inline char *record_put(char *out, uint32_t *size, struct slice text)
{
    *size = text.data ? text.size : RECORD_NULL;
    return text.data ? slice_put(out, text) : out;
}

static inline char *record_put_header(char *out, struct record_header *place, struct header header)
{
    place->type = header.type;
    out = record_put(out, &place->name_size, header.name);
    return record_put(out, &place->value_size, header.value);
}

static inline struct slice record_take(const char **text, uint32_t size)
{
    if (size == RECORD_NULL)
        return (struct slice){0};
    *text += size;
    return (struct slice){*text - size, size};
}

static inline struct slice record_id(const struct record *record)
{
    const char *text = record_text(record);
    return record_take(&text, record->sizes[RECORD_ID]);
}

static inline size_t record_text_size(const struct record *record)
{
    return (const char *)record + record->size - record_text(record);
}

static inline size_t record_unpacked_size(const struct record *record)
{
    return record->header_count * sizeof(struct header) + record_text_size(record);
}

/* Copies it to `memory`, which is aligned, and points the event at the copy. */
static inline void record_unpack(const struct record *record, void *memory, struct event *event)
{
    struct header *headers = memory;
    const char *text =
        memcpy(headers + record->header_count, record_text(record), record_text_size(record));
    event->message_id = record_take(&text, record->sizes[RECORD_ID]);
    event->topic = record_take(&text, record->sizes[RECORD_TOPIC]);
    event->key = record_take(&text, record->sizes[RECORD_KEY]);
    event->type = record_take(&text, record->sizes[RECORD_TYPE]);
    event->payload = record_take(&text, record->sizes[RECORD_PAYLOAD]);
    for (size_t i = 0; i < record->header_count; i++) {
        headers[i].name = record_take(&text, record->headers[i].name_size);
        headers[i].value = record_take(&text, record->headers[i].value_size);
        headers[i].type = record->headers[i].type;
    }
    event->headers = headers;
    event->header_count = record->header_count;
    event->time_us = record->time_us;
    event->unique = record->unique;
}
