#include "codecs/json_line.h"

#include <openssl/evp.h>
#include <unistr.h>

#include "base/units.h"
#include "codecs/json.h"
#include "engine/message.h"

#define LINE_START "{\"id\":"

enum {
    FIXED_BYTES_MAX = 128, /* names, nulls and punctuation */
    HEADER_FIXED_BYTES = 4,
};

static bool is_utf8(struct slice text)
{
    return !u8_check((const uint8_t *)text.data, text.size);
}

static char *put_field(char *out, struct slice prefix, struct slice value)
{
    out = slice_put(out, prefix);
    return value.data ? json_put_string(out, value) : slice_put(out, SLICE("null"));
}

static char *put_headers(char *out, const struct message *message)
{
    out = slice_put(out, SLICE(",\"headers\":{"));
    for (size_t i = 0; i < message->header_count; i++) {
        out = put_field(out, i ? SLICE(",") : SLICE(""), message->headers[i].name);
        out = put_field(out, SLICE(":"), message->headers[i].value);
    }
    return slice_put(out, SLICE("}"));
}

static char *put_payload(char *out, struct slice payload, bool binary)
{
    if (!binary)
        return put_field(out, SLICE(",\"payload\":"), payload);
    out = slice_put(out, SLICE(",\"payload_base64\":\""));
    out += EVP_EncodeBlock((uint8_t *)out, (const uint8_t *)payload.data, (int)payload.size);
    return slice_put(out, SLICE("\""));
}

bool json_line_encode(struct event *event, struct arena *arena, struct error *error)
{
    struct message message = message_of(event);
    bool valid = is_utf8(message.id) && is_utf8(event->destination) && is_utf8(message.key) &&
                 is_utf8(message.type);
    bool binary = !is_utf8(message.body);
    size_t size = FIXED_BYTES_MAX + json_string_room(message.id) +
                  json_string_room(event->destination) + json_string_room(message.key) +
                  json_string_room(message.type) +
                  (binary ? (message.body.size + 2) / 3 * 4 : json_string_room(message.body));
    for (size_t i = 0; i < message.header_count; i++) {
        const struct header *header = &message.headers[i];
        valid = valid && is_utf8(header->name) && is_utf8(header->value);
        size +=
            HEADER_FIXED_BYTES + json_string_room(header->name) + json_string_room(header->value);
    }
    if (!valid)
        return fail(error, "its topic, key, type or a header is not UTF-8, which JSON requires");

    char *line = arena_reserve(arena, size);
    char *out = put_field(line, SLICE(LINE_START), message.id);
    out = put_field(out, SLICE(",\"topic\":"), event->destination);
    out = put_field(out, SLICE(",\"key\":"), message.key);
    out = put_field(out, SLICE(",\"type\":"), message.type);
    out = put_payload(put_headers(out, &message), message.body, binary);
    out = slice_put(out, SLICE("}\n"));
    event->encoded = (struct slice){line, out - line};
    arena_commit(arena, event->encoded.size);
    return true;
}

bool json_line_is_torn(struct slice text)
{
    return memcmp(text.data, LINE_START, MIN(text.size, strlen(LINE_START))) == 0 &&
           json_value_size(text) == 0;
}
