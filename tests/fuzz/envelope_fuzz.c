/* Any event in any envelope, for any sink: it is refused with a reason, or it can be read back. */
#include "codecs/codec.h"
#include "codecs/json_reader.h"
#include "io/file/file.h"
#include "io/rabbitmq/frame.h"
#include "lib/config.h"
#include "lib/yaml_settings.h"
#include "tests/fuzz/fuzz.h"

static void check_frames(const struct event *event)
{
    size_t skipped = event->encoded.size - frame_header_size(event);
    struct slice rest = {event->encoded.data + skipped, event->encoded.size - skipped};
    struct frame frame;
    invariant(frame_parse(rest, SIZE_MAX, &frame) == (ssize_t)rest.size);
    amqp_pool_t pool;
    init_amqp_pool(&pool, 4096);
    void *decoded;
    struct slice properties = {frame.payload.data + CONTENT_HEADER_BYTES,
                               frame.payload.size - CONTENT_HEADER_BYTES};
    invariant(amqp_decode_properties(AMQP_BASIC_CLASS, &pool, bytes_of(properties), &decoded) == 0);
    invariant(((amqp_basic_properties_t *)decoded)->delivery_mode == AMQP_DELIVERY_PERSISTENT);
    empty_amqp_pool(&pool);
}

static void check_json(struct slice text)
{
    struct error error;
    invariant(json_check(text, &error) || strstr(error.text, JSON_TOO_DEEP));
}

static bool is_debezium_json(const char *settings)
{
    struct slice rest;
    return slice_after(slice_of(settings), SLICE("{envelope: debezium, debezium: {value: json"),
                       &rest) &&
           !strstr(settings, "serializer") && !strstr(settings, "compressor");
}

static void send_to(const struct sink_type *type, const struct codec_config *config, void *codec,
                    struct event event, const char *settings)
{
    struct sink_config sink = {.type = type, .host = "rabbit"};
    struct arena arena = {0};
    struct error error = {0};
    if (!config->type->encode(codec, &event, &sink, &arena, &error) ||
        (type->encode && !type->encode(&event, &arena, &error))) {
        invariant(*error.text);
        return;
    }
    invariant(strstr(settings, "debezium") || !event.message->body.data == !event.payload.data);
    if (type == &file_sink)
        check_json(event.encoded);
    if (type->wire == WIRE_AMQP)
        check_frames(&event);
    bool wraps = type->wire == WIRE_AMQP && strcmp(settings, "envelope: trendyol") == 0;
    if (event.message->body.data && (wraps || is_debezium_json(settings)))
        check_json(event.message->body);
}

/* The first line has the settings. A header's value stands for JSON if it starts with =. */
void fuzz(struct slice input)
{
    struct slice line = fuzz_line(&input);
    struct event event = fuzz_event(input);
    event.time_us = (int64_t)input.size << 42;
    for (struct header *header = event.headers; header < event.headers + event.header_count;
         header++)
        if (slice_after(header->value, SLICE("="), &header->value))
            header->type = HEADER_JSON;

    struct setting *settings = setting_add(NULL, SETTING_MAP, NULL, "settings");
    struct codec_config config = {0};
    struct error error;
    if (line.size && !memchr(line.data, '$', line.size) &&
        yaml_parse_settings(settings, line, &error) &&
        codec_configure(&config, settings, settings, false, &error) && config.type) {
        void *codec = config.type->open(config.settings, NULL);
        for (const struct sink_type *const *type = sink_types; *type; type++)
            send_to(*type, &config, codec, event, fuzz_text(line));
        config.type->close(codec);
    }
    codec_release(&config);
    setting_free(settings);
}
