#include "codecs/inbound_line.h"

#include <openssl/evp.h>

#include "codecs/json_reader.h"

enum member {
    MEMBER_ID,
    MEMBER_TOPIC,
    MEMBER_KEY,
    MEMBER_TYPE,
    MEMBER_HEADERS,
    MEMBER_PAYLOAD,
    MEMBER_BASE64,
    MEMBER_COUNT,
};

#define MEMBER_NAMES "id, topic, key, type, headers and payload or payload_base64"

static enum member member_named(struct slice name)
{
    const struct slice names[MEMBER_COUNT] = {
        SLICE("id"),      SLICE("topic"),   SLICE("key"),           SLICE("type"),
        SLICE("headers"), SLICE("payload"), SLICE("payload_base64")};
    enum member member = 0;
    while (member < MEMBER_COUNT && !slice_equal(name, names[member]))
        member++;
    return member;
}

static void clear_null(struct header *member)
{
    if (member->type == HEADER_JSON && slice_equal(member->value, SLICE("null")))
        *member = (struct header){.name = member->name};
}

/* An unknown member is refused, since passing over it would lose it. */
static bool split_line(struct buffer *text, struct header *members, struct error *error)
{
    struct header given[MEMBER_COUNT];
    size_t count;
    if (!json_count_object(buffer_slice(text), &count, error))
        return fail_within(error, "expected one JSON object on each line");
    if (count == 0 || count > MEMBER_COUNT)
        return fail(error, "it has %zu members; expected some of " MEMBER_NAMES, count);
    json_read_object(text->data, text->size, given);
    for (size_t i = 0; i < count; i++) {
        enum member member = member_named(given[i].name);
        if (member == MEMBER_COUNT)
            return fail(error, "unknown member \"%.*s\"; expected some of " MEMBER_NAMES,
                        SLICE_SHOWN(given[i].name));
        if (members[member].name.data)
            return fail(error, "it has the member %.*s twice", SLICE_SHOWN(given[i].name));
        members[member] = given[i];
        clear_null(&members[member]);
    }
    return true;
}

static bool split_headers(struct buffer *room, struct header member, struct message *message,
                          struct error *error)
{
    if (!member.value.data)
        return true;
    if (member.type != HEADER_JSON ||
        !json_count_object(member.value, &message->header_count, error))
        return fail(error, "its headers are not a JSON object");
    message->headers =
        (struct header *)buffer_reserve(room, message->header_count * sizeof(struct header));
    json_read_object((char *)member.value.data, member.value.size, message->headers);
    for (size_t i = 0; i < message->header_count; i++)
        clear_null(&message->headers[i]);
    return true;
}

/* OpenSSL counts padding as bytes, and reads it as zeros wherever it stands. */
static bool decode_base64(struct slice text, char *out, struct slice *bytes)
{
    size_t padding = 0;
    while (padding < MIN(text.size, 2) && text.data[text.size - 1 - padding] == '=')
        padding++;
    if (text.size % 4 || memchr(text.data, '=', text.size - padding))
        return false;
    size_t size = text.size / 4 * 3;
    *bytes = (struct slice){out, size - padding};
    return EVP_DecodeBlock((uint8_t *)out, (const uint8_t *)text.data, (int)text.size) == (int)size;
}

bool line_read(struct line_reader *reader, struct slice line, struct received *received,
               struct error *error)
{
    if (line.size > 1 && (memcmp(line.data, "\xff\xfe", 2) == 0 || !line.data[0] || !line.data[1]))
        return fail(error, "it is binary or UTF-16; save the file as UTF-8");
    /* A copy is unescaped, since a bad line must be kept as it was. Room for binary follows. */
    struct buffer *text = &reader->text;
    buffer_consume(text, text->size);
    buffer_reserve(text, 2 * line.size);
    buffer_append(text, line);
    struct header members[MEMBER_COUNT] = {0};
    if (!split_line(text, members, error))
        return false;
    struct message message = {
        .id = members[MEMBER_ID].value,
        .key = members[MEMBER_KEY].value,
        .type = members[MEMBER_TYPE].value,
        .body = members[MEMBER_PAYLOAD].value,
    };
    struct slice base64 = members[MEMBER_BASE64].value;
    if (base64.data && message.body.data)
        return fail(error, "it has both payload and payload_base64");
    if (base64.data && !decode_base64(base64, text->data + text->size, &message.body))
        return fail(error, "its payload_base64 is not padded base64");
    if (!split_headers(&reader->headers, members[MEMBER_HEADERS], &message, error))
        return false;
    received->message = message;
    if (members[MEMBER_TOPIC].value.data)
        received->topic = members[MEMBER_TOPIC].value;
    return true;
}

void line_reader_free(struct line_reader *reader)
{
    buffer_free(&reader->text);
    buffer_free(&reader->headers);
}
