#include "io/postgres/row.h"

#include <uuid/uuid.h>

#include "base/bytes.h"
#include "base/timestamp.h"
#include "codecs/json.h"
#include "codecs/json_reader.h"

enum {
    JSONB_VERSION = 1, /* the byte before the JSON text */
};

bool row_split(struct slice row, struct slice *fields, size_t count)
{
    if (row.size < 2 || load_be16(row.data) != count)
        return false;
    size_t used = 2;
    for (size_t i = 0; i < count; i++) {
        if (row.size - used < 4)
            return false;
        uint32_t size = load_be32(row.data + used);
        used += 4;
        fields[i] = size == UINT32_MAX ? (struct slice){0} : (struct slice){row.data + used, size};
        if (fields[i].size > row.size - used)
            return false;
        used += fields[i].size;
    }
    return used == row.size;
}

int64_t row_integer(struct slice field)
{
    return field.size == sizeof(int64_t) ? (int64_t)load_be64(field.data) : 0;
}

int64_t row_time_us(struct slice field)
{
    int64_t time_us = (int64_t)((uint64_t)row_integer(field) + POSTGRES_EPOCH_US);
    return field.data && timestamp_is_valid(time_us) ? time_us : 0;
}

int64_t row_text_integer(struct slice field)
{
    bool negative = field.size && *field.data == '-';
    uint64_t value = 0;
    for (size_t i = negative; i < field.size; i++)
        value = value * 10 + (field.data[i] - '0');
    return (int64_t)(negative ? -value : value);
}

static bool split(struct outbox_row *row, struct slice bytes, bool parked)
{
    row->bytes = bytes;
    row->parked = parked;
    row->any_json = false;
    return row_split(bytes, row->fields, parked ? PARKED_COLUMN_COUNT : COLUMN_COUNT) &&
           row->fields[COLUMN_ID].size == sizeof(int64_t) && row->fields[COLUMN_TOPIC].data;
}

static bool count_headers(struct outbox_row *row)
{
    struct slice headers = row->fields[COLUMN_HEADERS];
    ptrdiff_t count = headers.data ? json_count_members(headers) : 0;
    row->header_count = count;
    return count >= 0;
}

bool outbox_row_parse(struct outbox_row *row, struct slice bytes)
{
    if (!split(row, bytes, false) || row->fields[COLUMN_MESSAGE_ID].size != sizeof(uuid_t))
        return false;
    struct slice *headers = &row->fields[COLUMN_HEADERS];
    if (headers->data && (headers->size == 0 || headers->data[0] != JSONB_VERSION))
        return false;
    if (headers->data)
        *headers = slice_skip(*headers, 1);
    return count_headers(row);
}

/* An operator may have rewritten the headers, in any spelling. What the strict reader refuses, for
 * its depth or its encoding, is still as it came from the source. */
bool parked_row_parse(struct outbox_row *row, struct slice bytes)
{
    if (!split(row, bytes, true))
        return false;
    struct slice headers = row->fields[COLUMN_HEADERS];
    struct error error;
    row->any_json = headers.data && json_count_object(headers, &row->header_count, &error);
    return row->any_json || count_headers(row);
}

size_t outbox_row_size(const struct outbox_row *row)
{
    /* The one byte ends the last field, a parked event's fault, as a C string. */
    return row->header_count * sizeof(struct header) + row->bytes.size +
           (row->parked ? sizeof(struct origin) + 1 : UUID_STR_LEN);
}

static struct slice moved(const struct outbox_row *row, enum outbox_column column, const char *copy)
{
    struct slice field = row->fields[column];
    return field.data ? (struct slice){copy + (field.data - row->bytes.data), field.size} : field;
}

void outbox_row_to_event(const struct outbox_row *row, void *memory, struct event *event)
{
    struct header *headers = memory;
    char *own = (char *)(headers + row->header_count);
    char *copy = own + (row->parked ? sizeof(struct origin) : UUID_STR_LEN);
    char *end = slice_put(copy, row->bytes);
    if (row->parked) {
        *end = '\0';
        *(struct origin *)own = (struct origin){.name = moved(row, COLUMN_ORIGIN, copy),
                                                .fault = moved(row, COLUMN_FAULT, copy).data};
        event->origin = (struct origin *)own;
        event->message_id = moved(row, COLUMN_MESSAGE_ID, copy);
    } else {
        uuid_unparse_lower((const unsigned char *)row->fields[COLUMN_MESSAGE_ID].data, own);
        event->message_id = (struct slice){own, UUID_STR_LEN - 1};
    }
    event->id = (int64_t)load_be64(row->fields[COLUMN_ID].data);
    event->time_us = row_time_us(row->fields[COLUMN_CREATED_AT]);
    event->topic = moved(row, COLUMN_TOPIC, copy);
    event->key = moved(row, COLUMN_KEY, copy);
    event->type = moved(row, COLUMN_TYPE, copy);
    bool binary = row->fields[COLUMN_PAYLOAD_BYTES].data;
    event->payload = moved(row, binary ? COLUMN_PAYLOAD_BYTES : COLUMN_PAYLOAD, copy);
    event->headers = headers;
    event->header_count = row->header_count;
    if (row->header_count) {
        struct slice object = moved(row, COLUMN_HEADERS, copy);
        (row->any_json ? json_read_object : json_split_members)((char *)object.data, object.size,
                                                                headers);
    }
}
