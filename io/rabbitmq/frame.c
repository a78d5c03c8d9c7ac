#include "io/rabbitmq/frame.h"

#include "base/bytes.h"
#include "base/units.h"

enum {
    FRAME_HEAD_BYTES = FRAME_OVERHEAD_BYTES - 1,
    /* More than the fixed fields and short strings of any method, or of the properties, take. */
    FIELDS_BYTES_MAX = 1024,
    ENTRY_OVERHEAD_BYTES = 6,
    USUAL_ENTRIES_MAX = 32,
};

ssize_t frame_parse(struct slice input, size_t frame_bytes_max, struct frame *frame)
{
    if (input.size < FRAME_HEAD_BYTES)
        return 0;
    size_t size = FRAME_OVERHEAD_BYTES + (size_t)load_be32(input.data + 3);
    if (size > frame_bytes_max || (uint8_t)input.data[0] > AMQP_FRAME_HEARTBEAT)
        return -1;
    if (input.size < size)
        return 0;
    *frame = (struct frame){
        .type = input.data[0],
        .channel = load_be16(input.data + 1),
        .payload = {input.data + FRAME_HEAD_BYTES, size - FRAME_OVERHEAD_BYTES},
    };
    return (uint8_t)input.data[size - 1] == AMQP_FRAME_END ? (ssize_t)size : -1;
}

/* Puts the head and the end mark around a payload that is in place. Returns the frame's end. */
static char *enclose(char *frame, uint8_t type, uint16_t channel, char *payload_end)
{
    *frame = (char)type;
    store_be32(store_be16(frame + 1, channel), payload_end - frame - FRAME_HEAD_BYTES);
    *payload_end = (char)AMQP_FRAME_END;
    return payload_end + 1;
}

void frame_append(struct buffer *out, struct frame frame)
{
    char *start = buffer_reserve(out, FRAME_OVERHEAD_BYTES + frame.payload.size);
    char *end = slice_put(start + FRAME_HEAD_BYTES, frame.payload);
    out->size += enclose(start, frame.type, frame.channel, end) - start;
}

static char *put_method(char *frame, size_t room, uint16_t channel, amqp_method_number_t method,
                        void *fields)
{
    char *arguments = store_be32(frame + FRAME_HEAD_BYTES, method);
    int size =
        amqp_encode_method(method, fields, (amqp_bytes_t){frame + room - 1 - arguments, arguments});
    invariant(size >= 0);
    return enclose(frame, AMQP_FRAME_METHOD, channel, arguments + size);
}

void frame_append_method(struct buffer *out, uint16_t channel, amqp_method_number_t method,
                         void *fields, size_t extra_bytes)
{
    size_t room = FIELDS_BYTES_MAX + extra_bytes;
    char *start = buffer_reserve(out, room);
    out->size += put_method(start, room, channel, method, fields) - start;
}

/* rabbitmq-c does not check, and would write a corrupt frame. */
static bool check_short(const char *what, struct slice text, struct error *error)
{
    return text.size <= SHORT_TEXT_BYTES_MAX ||
           fail(error, "its %s has %zu bytes, and AMQP allows %d", what, text.size,
                SHORT_TEXT_BYTES_MAX);
}

static amqp_table_t make_table(const struct event *event, amqp_table_entry_t *entries)
{
    amqp_table_t table = {.entries = entries};
    bool has_key = event->routed_key.data;
    if (has_key)
        entries[table.num_entries++] = text_entry(SLICE("key"), event->routed_key);
    for (size_t i = 0; i < event->header_count; i++)
        if (!has_key || !slice_equal(event->headers[i].name, SLICE("key")))
            entries[table.num_entries++] =
                text_entry(event->headers[i].name, event->headers[i].value);
    return table;
}

static char *put_content_header(char *frame, size_t room, const struct event *event)
{
    amqp_table_entry_t usual[USUAL_ENTRIES_MAX];
    amqp_table_entry_t *entries = event->header_count < USUAL_ENTRIES_MAX
                                      ? usual
                                      : allocate((event->header_count + 1) * sizeof *entries);
    amqp_basic_properties_t properties = {
        .delivery_mode = AMQP_DELIVERY_PERSISTENT,
        .message_id = bytes_of(event->message_id),
        .type = bytes_of(event->type),
        .headers = make_table(event, entries),
    };
    properties._flags = AMQP_BASIC_DELIVERY_MODE_FLAG | AMQP_BASIC_MESSAGE_ID_FLAG |
                        (event->type.data ? AMQP_BASIC_TYPE_FLAG : 0) |
                        (properties.headers.num_entries ? AMQP_BASIC_HEADERS_FLAG : 0);
    char *out = store_be16(frame + FRAME_HEAD_BYTES, AMQP_BASIC_CLASS);
    out = store_be64(store_be16(out, 0), event->payload.size);
    int size = amqp_encode_properties(AMQP_BASIC_CLASS, &properties,
                                      (amqp_bytes_t){frame + room - 1 - out, out});
    invariant(size >= 0);
    if (entries != usual)
        free(entries);
    return enclose(frame, AMQP_FRAME_HEADER, 0, out + size);
}

bool frame_encode_publish(struct event *event, struct arena *arena, struct error *error)
{
    if (!check_short("exchange", event->destination, error) ||
        !check_short("routing key", event->routing_key, error) ||
        !check_short("type", event->type, error) ||
        !check_short("message id", event->message_id, error))
        return false;
    size_t header_room = FIELDS_BYTES_MAX + event->routed_key.size;
    for (size_t i = 0; i < event->header_count; i++) {
        const struct header *header = &event->headers[i];
        if (!check_short("header name", header->name, error))
            return false;
        header_room += ENTRY_OVERHEAD_BYTES + header->name.size + header->value.size;
    }
    amqp_basic_publish_t publish = {
        .exchange = bytes_of(event->destination),
        .routing_key = bytes_of(event->routing_key),
        .mandatory = true,
    };
    char *start = arena_reserve(arena, FIELDS_BYTES_MAX + header_room);
    char *end = put_method(start, FIELDS_BYTES_MAX, 0, AMQP_BASIC_PUBLISH_METHOD, &publish);
    end = put_content_header(end, header_room, event);
    event->encoded = (struct slice){start, end - start};
    arena_commit(arena, event->encoded.size);
    return true;
}

size_t frame_header_size(const struct event *event)
{
    return event->encoded.size - FRAME_OVERHEAD_BYTES - load_be32(event->encoded.data + 3);
}

void frame_append_message(struct buffer *out, const struct event *event, uint16_t channel,
                          size_t frame_bytes_max)
{
    buffer_append(out, event->encoded);
    /* The channel was not known when these two were encoded. */
    store_be16(out->data + out->size - event->encoded.size + 1, channel);
    store_be16(out->data + out->size - frame_header_size(event) + 1, channel);
    size_t step = frame_bytes_max - FRAME_OVERHEAD_BYTES;
    for (size_t done = 0; done < event->payload.size; done += step) {
        struct slice piece = {event->payload.data + done, MIN(step, event->payload.size - done)};
        frame_append(out, (struct frame){AMQP_FRAME_BODY, channel, piece});
    }
}
