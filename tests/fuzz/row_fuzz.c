/* Binary COPY rows: the fields make up the whole row, and the event fits the size promised. */
#include <uuid/uuid.h>

#include "base/bytes.h"
#include "io/postgres/row.h"
#include "tests/fuzz/fuzz.h"

static void check_split(struct slice input, struct slice *fields, size_t count)
{
    if (!row_split(input, fields, count))
        return;
    char *again = allocate(input.size);
    char *out = store_be16(again, count);
    for (size_t i = 0; i < count; i++)
        out = fields[i].data ? slice_put(store_be32(out, fields[i].size), fields[i])
                             : store_be32(out, UINT32_MAX);
    invariant(slice_equal((struct slice){again, out - again}, input));
    free(again);
}

static void check_event(const struct outbox_row *row, const struct slice *fields)
{
    size_t size = outbox_row_size(row);
    char *memory = allocate(size);
    struct event event = {0};
    outbox_row_to_event(row, memory, &event);
    invariant((uint64_t)event.id == load_be64(fields[COLUMN_ID].data));
    invariant(event.topic.data && same_slice(event.topic, fields[COLUMN_TOPIC]));
    invariant(same_slice(event.key, fields[COLUMN_KEY]));
    invariant(same_slice(event.type, fields[COLUMN_TYPE]));
    bool binary = fields[COLUMN_PAYLOAD_BYTES].data;
    invariant(same_slice(event.payload, fields[binary ? COLUMN_PAYLOAD_BYTES : COLUMN_PAYLOAD]));
    uuid_t id;
    if (row->parked) {
        invariant(same_slice(event.message_id, fields[COLUMN_MESSAGE_ID]));
        invariant(same_slice(event.origin->name, fields[COLUMN_ORIGIN]));
        struct slice fault = fields[COLUMN_FAULT];
        invariant(same_text(event.origin->fault, fault.data ? fuzz_text(fault) : NULL));
    } else {
        invariant(uuid_parse(fuzz_text(event.message_id), id) == 0);
        invariant(slice_equal((struct slice){(char *)id, sizeof id}, fields[COLUMN_MESSAGE_ID]));
    }
    for (size_t i = 0; i < event.header_count; i++) {
        const struct header *header = &event.headers[i];
        invariant(header->name.data > memory);
        invariant(header->value.data + header->value.size <= memory + size);
    }
    free(memory);
}

void fuzz(struct slice input)
{
    struct slice fields[PARKED_COLUMN_COUNT];
    for (size_t count = 0; count <= PARKED_COLUMN_COUNT; count++)
        check_split(input, fields, count);
    struct outbox_row row;
    if (outbox_row_parse(&row, input) || parked_row_parse(&row, input))
        check_event(&row, fields);
}
