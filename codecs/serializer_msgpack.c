/* JSON to MessagePack and back. */
#include "codecs/json_cursor.h"
#include "codecs/json_writer.h"
#include "codecs/msgpack.h"
#include "codecs/serializer_forms.h"

enum {
    NUMBER_EXTENSION = 1, /* the JSON text of a number that no other type holds exactly */
};

static void encode_number(struct buffer *out, struct slice text)
{
    struct number number = number_of_json(text);
    if (number.kind == NUMBER_SIGNED) {
        msgpack_append_signed(out, number.integer);
    } else if (number.kind == NUMBER_UNSIGNED) {
        msgpack_append_unsigned(out, number.large);
    } else if (number.kind == NUMBER_DOUBLE) {
        msgpack_append_double(out, number.real);
    } else {
        size_t place = msgpack_open(out);
        buffer_append(out, text);
        msgpack_close_extension(out, place, NUMBER_EXTENSION);
    }
}

static inline void encode_string(struct buffer *out, struct json_token string)
{
    if (string.kind != JSON_ESCAPED_STRING) {
        msgpack_append_string(out, string.text);
        return;
    }
    size_t place = msgpack_open(out);
    buffer_commit(out, json_unescape(buffer_reserve(out, string.text.size), string.text));
    msgpack_close_string(out, place);
}

static void encode(struct json_cursor *cursor, struct buffer *out)
{
    struct json_token token = json_next_value(cursor);
    size_t place, count = 0;
    switch (token.kind) {
    case JSON_NULL:
        msgpack_append_nil(out);
        break;
    case JSON_FALSE:
    case JSON_TRUE:
        msgpack_append_boolean(out, token.kind == JSON_TRUE);
        break;
    case JSON_NUMBER:
        encode_number(out, token.text);
        break;
    case JSON_STRING:
    case JSON_ESCAPED_STRING:
        encode_string(out, token);
        break;
    case JSON_ARRAY:
        for (place = msgpack_open(out); json_next_element(cursor, count); count++)
            encode(cursor, out);
        msgpack_close_array(out, place, count);
        break;
    case JSON_OBJECT:
        for (place = msgpack_open(out); json_next_member(cursor, count, &token); count++) {
            encode_string(out, token);
            encode(cursor, out);
        }
        msgpack_close_map(out, place, count);
        break;
    }
}

bool msgpack_of_json(struct slice input, struct buffer *room, struct slice *result,
                     struct error *error)
{
    struct json_cursor cursor = json_begin(input);
    room->size = 0;
    encode(&cursor, room);
    *result = buffer_slice(room);
    return json_finish(&cursor, error);
}

static const char *decode(struct slice *rest, struct buffer *out, int depth);

static const char *decode_name(struct slice *rest, struct buffer *out)
{
    struct msgpack_item name;
    const char *fault = msgpack_take(rest, &name);
    if (fault)
        return fault;
    return name.kind == MSGPACK_STRING ? json_append_name(out, name.bytes) : MSGPACK_KEY_NOT_STRING;
}

static const char *decode_contents(struct slice *rest, struct buffer *out, size_t count, bool map,
                                   int depth)
{
    const char *fault = depth > JSON_DEPTH_MAX ? JSON_TOO_DEEP : NULL;
    json_open(out, map ? '{' : '[');
    while (!fault && count--)
        if (!map || !(fault = decode_name(rest, out)))
            fault = decode(rest, out, depth);
    json_close(out, map ? '}' : ']');
    return fault;
}

static const char *decode(struct slice *rest, struct buffer *out, int depth)
{
    struct msgpack_item item;
    const char *fault = msgpack_take(rest, &item);
    if (fault)
        return fault;
    switch (item.kind) {
    case MSGPACK_NIL:
        json_append_null(out);
        break;
    case MSGPACK_BOOLEAN:
        json_append_boolean(out, item.integer);
        break;
    case MSGPACK_SIGNED:
        json_append_signed(out, item.integer);
        break;
    case MSGPACK_UNSIGNED:
        json_append_unsigned(out, item.large);
        break;
    case MSGPACK_FLOAT:
    case MSGPACK_DOUBLE:
        return json_append_binary(out, item.real, item.kind == MSGPACK_FLOAT, true);
    case MSGPACK_TIME:
        return json_append_time(out, item.integer, item.nanoseconds, true);
    case MSGPACK_STRING:
        return json_append_string(out, item.bytes);
    case MSGPACK_BINARY:
        json_append_base64(out, item.bytes);
        break;
    case MSGPACK_EXTENSION:
        return item.integer == NUMBER_EXTENSION ? json_append_number(out, item.bytes)
                                                : MSGPACK_UNKNOWN_EXTENSION;
    case MSGPACK_ARRAY:
    case MSGPACK_MAP:
        return decode_contents(rest, out, item.count, item.kind == MSGPACK_MAP, depth + 1);
    }
    return NULL;
}

bool json_of_msgpack(struct slice input, struct buffer *room, struct slice *result,
                     struct error *error)
{
    struct slice rest = input;
    room->size = 0;
    const char *fault = decode(&rest, room, 0);
    if (fault || rest.size)
        return fail(error, "not MessagePack that fits JSON: %s near offset %zu",
                    fault ? fault : MSGPACK_TRAILING_BYTES, input.size - rest.size);
    json_end(room);
    *result = buffer_slice(room);
    return true;
}
