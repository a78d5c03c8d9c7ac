/* Any line is safe to read and to decode, on any wire. Its event fits the size that was promised,
 * keeps the message as it came, and has a body within the limit unless it has a fault. */
#include "codecs/inbound_line.h"
#include "codecs/json_line.h"
#include "tests/fuzz/fuzz.h"

enum {
    BODY_BYTES_MAX = 4096,
};

static struct inbound_settings *configure(struct setting *pipeline, unsigned choice)
{
    const char *const settings[][2] = {
        {"envelope", (const char *[]){"auto", "baton", "cloudevents", "raytree"}[choice % 4]},
        {"serializer", (const char *[]){"raw", "json", "msgpack", "protobuf"}[choice / 4 % 4]},
        {"compressor", (const char *[]){"none", "none", "gzip", "lz4"}[choice / 16 % 4]},
        {"max_size", "4KiB"},
    };
    struct error error;
    struct setting *decode = setting_add(pipeline, SETTING_MAP, "decode", "");
    for (size_t i = 0; i < count_of(settings); i++)
        invariant(setting_assign(setting_add(decode, SETTING_VALUE, settings[i][0], ""),
                                 settings[i][1], &error));
    return inbound_configure(pipeline, &error);
}

static void check(struct inbound *inbound, const struct received *received)
{
    void *memory = reallocate(NULL, inbound_take(inbound, received));
    struct event event = {0};
    inbound_put(inbound, memory, &event);
    const struct message *given = &received->message, *kept = event.origin->message;
    invariant(same_slice(kept->body, given->body) && kept->header_count == given->header_count);
    for (size_t i = 0; i < kept->header_count; i++)
        invariant(same_slice(kept->headers[i].name, given->headers[i].name) &&
                  same_slice(kept->headers[i].value, given->headers[i].value));
    invariant(event.origin->fault ? same_slice(event.payload, given->body)
                                  : event.payload.size <= BODY_BYTES_MAX);
    /* This reads all of the event. */
    struct arena arena = {0};
    json_line_encode(&event, &arena, &(struct error){0});
    arena_clear(&arena);
    free(memory);
}

void fuzz(struct slice input)
{
    if (input.size == 0)
        return;
    struct setting *pipeline = setting_add(NULL, SETTING_MAP, NULL, "");
    struct inbound_settings *settings = configure(pipeline, (uint8_t)input.data[0]);
    struct inbound *inbound = inbound_open(settings);
    struct line_reader reader = {0};
    struct received received = {.place = SLICE("line 1")};
    struct error error;
    if (!line_read(&reader, slice_skip(input, 1), &received, &error)) {
        received.message.body = input;
        received.fault = error.text;
    }
    for (received.wire = WIRE_LINE; received.wire <= WIRE_AMQP; received.wire++)
        check(inbound, &received);
    line_reader_free(&reader);
    inbound_close(inbound);
    inbound_release(settings);
    setting_free(pipeline);
}
