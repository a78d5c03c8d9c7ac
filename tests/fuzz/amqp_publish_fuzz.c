/* Published messages: rabbitmq-c's decoders read back the event, unless AMQP cannot carry it. */
#include "base/bytes.h"
#include "io/rabbitmq/frame.h"
#include "tests/fuzz/fuzz.h"

enum {
    CHANNEL = 2,
    BODY_FRAME_BYTES_MAX = 64, /* small, so that short bodies are split too */
};

static struct slice take_frame(struct slice *rest, uint8_t type, size_t size_max)
{
    struct frame frame;
    ssize_t size = frame_parse(*rest, size_max, &frame);
    invariant(size > 0 && frame.type == type && frame.channel == CHANNEL);
    *rest = (struct slice){rest->data + size, rest->size - size};
    return frame.payload;
}

static amqp_bytes_t after(struct slice payload, size_t size)
{
    return bytes_of((struct slice){payload.data + size, payload.size - size});
}

static bool holds(amqp_bytes_t bytes, struct slice expected)
{
    return slice_equal(slice_of_bytes(bytes), expected);
}

static void check_method(struct slice payload, const struct event *event, amqp_pool_t *pool)
{
    void *decoded;
    invariant(load_be32(payload.data) == AMQP_BASIC_PUBLISH_METHOD);
    invariant(amqp_decode_method(AMQP_BASIC_PUBLISH_METHOD, pool, after(payload, 4), &decoded) ==
              0);
    const amqp_basic_publish_t *publish = decoded;
    invariant(holds(publish->exchange, event->destination));
    invariant(holds(publish->routing_key, event->routing_key));
    invariant(publish->mandatory && !publish->immediate);
}

static void take_entry(amqp_table_t *table, struct slice name, struct slice value)
{
    invariant(table->num_entries-- > 0);
    const amqp_table_entry_t *entry = table->entries++;
    invariant(holds(entry->key, name) && entry->value.kind == AMQP_FIELD_KIND_UTF8);
    invariant(holds(entry->value.value.bytes, value));
}

static void check_properties(struct slice payload, const struct event *event, amqp_pool_t *pool)
{
    void *decoded;
    invariant(load_be16(payload.data) == AMQP_BASIC_CLASS);
    invariant(load_be64(payload.data + 4) == event->payload.size);
    invariant(amqp_decode_properties(AMQP_BASIC_CLASS, pool, after(payload, CONTENT_HEADER_BYTES),
                                     &decoded) == 0);
    const amqp_basic_properties_t *properties = decoded;
    amqp_flags_t flags = properties->_flags;
    invariant(flags & AMQP_BASIC_DELIVERY_MODE_FLAG);
    invariant(properties->delivery_mode == AMQP_DELIVERY_PERSISTENT);
    invariant(flags & AMQP_BASIC_MESSAGE_ID_FLAG);
    invariant(holds(properties->message_id, event->message_id));
    invariant(!(flags & AMQP_BASIC_TYPE_FLAG) == !event->type.data);
    invariant(!event->type.data || holds(properties->type, event->type));

    amqp_table_t table = flags & AMQP_BASIC_HEADERS_FLAG ? properties->headers : amqp_empty_table;
    if (event->routed_key.data)
        take_entry(&table, SLICE("key"), event->routed_key);
    for (size_t i = 0; i < event->header_count; i++)
        if (!event->routed_key.data || !slice_equal(event->headers[i].name, SLICE("key")))
            take_entry(&table, event->headers[i].name, event->headers[i].value);
    invariant(table.num_entries == 0);
}

static void check_message(const struct event *event)
{
    struct buffer message = {0}, body = {0};
    amqp_pool_t pool;
    init_amqp_pool(&pool, 4096);
    frame_append_message(&message, event, CHANNEL, BODY_FRAME_BYTES_MAX);
    struct slice rest = buffer_slice(&message);
    check_method(take_frame(&rest, AMQP_FRAME_METHOD, SIZE_MAX), event, &pool);
    struct slice header = take_frame(&rest, AMQP_FRAME_HEADER, SIZE_MAX);
    invariant(frame_header_size(event) == header.size + FRAME_OVERHEAD_BYTES);
    check_properties(header, event, &pool);
    while (rest.size)
        buffer_append(&body, take_frame(&rest, AMQP_FRAME_BODY, BODY_FRAME_BYTES_MAX));
    invariant(slice_equal(buffer_slice(&body), event->payload));
    empty_amqp_pool(&pool);
    buffer_free(&message);
    buffer_free(&body);
}

static bool fits(const struct event *event)
{
    size_t sizes = event->destination.size | event->routing_key.size | event->type.size |
                   event->message_id.size;
    for (size_t i = 0; i < event->header_count; i++)
        sizes |= event->headers[i].name.size;
    return sizes <= UINT8_MAX;
}

void fuzz(struct slice input)
{
    struct slice exchange = fuzz_line(&input);
    struct event event = fuzz_event(input);
    event.destination = exchange;
    struct arena arena = {0};
    struct error error;
    bool encoded = frame_encode_publish(&event, &arena, &error);
    invariant(encoded == fits(&event));
    if (encoded)
        check_message(&event);
    arena_clear(&arena);
}
