#include "codecs/connect.h"

#include "base/timestamp.h"
#include "base/units.h"
#include "codecs/hex.h"
#include "codecs/json_cursor.h"
#include "codecs/number.h"

enum {
    ESCAPE_BYTES = 6,   /* \u0041 */
    EXPONENT_MAX = 400, /* past that of any double */
    MICROSECOND_DIGITS = 6,
};

static const struct {
    const char *type;
    const char *name;
} schemas[] = {
    [TYPE_TEXT] = {"string", NULL},
    [TYPE_BOOLEAN] = {"boolean", NULL},
    [TYPE_SMALLINT] = {"int16", NULL},
    [TYPE_INTEGER] = {"int32", NULL},
    [TYPE_BIGINT] = {"int64", NULL},
    [TYPE_REAL] = {"float", NULL},
    [TYPE_DOUBLE] = {"double", NULL},
    [TYPE_NUMERIC] = {"string", NULL},
    [TYPE_UUID] = {"string", "io.debezium.data.Uuid"},
    [TYPE_TIMESTAMP] = {"int64", "io.debezium.time.MicroTimestamp"},
    [TYPE_TIMESTAMPTZ] = {"string", "io.debezium.time.ZonedTimestamp"},
    [TYPE_BYTEA] = {"bytes", NULL},
    [TYPE_JSON] = {"string", "io.debezium.data.Json"},
};

static void append_escape(struct buffer *out, uint32_t code)
{
    char letter = (char)(code < ' ' ? "uuuuuuuubtnufruuuuuuuuuuuuuuuuuu"[code] : (int)code);
    char *at = buffer_reserve(out, 2 * ESCAPE_BYTES);
    buffer_commit(out, code > 0xffff || letter == 'u' ? json_put_code_point(at, code)
                                                      : mempcpy(at, (char[]){'\\', letter}, 2));
}

const char *connect_append_string(struct buffer *out, struct slice text)
{
    const char *copied = text.data, *end = text.data + text.size;
    json_open(out, '"');
    for (const char *at = copied; (at = json_skip_plain(at, end)) < end;) {
        uint32_t code = (uint8_t)*at;
        size_t size = code < 0x80 ? 1 : utf8_read(at, end, &code);
        if (size == 0)
            return FAULT_NOT_UTF8;
        if (code < ' ' || code == '"' || code == '\\' || code > 0xffff) {
            buffer_append(out, (struct slice){copied, at - copied});
            append_escape(out, code);
            copied = at + size;
        }
        at += size;
    }
    buffer_append(out, (struct slice){copied, end - copied});
    buffer_append(out, SLICE("\","));
    return NULL;
}

const char *connect_append_name(struct buffer *out, struct slice text)
{
    const char *fault = connect_append_string(out, text);
    out->data[out->size - 1] = ':';
    return fault;
}

/* At least one digit stands on either side of the point. */
static char *put_with_point(char *out, struct slice digits, int whole)
{
    for (int i = MIN(whole - 1, 0); i < MAX((int)digits.size, whole + 1); i++) {
        if (i == whole)
            *out++ = '.';
        *out++ = (char)(i >= 0 && i < (int)digits.size ? digits.data[i] : '0');
    }
    return out;
}

const char *connect_append_double(struct buffer *out, struct slice text)
{
    struct decimal decimal;
    if (!decimal_parse(text, &decimal) || decimal.truncated || abs(decimal.exponent) > EXPONENT_MAX)
        return json_append_number(out, text);
    char room[NUMBER_BYTES_MAX];
    struct slice digits = {room, number_put_unsigned(room, decimal.digits) - room};
    int magnitude = decimal.digits ? decimal.exponent + (int)digits.size - 1 : 0;
    while (digits.size > 1 && digits.data[digits.size - 1] == '0')
        digits.size--;
    bool plain = magnitude >= -3 && magnitude < 7;
    char *at = buffer_reserve(out, 2 * NUMBER_BYTES_MAX);
    if (decimal.negative)
        *at++ = '-';
    at = put_with_point(at, digits, plain ? magnitude + 1 : 1);
    if (!plain)
        at = number_put_signed(slice_put(at, SLICE("E")), magnitude);
    buffer_commit(out, slice_put(at, SLICE(",")));
    return NULL;
}

static void append_bytes(struct buffer *out, struct connect_value value)
{
    struct slice hex;
    if (value.decoded || !slice_after(value.text, SLICE("\\x"), &hex)) {
        buffer_append(out, value.text);
        return;
    }
    char *at = buffer_reserve(out, hex.size / 2);
    for (size_t i = 0; i + 1 < hex.size; i += 2)
        *at++ = (char)hex_byte(hex.data + i);
    buffer_commit(out, at);
}

static void append_base64(struct buffer *out, struct connect_value value)
{
    /* The bytes are decoded into the buffer, which then must not move. */
    buffer_reserve(out, 3 * value.text.size + NUMBER_BYTES_MAX);
    size_t start = out->size;
    append_bytes(out, value);
    size_t size = out->size - start;
    json_append_base64(out, (struct slice){out->data + start, size});
    out->size -= size;
    memmove(out->data + start, out->data + start + size, out->size - start);
}

/* Returns false for a value that goes as a string, such as NaN or an infinite time. */
static bool append_typed(struct buffer *out, struct connect_value value)
{
    char time[TIMESTAMP_BYTES_MAX];
    int64_t time_us;
    switch (value.type) {
    case TYPE_BOOLEAN:
        json_append_boolean(out, slice_equal(value.text, SLICE("true")));
        return true;
    case TYPE_SMALLINT:
    case TYPE_INTEGER:
    case TYPE_BIGINT:
        return !json_append_number(out, value.text);
    case TYPE_REAL:
    case TYPE_DOUBLE:
        return !connect_append_double(out, value.text);
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        if (!timestamp_parse(value.text, &time_us))
            return false;
        if (value.type == TYPE_TIMESTAMP)
            json_append_signed(out, time_us);
        else
            connect_append_string(
                out, (struct slice){time, timestamp_put(time, time_us, MICROSECOND_DIGITS) - time});
        return true;
    case TYPE_BYTEA:
        append_base64(out, value);
        return true;
    default:
        return false;
    }
}

const char *connect_append_json(struct buffer *out, struct connect_value value)
{
    if (!value.text.data)
        json_append_null(out);
    else if (!append_typed(out, value))
        return connect_append_string(out, value.text);
    return NULL;
}

void connect_open_schema(struct buffer *out, struct connect_value value)
{
    buffer_append(out, SLICE("{\"type\":"));
    connect_append_string(out, slice_of(schemas[value.type].type));
    buffer_append(out, SLICE("\"optional\":"));
    json_append_boolean(out, !value.required);
    if (!schemas[value.type].name)
        return;
    buffer_append(out, SLICE("\"name\":"));
    connect_append_string(out, slice_of(schemas[value.type].name));
    buffer_append(out, SLICE("\"version\":1,"));
}

void connect_open_struct(struct buffer *out)
{
    buffer_append(out, SLICE("{\"type\":\"struct\",\"fields\":["));
}

void connect_close_field(struct buffer *out, struct slice name)
{
    buffer_append(out, SLICE("\"field\":"));
    connect_append_string(out, name);
    json_close(out, '}');
}

void connect_end_fields(struct buffer *out, bool required)
{
    json_close(out, ']');
    buffer_append(out, SLICE("\"optional\":"));
    json_append_boolean(out, !required);
}

bool connect_is_text(struct connect_value value)
{
    return value.type != TYPE_REAL && value.type != TYPE_DOUBLE && value.type != TYPE_TIMESTAMP &&
           value.type != TYPE_TIMESTAMPTZ && value.type != TYPE_BYTEA;
}

void connect_append_plain(struct buffer *out, struct connect_value value, bool base64)
{
    size_t start = out->size;
    if (value.type == TYPE_BYTEA && !base64) {
        append_bytes(out, value);
        return;
    }
    if (!append_typed(out, value)) {
        buffer_append(out, value.text);
        return;
    }
    json_end(out);
    if (out->data[start] == '"') {
        out->size -= 2;
        memmove(out->data + start, out->data + start + 1, out->size - start);
    }
}
