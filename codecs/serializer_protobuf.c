/* JSON to the Value of proto/baton.proto, and back. */
#include "codecs/json_cursor.h"
#include "codecs/json_writer.h"
#include "codecs/number.h"
#include "codecs/protobuf.h"
#include "codecs/serializer_forms.h"

enum {
    VALUE_NULL = 1,
    VALUE_DOUBLE,
    VALUE_STRING,
    VALUE_BOOL,
    VALUE_OBJECT,
    VALUE_ARRAY,
    VALUE_INT,
    VALUE_DECIMAL,

    CONTENTS = 1, /* an object's members, or an array's elements */
    MEMBER_NAME = 1,
    MEMBER_VALUE = 2,
};

static void encode_number(struct buffer *out, struct slice text)
{
    struct number number = number_of_json(text);
    if (number.kind == NUMBER_SIGNED)
        protobuf_append(out, VALUE_INT, WIRE_VARINT, zigzag(number.integer));
    else if (number.kind == NUMBER_DOUBLE)
        protobuf_append(out, VALUE_DOUBLE, WIRE_FIXED64, bits_of_double(number.real));
    else
        protobuf_append_bytes(out, VALUE_DECIMAL, text);
}

static inline void encode_string(struct buffer *out, uint32_t number, struct json_token string)
{
    if (string.kind != JSON_ESCAPED_STRING) {
        protobuf_append_bytes(out, number, string.text);
        return;
    }
    size_t place = protobuf_open(out, number);
    buffer_commit(out, json_unescape(buffer_reserve(out, string.text.size), string.text));
    protobuf_close(out, place);
}

static void encode(struct json_cursor *cursor, struct buffer *out);

static inline void encode_field(struct json_cursor *cursor, struct buffer *out, uint32_t number)
{
    size_t place = protobuf_open(out, number);
    encode(cursor, out);
    protobuf_close(out, place);
}

static void encode(struct json_cursor *cursor, struct buffer *out)
{
    struct json_token token = json_next_value(cursor);
    size_t place;
    switch (token.kind) {
    case JSON_NULL:
        protobuf_append(out, VALUE_NULL, WIRE_VARINT, 0);
        break;
    case JSON_FALSE:
    case JSON_TRUE:
        protobuf_append(out, VALUE_BOOL, WIRE_VARINT, token.kind == JSON_TRUE);
        break;
    case JSON_NUMBER:
        encode_number(out, token.text);
        break;
    case JSON_STRING:
    case JSON_ESCAPED_STRING:
        encode_string(out, VALUE_STRING, token);
        break;
    case JSON_ARRAY:
        place = protobuf_open(out, VALUE_ARRAY);
        for (size_t i = 0; json_next_element(cursor, i); i++)
            encode_field(cursor, out, CONTENTS);
        protobuf_close(out, place);
        break;
    case JSON_OBJECT:
        place = protobuf_open(out, VALUE_OBJECT);
        for (size_t i = 0; json_next_member(cursor, i, &token); i++) {
            size_t member = protobuf_open(out, CONTENTS);
            encode_string(out, MEMBER_NAME, token);
            encode_field(cursor, out, MEMBER_VALUE);
            protobuf_close(out, member);
        }
        protobuf_close(out, place);
        break;
    }
}

bool protobuf_of_json(struct slice input, struct buffer *room, struct slice *result,
                      struct error *error)
{
    struct json_cursor cursor = json_begin(input);
    room->size = 0;
    encode(&cursor, room);
    *result = buffer_slice(room);
    return json_finish(&cursor, error);
}

static const char *decode(struct slice message, struct buffer *out, int depth);

static const char *decode_member(struct slice message, struct buffer *out, int depth)
{
    struct slice name = {0}, value = {0};
    const char *fault;
    for (struct protobuf_field field; message.size;) {
        if ((fault = protobuf_take(&message, &field)))
            return fault;
        if (field.number <= MEMBER_VALUE && field.wire != WIRE_BYTES)
            return PROTOBUF_WRONG_WIRE;
        if (field.number == MEMBER_NAME)
            name = field.bytes;
        else if (field.number == MEMBER_VALUE)
            value = field.bytes;
    }
    return (fault = json_append_name(out, name)) ? fault : decode(value, out, depth);
}

static const char *decode_contents(struct slice message, struct buffer *out, bool object, int depth)
{
    const char *fault = depth > JSON_DEPTH_MAX ? JSON_TOO_DEEP : NULL;
    json_open(out, object ? '{' : '[');
    for (struct protobuf_field field; !fault && message.size;)
        if (!(fault = protobuf_take(&message, &field)) && field.number == CONTENTS)
            fault = field.wire != WIRE_BYTES ? PROTOBUF_WRONG_WIRE
                    : object                 ? decode_member(field.bytes, out, depth)
                                             : decode(field.bytes, out, depth);
    json_close(out, object ? '}' : ']');
    return fault;
}

static inline const char *decode_kind(struct protobuf_field field, struct buffer *out, int depth)
{
    static const enum protobuf_wire wires[] = {
        [VALUE_NULL] = WIRE_VARINT, [VALUE_DOUBLE] = WIRE_FIXED64, [VALUE_STRING] = WIRE_BYTES,
        [VALUE_BOOL] = WIRE_VARINT, [VALUE_OBJECT] = WIRE_BYTES,   [VALUE_ARRAY] = WIRE_BYTES,
        [VALUE_INT] = WIRE_VARINT,  [VALUE_DECIMAL] = WIRE_BYTES,
    };
    if (field.wire != wires[field.number])
        return PROTOBUF_WRONG_WIRE;
    switch (field.number) {
    case VALUE_NULL:
        json_append_null(out);
        return NULL;
    case VALUE_DOUBLE:
        return json_append_binary(out, double_of_bits(field.value), false, true);
    case VALUE_STRING:
        return json_append_string(out, field.bytes);
    case VALUE_BOOL:
        json_append_boolean(out, field.value);
        return NULL;
    case VALUE_INT:
        json_append_signed(out, unzigzag(field.value));
        return NULL;
    case VALUE_DECIMAL:
        return json_append_number(out, field.bytes);
    default:
        return decode_contents(field.bytes, out, field.number == VALUE_OBJECT, depth + 1);
    }
}

static const char *decode(struct slice message, struct buffer *out, int depth)
{
    const char *fault = NULL;
    size_t start = out->size;
    for (struct protobuf_field field; !fault && message.size;)
        if (!(fault = protobuf_take(&message, &field)) && field.number <= VALUE_DECIMAL)
            fault = out->size > start ? "a value of two kinds" : decode_kind(field, out, depth);
    return fault || out->size > start ? fault : "a value of no kind";
}

bool json_of_protobuf(struct slice input, struct buffer *room, struct slice *result,
                      struct error *error)
{
    room->size = 0;
    const char *fault = decode(input, room, 0);
    if (fault)
        return fail(error, "not a baton.v1.Value that fits JSON: %s", fault);
    json_end(room);
    *result = buffer_slice(room);
    return true;
}
