#include <stdalign.h>

#include "base/bytes.h"
#include "bench/micro/harness.h"
#include "io/postgres/row.h"

static void decode_rows(size_t count, struct slice headers)
{
    static const char zeros[256];
    const struct slice fields[COLUMN_COUNT] = {
        [COLUMN_ID] = {zeros, 8},
        [COLUMN_MESSAGE_ID] = {zeros, 16},
        [COLUMN_TOPIC] = SLICE("orders"),
        [COLUMN_KEY] = SLICE("order:123456"),
        [COLUMN_TYPE] = SLICE("OrderPlaced"),
        [COLUMN_HEADERS] = headers,
        [COLUMN_PAYLOAD] = {zeros, sizeof zeros},
    };
    char bytes[1024];
    char *end = store_be16(bytes, COLUMN_COUNT);
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        end = slice_put(store_be32(end, fields[i].data ? fields[i].size : UINT32_MAX), fields[i]);

    alignas(struct header) char memory[2048];
    for (size_t i = 0; i < count; i++) {
        struct outbox_row row;
        struct event event;
        invariant(outbox_row_parse(&row, (struct slice){bytes, end - bytes}));
        outbox_row_to_event(&row, memory, &event);
        micro_keep(&event);
    }
}

static void without_headers(size_t count)
{
    decode_rows(count, (struct slice){0});
}

static void with_headers(size_t count)
{
    decode_rows(count, SLICE("\x01{\"tenant\": \"acme\", \"attempt\": 1, \"traceparent\": "
                             "\"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01\"}"));
}

const struct micro row_micros[] = {
    {"rows/no_headers", without_headers},
    {"rows/three_headers", with_headers},
    {0},
};
