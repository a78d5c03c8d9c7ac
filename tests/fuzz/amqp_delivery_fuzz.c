/* Delivered messages: typed headers become valid JSON, and a dead letter keeps the properties. */
#include "base/bytes.h"
#include "codecs/json_cursor.h"
#include "io/rabbitmq/delivery.h"
#include "io/rabbitmq/letter.h"
#include "io/rabbitmq/properties.h"
#include "tests/fuzz/fuzz.h"

static void check_headers(const struct message *message)
{
    for (size_t i = 0; i < message->header_count; i++) {
        struct slice value = message->headers[i].value;
        invariant(value.data);
        if (message->headers[i].type != HEADER_JSON)
            continue;
        struct json_cursor cursor = json_begin((struct slice){fuzz_copy(value), value.size});
        struct error error;
        json_skip_value(&cursor);
        invariant(json_finish(&cursor, &error) && *value.data != '"');
    }
}

static void check_letter(struct slice encoded)
{
    struct header reason = {SLICE(DEAD_PREFIX "reason"), SLICE("why"), HEADER_TEXT};
    struct buffer out = {0};
    letter_append_properties(
        &out, &(struct message){.headers = &reason, .header_count = 1, .properties = encoded});
    struct properties before, after;
    invariant(properties_split(encoded, &before) && properties_split(buffer_slice(&out), &after));
    struct field first;
    invariant(table_next(&after.values[PROPERTY_HEADERS], &first));
    invariant(slice_equal(first.name, reason.name) && slice_equal(first.value, reason.value));
    after.values[PROPERTY_HEADERS] = before.values[PROPERTY_HEADERS];
    before.values[PROPERTY_DELIVERY_MODE] = SLICE("\2");
    before.values[PROPERTY_EXPIRATION] = before.values[PROPERTY_USER_ID] = (struct slice){0};
    for (int i = 0; i < PROPERTY_COUNT; i++)
        invariant(same_slice(before.values[i], after.values[i]));
    buffer_free(&out);
}

/* The first byte is the size of the body, and the rest are the properties. */
void fuzz(struct slice input)
{
    if (input.size == 0)
        return;
    uint8_t body_size = *input.data;
    char start[CONTENT_HEADER_BYTES] = {0};
    store_be64(start + 4, body_size);
    struct buffer header = {0};
    buffer_append(&header, (struct slice){start, sizeof start});
    buffer_append(&header, slice_skip(input, 1));

    struct delivery delivery = {0};
    const struct frame body = {.type = AMQP_FRAME_BODY, .payload = SLICE("ab")};
    delivery_begin(&delivery, &(amqp_basic_deliver_t){.delivery_tag = 1}, SLICE("queue"));
    invariant(!delivery_add(&delivery, &body));
    if (delivery_add(&delivery, &(struct frame){AMQP_FRAME_HEADER, 1, buffer_slice(&header)})) {
        while (delivery_add(&delivery, &body))
            invariant(delivery.received.message.body.size <= body_size);
        invariant((delivery.state == DELIVERY_WHOLE) == (body_size % body.payload.size == 0));
        check_headers(&delivery.received.message);
        check_letter(slice_skip(input, 1));
    }
    delivery_free(&delivery);
    buffer_free(&header);
}
