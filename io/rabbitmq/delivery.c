#include "io/rabbitmq/delivery.h"

#include "base/bytes.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "io/rabbitmq/field.h"

/* Twice what RabbitMQ can be set to take. */
#define BODY_BYTES_MAX GIB

void delivery_begin(struct delivery *delivery, const amqp_basic_deliver_t *method,
                    struct slice queue)
{
    delivery_clear(delivery);
    delivery->state = DELIVERY_AWAITS_HEADER;
    delivery->tag = method->delivery_tag;
    buffer_append(&delivery->routing_key, slice_of_bytes(method->routing_key));
    buffer_append(&delivery->place, queue);
    if (method->exchange.len) {
        buffer_append(&delivery->place, SLICE(" via "));
        buffer_append(&delivery->place, slice_of_bytes(method->exchange));
    }
}

static void add_header(struct delivery *delivery, struct header header)
{
    buffer_append(&delivery->headers, (struct slice){(const char *)&header, sizeof header});
}

/* A typed header gets its address later, since the buffer of their values may yet move. */
static void add_field(struct delivery *delivery, struct field field)
{
    if (field.kind == AMQP_FIELD_KIND_UTF8 || field.kind == AMQP_FIELD_KIND_BYTES) {
        add_header(delivery, (struct header){field.name, field.value, HEADER_TEXT});
        return;
    }
    size_t start = delivery->json.size;
    field_append_json(&delivery->json, field);
    add_header(delivery,
               (struct header){field.name, {.size = delivery->json.size - start}, HEADER_JSON});
}

/* For the properties that a message has no place for. */
static void add_property(struct delivery *delivery, struct slice name, struct slice value)
{
    if (value.data)
        add_header(delivery, (struct header){name, value, HEADER_TEXT});
}

static void read_headers(struct delivery *delivery, const struct slice *values)
{
    struct slice rest = values[PROPERTY_HEADERS];
    for (struct field field; table_next(&rest, &field);)
        add_field(delivery, field);
    add_property(delivery, SLICE("amqp-correlation-id"), values[PROPERTY_CORRELATION_ID]);
    add_property(delivery, SLICE("amqp-app-id"), values[PROPERTY_APP_ID]);
    add_property(delivery, SLICE("amqp-user-id"), values[PROPERTY_USER_ID]);

    struct message *message = &delivery->received.message;
    message->headers = (struct header *)(void *)delivery->headers.data;
    message->header_count = delivery->headers.size / sizeof(struct header);
    const char *json = delivery->json.data;
    for (size_t i = 0; i < message->header_count; i++) {
        if (message->headers[i].type == HEADER_JSON) {
            message->headers[i].value.data = json;
            json += message->headers[i].value.size;
        }
    }
}

/* Publishers that write milliseconds give times beyond the calendar, which count as none. */
static void read_time(struct message *message, struct slice seconds)
{
    int64_t time_us = 0;
    message->has_time = seconds.data &&
                        !__builtin_mul_overflow(load_be64(seconds.data), SECOND, &time_us) &&
                        timestamp_is_valid(time_us);
    message->time_us = message->has_time ? time_us : 0;
}

static bool read_content_header(struct delivery *delivery, struct slice payload)
{
    if (payload.size < CONTENT_HEADER_BYTES)
        return false;
    delivery->body_size = load_be64(payload.data + CONTENT_HEADER_BYTES - sizeof(uint64_t));
    buffer_append(&delivery->properties, slice_skip(payload, CONTENT_HEADER_BYTES));
    struct properties properties;
    if (delivery->body_size > BODY_BYTES_MAX ||
        !properties_split(buffer_slice(&delivery->properties), &properties))
        return false;
    const struct slice *values = properties.values;
    delivery->received = (struct received){
        .wire = WIRE_AMQP,
        .message = {.id = values[PROPERTY_MESSAGE_ID],
                    .type = values[PROPERTY_TYPE],
                    .typed_headers = true,
                    .content_type = values[PROPERTY_CONTENT_TYPE],
                    .content_encoding = values[PROPERTY_CONTENT_ENCODING],
                    .reply_to = values[PROPERTY_REPLY_TO]},
        .topic = buffer_slice(&delivery->routing_key),
        .place = buffer_slice(&delivery->place),
    };
    read_time(&delivery->received.message, values[PROPERTY_TIMESTAMP]);
    read_headers(delivery, values);
    buffer_reserve(&delivery->body, delivery->body_size);
    return true;
}

bool delivery_add(struct delivery *delivery, const struct frame *frame)
{
    if (frame->type == AMQP_FRAME_HEADER) {
        if (delivery->state != DELIVERY_AWAITS_HEADER ||
            !read_content_header(delivery, frame->payload))
            return false;
    } else {
        if (delivery->state != DELIVERY_AWAITS_BODY ||
            frame->payload.size > delivery->body_size - delivery->body.size)
            return false;
        buffer_append(&delivery->body, frame->payload);
    }
    delivery->received.message.body = buffer_slice(&delivery->body);
    delivery->state =
        delivery->body.size == delivery->body_size ? DELIVERY_WHOLE : DELIVERY_AWAITS_BODY;
    return true;
}

void delivery_clear(struct delivery *delivery)
{
    delivery->state = DELIVERY_NONE;
    delivery->routing_key.size = delivery->place.size = delivery->properties.size = 0;
    delivery->headers.size = delivery->json.size = 0;
    buffer_consume(&delivery->body, delivery->body.size);
}

void delivery_free(struct delivery *delivery)
{
    buffer_free(&delivery->routing_key);
    buffer_free(&delivery->place);
    buffer_free(&delivery->properties);
    buffer_free(&delivery->headers);
    buffer_free(&delivery->json);
    buffer_free(&delivery->body);
}
