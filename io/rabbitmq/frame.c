#include "io/rabbitmq/frame.h"

#include "base/bytes.h"
#include "base/units.h"
#include "io/rabbitmq/field.h"
#include "io/rabbitmq/letter.h"

enum {
    FRAME_HEAD_BYTES = FRAME_OVERHEAD_BYTES - 1,
    /* More than the fixed fields and two short strings take, in a method or the properties. */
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

static bool check_names(const struct event *event, const struct message *message,
                        struct error *error)
{
    return check_short("exchange", event->destination, error) &&
           check_short("routing key", event->routing_key, error) &&
           check_short("type", message->type, error) &&
           check_short("message id", message->id, error) &&
           check_short("content type", message->content_type, error) &&
           check_short("content encoding", message->content_encoding, error) &&
           check_short("reply address", message->reply_to, error);
}

/* Adds to `room` what the table takes. */
static bool fill_table(amqp_table_t *table, size_t *room, const struct message *message,
                       struct arena *arena, struct error *error)
{
    if (message->key.data)
        table->entries[table->num_entries++] = text_entry(SLICE("key"), message->key);
    *room += message->key.size;
    for (size_t i = 0; i < message->header_count; i++) {
        const struct header *header = &message->headers[i];
        if (!check_short("header name", header->name, error))
            return false;
        if (message->key.data && slice_equal(header->name, SLICE("key")))
            continue;
        amqp_table_entry_t *entry = &table->entries[table->num_entries++];
        *entry = text_entry(header->name, header->value);
        bool typed = message->typed_headers && header->type == HEADER_JSON;
        *room += ENTRY_OVERHEAD_BYTES + header->name.size +
                 (typed ? field_room(header->value) : header->value.size);
        if (typed && !field_from_json(&entry->value, header->value, arena, error))
            return fail_within(error, "AMQP cannot take its header %.*s",
                               SLICE_SHOWN(header->name));
    }
    return true;
}

static char *put_content_start(char *frame, const struct message *message)
{
    char *out = store_be16(frame + FRAME_HEAD_BYTES, AMQP_BASIC_CLASS);
    return store_be64(store_be16(out, 0), message->body.size);
}

static char *put_content_header(char *frame, size_t room, const struct message *message,
                                amqp_table_t table)
{
    amqp_basic_properties_t properties = {
        ._flags = AMQP_BASIC_DELIVERY_MODE_FLAG |
                  (table.num_entries ? AMQP_BASIC_HEADERS_FLAG : 0) |
                  (message->id.data ? AMQP_BASIC_MESSAGE_ID_FLAG : 0) |
                  (message->type.data ? AMQP_BASIC_TYPE_FLAG : 0) |
                  (message->content_type.data ? AMQP_BASIC_CONTENT_TYPE_FLAG : 0) |
                  (message->content_encoding.data ? AMQP_BASIC_CONTENT_ENCODING_FLAG : 0) |
                  (message->reply_to.data ? AMQP_BASIC_REPLY_TO_FLAG : 0) |
                  (message->has_time ? AMQP_BASIC_TIMESTAMP_FLAG : 0),
        .delivery_mode = AMQP_DELIVERY_PERSISTENT,
        .headers = table,
        .message_id = bytes_of(message->id),
        .type = bytes_of(message->type),
        .content_type = bytes_of(message->content_type),
        .content_encoding = bytes_of(message->content_encoding),
        .reply_to = bytes_of(message->reply_to),
        .timestamp = MAX(message->time_us, 0) / SECOND,
    };
    char *out = put_content_start(frame, message);
    int size = amqp_encode_properties(AMQP_BASIC_CLASS, &properties,
                                      (amqp_bytes_t){frame + room - 1 - out, out});
    invariant(size >= 0);
    return enclose(frame, AMQP_FRAME_HEADER, 0, out + size);
}

/* Starts event->encoded, and returns where the content header goes. */
static char *put_publish(struct event *event, size_t header_room, struct arena *arena)
{
    amqp_basic_publish_t publish = {
        .exchange = bytes_of(event->destination),
        .routing_key = bytes_of(event->routing_key),
        .mandatory = true,
    };
    char *start = arena_reserve(arena, FIELDS_BYTES_MAX + header_room);
    event->encoded.data = start;
    return put_method(start, FIELDS_BYTES_MAX, 0, AMQP_BASIC_PUBLISH_METHOD, &publish);
}

static void end_publish(struct event *event, const char *end, struct arena *arena)
{
    event->encoded.size = end - event->encoded.data;
    arena_commit(arena, event->encoded.size);
}

static void encode_letter(struct event *event, const struct message *letter, struct arena *arena)
{
    struct buffer properties = {0};
    letter_append_properties(&properties, letter);
    char *frame =
        put_publish(event, FRAME_OVERHEAD_BYTES + CONTENT_HEADER_BYTES + properties.size, arena);
    char *end = slice_put(put_content_start(frame, letter), buffer_slice(&properties));
    end_publish(event, enclose(frame, AMQP_FRAME_HEADER, 0, end), arena);
    buffer_free(&properties);
}

bool frame_encode_publish(struct event *event, struct arena *arena, struct error *error)
{
    struct message message = message_of(event);
    if (!check_names(event, &message, error))
        return false;
    if (event->dead && message.properties.data) {
        encode_letter(event, &message, arena);
        return true;
    }
    /* Headers that were received with types keep them. */
    const struct message *received = event->origin ? event->origin->message : NULL;
    message.typed_headers |= received && received->typed_headers;
    amqp_table_entry_t usual[USUAL_ENTRIES_MAX];
    amqp_table_t table = {.entries = usual};
    if (message.header_count >= USUAL_ENTRIES_MAX)
        table.entries = arena_allocate(arena, (message.header_count + 1) * sizeof *usual);
    size_t header_room = FIELDS_BYTES_MAX + message.content_type.size +
                         message.content_encoding.size + message.reply_to.size;
    if (!fill_table(&table, &header_room, &message, arena, error))
        return false;
    char *frame = put_publish(event, header_room, arena);
    end_publish(event, put_content_header(frame, header_room, &message, table), arena);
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
    struct slice body = message_of(event).body;
    for (size_t done = 0; done < body.size; done += step) {
        struct slice piece = {body.data + done, MIN(step, body.size - done)};
        frame_append(out, (struct frame){AMQP_FRAME_BODY, channel, piece});
    }
}
