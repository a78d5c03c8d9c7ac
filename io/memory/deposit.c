#include "io/memory/deposit.h"

#include <uuid/uuid.h>

#include "base/timestamp.h"

enum {
    COUNTER_DIGITS = 12, /* a UUID's last group */
    HEADERS_MAX = 65535,
};

struct events {
    struct supply supply;
    struct journal *journal;
    const struct baton_event *events;
    int64_t time_us;
};

/* A random UUID with a counter in its last group, since a new one for each event costs too much. */
static char *put_new_id(struct journal *journal, char *out)
{
    uint64_t counter = journal->ids_made++ & ((UINT64_C(1) << 4 * COUNTER_DIGITS) - 1);
    if (counter == 0) {
        uuid_t random;
        uuid_generate_random(random);
        uuid_unparse_lower(random, journal->id_pattern);
    }
    memcpy(out, journal->id_pattern, UUID_BYTES);
    for (size_t i = 1; i <= COUNTER_DIGITS; i++, counter >>= 4)
        out[UUID_BYTES - i] = "0123456789abcdef"[counter & 15];
    return out + UUID_BYTES;
}

/* Capped, so that no sum of them overflows. */
static size_t size_of(struct baton_bytes bytes)
{
    return MIN(box_slice(bytes).size, RECORD_BYTES_MAX);
}

static size_t measure(const struct supply *supply, size_t index)
{
    const struct baton_event *event = &((const struct events *)supply)->events[index];
    size_t id_size = size_of(event->id);
    size_t size = (id_size ? id_size : UUID_BYTES) + size_of(event->topic) + size_of(event->key) +
                  size_of(event->type) + size_of(event->payload);
    for (size_t i = 0; i < event->header_count; i++)
        size += size_of(event->headers[i].name) + size_of(event->headers[i].value);
    return record_size(event->header_count, size);
}

static void write_record(const struct supply *supply, size_t index, struct record *record)
{
    const struct events *events = (const struct events *)supply;
    const struct baton_event *event = &events->events[index];
    record->header_count = event->header_count;
    record->time_us = event->time_us ? event->time_us : events->time_us;
    record->unique = size_of(event->id) == 0;
    record->sizes[RECORD_ID] = UUID_BYTES;
    char *out = record_text(record);
    out = record->unique ? put_new_id(events->journal, out)
                         : record_put(out, &record->sizes[RECORD_ID], box_slice(event->id));
    out = record_put(out, &record->sizes[RECORD_TOPIC], box_slice(event->topic));
    out = record_put(out, &record->sizes[RECORD_KEY], box_slice(event->key));
    out = record_put(out, &record->sizes[RECORD_TYPE], box_slice(event->type));
    out = record_put(out, &record->sizes[RECORD_PAYLOAD], box_slice(event->payload));
    for (size_t i = 0; i < event->header_count; i++) {
        const struct baton_header *header = &event->headers[i];
        out = record_put_header(
            out, &record->headers[i],
            (struct header){box_slice(header->name), box_slice(header->value), HEADER_TEXT});
    }
}

static const char *find_fault(const struct baton_event *event)
{
    if (size_of(event->topic) == 0)
        return "it has no topic";
    if (event->time_us && !timestamp_is_valid(event->time_us))
        return "its time_us is not in the years 1 to 9999";
    if (event->header_count > HEADERS_MAX)
        return "it has more than 65535 headers";
    if (event->header_count && !event->headers)
        return "it has a header_count, but no headers";
    for (size_t i = 0; i < event->header_count; i++)
        if (!event->headers[i].name.data)
            return "one of its headers has no name";
    return NULL;
}

bool deposit_events(struct journal *journal, const struct baton_event *events, size_t count,
                    struct baton_error *error)
{
    struct events all = {{count, 0, measure, write_record}, journal, events, 0};
    for (size_t i = 0; i < count; i++) {
        const char *fault = events ? find_fault(&events[i]) : "it is null";
        size_t size = fault ? 0 : measure(&all.supply, i);
        if (fault || size > RECORD_BYTES_MAX)
            return public_fail(error, "the in-memory %s cannot take event %zu of %zu: %s",
                               box_kind_name(journal->box.kind), i + 1, count,
                               fault ? fault : "it is larger than 1 GiB");
        all.supply.bytes += size;
        if (!events[i].time_us && !all.time_us)
            all.time_us = timestamp_now_us();
    }
    return journal_add(journal, &all.supply, error);
}
