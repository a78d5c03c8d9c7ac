#include "io/postgres/row.h"

#include <uuid/uuid.h>

#include "base/bytes.h"
#include "codecs/json.h"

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

bool outbox_row_parse(struct outbox_row *row, struct slice bytes)
{
    struct slice *fields = row->fields;
    row->bytes = bytes;
    row->header_count = 0;
    if (!row_split(bytes, fields, COLUMN_COUNT) || fields[COLUMN_ID].size != sizeof(int64_t) ||
        fields[COLUMN_MESSAGE_ID].size != sizeof(uuid_t) || !fields[COLUMN_TOPIC].data)
        return false;
    struct slice *headers = &fields[COLUMN_HEADERS];
    if (!headers->data)
        return true;
    if (headers->size == 0 || headers->data[0] != JSONB_VERSION)
        return false;
    *headers = (struct slice){headers->data + 1, headers->size - 1};
    ptrdiff_t count = json_count_members(*headers);
    row->header_count = count;
    return count >= 0;
}

size_t outbox_row_size(const struct outbox_row *row)
{
    return row->header_count * sizeof(struct header) + UUID_STR_LEN + row->bytes.size;
}

static struct slice moved(const struct outbox_row *row, enum outbox_column column, const char *copy)
{
    struct slice field = row->fields[column];
    return field.data ? (struct slice){copy + (field.data - row->bytes.data), field.size} : field;
}

void outbox_row_to_event(const struct outbox_row *row, void *memory, struct event *event)
{
    struct header *headers = memory;
    char *message_id = (char *)(headers + row->header_count);
    char *copy = message_id + UUID_STR_LEN;
    slice_put(copy, row->bytes);
    uuid_unparse_lower((const unsigned char *)row->fields[COLUMN_MESSAGE_ID].data, message_id);

    event->id = (int64_t)load_be64(row->fields[COLUMN_ID].data);
    event->message_id = (struct slice){message_id, UUID_STR_LEN - 1};
    event->topic = moved(row, COLUMN_TOPIC, copy);
    event->key = moved(row, COLUMN_KEY, copy);
    event->type = moved(row, COLUMN_TYPE, copy);
    bool binary = row->fields[COLUMN_PAYLOAD_BYTES].data;
    event->payload = moved(row, binary ? COLUMN_PAYLOAD_BYTES : COLUMN_PAYLOAD, copy);
    event->headers = headers;
    event->header_count = row->header_count;
    if (row->header_count) {
        struct slice object = moved(row, COLUMN_HEADERS, copy);
        json_split_members((char *)object.data, object.size, headers);
    }
}
