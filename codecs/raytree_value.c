#include "codecs/raytree_value.h"

#include <math.h>

#include "base/timestamp.h"
#include "codecs/hex.h"
#include "codecs/json_writer.h"
#include "codecs/number.h"
#include "codecs/utf8.h"

#define MALFORMED "text that does not fit its type"
#define MALFORMED_ARRAY "text that is not an array"

enum {
    INTEGER_DIGITS_MAX = 19,
};

static inline const char *parse_integer(struct slice text, uint64_t max,
                                        struct raytree_value *value)
{
    bool negative = text.size && *text.data == '-';
    uint64_t magnitude = 0;
    if (text.size == negative || text.size - negative > INTEGER_DIGITS_MAX)
        return MALFORMED;
    for (size_t i = negative; i < text.size; i++) {
        unsigned digit = text.data[i] - '0';
        if (digit > 9)
            return MALFORMED;
        magnitude = magnitude * 10 + digit;
    }
    value->integer = (int64_t)(negative ? -magnitude : magnitude);
    return magnitude > max + negative ? "an integer too large for its .NET type" : NULL;
}

static const char *parse_real(struct slice text, struct raytree_value *value)
{
    struct decimal decimal;
    if (decimal_parse(text, &decimal))
        value->real = decimal_to_binary(decimal, value->type == TYPE_REAL);
    else if (slice_equal(text, SLICE("NaN")))
        value->real = NAN;
    else if (slice_equal(text, SLICE("Infinity")) || slice_equal(text, SLICE("-Infinity")))
        value->real = *text.data == '-' ? -INFINITY : INFINITY;
    else
        return MALFORMED;
    return NULL;
}

/* Drops zeros at the end of the fraction, if a decimal has no room for them. */
static const char *parse_numeric(struct slice text, struct raytree_value *value)
{
    const char *fault = "a numeric that .NET's decimal cannot hold (96 bits, 28 places, no NaN)";
    const char *at = text.data, *end = at + text.size, *point = NULL;
    value->decimal.negative = at < end && *at == '-';
    const char *start = at += value->decimal.negative;
    __uint128_t digits = 0;
    for (; at < end; at++) {
        unsigned digit = *at - '0';
        if (*at == '.' && !point && at > start) {
            point = at;
            continue;
        }
        __uint128_t more = digits * 10 + digit;
        if (digit > 9 || more >> DECIMAL_BITS || (point && at - point > DECIMAL_SCALE_MAX))
            break;
        digits = more;
    }
    value->bytes.size = at - text.data - (point && at == point + 1);
    value->decimal.low = (uint64_t)digits;
    value->decimal.high = digits >> 64;
    value->decimal.scale = point ? at - point - 1 : 0;
    if (at == start || (*start == '0' && (point ? point : at) - start > 1))
        return fault;
    while (point && at < end && *at == '0')
        at++;
    return at == end ? NULL : fault;
}

static const char *parse_uuid(struct slice text, struct raytree_value *value)
{
    static const uint8_t places[] = {0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34};
    if (text.size != 36 || text.data[8] != '-' || text.data[13] != '-' || text.data[18] != '-' ||
        text.data[23] != '-')
        return MALFORMED;
    int all = 0;
    for (size_t i = 0; i < count_of(places); i++) {
        int byte = hex_byte(text.data + places[i]);
        value->uuid[i] = byte;
        all |= byte;
    }
    return all < 0 ? MALFORMED : NULL;
}

/* Npgsql stores DateTime's least and greatest values as the infinities. */
static const char *parse_time(struct slice text, struct raytree_value *value)
{
    int64_t time_us;
    if (timestamp_parse(text, &time_us)) {
        value->integer = TICKS_AT_1970 + time_us * 10;
        return NULL;
    }
    if (!slice_equal(text, SLICE("infinity")) && !slice_equal(text, SLICE("-infinity")))
        return FAULT_TIME_RANGE;
    value->type = TYPE_TIMESTAMP;
    value->integer = *text.data == '-' ? 0 : TICKS_MAX;
    return NULL;
}

/* The text may already be in the scratch buffer, which then has room and does not move. */
static const char *parse_bytea(struct slice text, struct buffer *scratch,
                               struct raytree_value *value)
{
    if (text.size < 2 || text.size % 2 || memcmp(text.data, "\\x", 2) != 0)
        return MALFORMED;
    value->bytes.size = text.size / 2 - 1;
    char *bytes = buffer_reserve(scratch, text.size);
    value->bytes.data = bytes;
    int all = 0;
    for (size_t i = 2; i < text.size; i += 2) {
        int byte = hex_byte(text.data + i);
        *bytes++ = (char)byte;
        all |= byte;
    }
    return all < 0 ? MALFORMED : NULL;
}

const char *raytree_value_parse(struct slice text, enum value_type type, struct buffer *scratch,
                                struct raytree_value *value)
{
    value->type = type;
    value->null = !text.data;
    value->bytes = text;
    if (value->null)
        return NULL;
    switch (type) {
    case TYPE_BOOLEAN:
        value->integer = text.size && *text.data == 't';
        return value->integer || (text.size && *text.data == 'f') ? NULL : MALFORMED;
    case TYPE_SMALLINT:
        return parse_integer(text, INT16_MAX, value);
    case TYPE_INTEGER:
        return parse_integer(text, INT32_MAX, value);
    case TYPE_BIGINT:
        return parse_integer(text, INT64_MAX, value);
    case TYPE_REAL:
    case TYPE_DOUBLE:
        return parse_real(text, value);
    case TYPE_NUMERIC:
        return parse_numeric(text, value);
    case TYPE_UUID:
        return parse_uuid(text, value);
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return parse_time(text, value);
    case TYPE_BYTEA:
        return parse_bytea(text, scratch, value);
    default:
        return utf8_is_valid(text) ? NULL : FAULT_NOT_UTF8;
    }
}

const char *raytree_array_open(struct slice *rest)
{
    /* Bounds come first if they do not start at 1, as in [0:1]={a,b}. */
    const char *start = memchr(rest->data, '{', rest->size), *end = rest->data + rest->size;
    if (!start || end[-1] != '}')
        return MALFORMED_ARRAY;
    *rest = (struct slice){start + 1, end - start - 2};
    return start[1] == '{' ? "an array of more than one dimension" : NULL;
}

const char *raytree_array_take(struct slice *rest, struct buffer *scratch, struct slice *element)
{
    const char *at = rest->data, *end = at + rest->size;
    if (*at == '"') {
        char *out = buffer_reserve(scratch, rest->size);
        for (element->data = out, at++; at < end && *at != '"'; at++) {
            at += *at == '\\' && at + 1 < end;
            *out++ = *at;
        }
        element->size = out - element->data;
        if (at++ == end || (at < end && *at != ','))
            return MALFORMED_ARRAY;
    } else {
        while (at < end && *at != ',')
            at++;
        *element = (struct slice){rest->data, at - rest->data};
        if (slice_equal(*element, SLICE("NULL")))
            *element = (struct slice){0};
    }
    at += at < end;
    *rest = (struct slice){at, end - at};
    return NULL;
}
