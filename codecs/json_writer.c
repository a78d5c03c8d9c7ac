#include "codecs/json_writer.h"

#include <math.h>
#include <openssl/evp.h>

#include "base/timestamp.h"
#include "base/units.h"
#include "codecs/json_cursor.h"
#include "codecs/number.h"

enum {
    SHORT_TEXT_BYTES = 128,
};

static void end_with(struct buffer *out, char *end, char separator)
{
    *end++ = separator;
    buffer_commit(out, end);
}

/* Copies a short text in pieces that overlap. Returns whether it was all plain ASCII. */
static inline bool copy_if_plain(char *out, const char *in, size_t size)
{
    uint64_t unusual = 0;
    if (size >= 8) {
        for (size_t i = 0; i < size; i += 8) {
            size_t start = MIN(i, size - 8);
            unusual |= json_unusual_bytes(load_le64(in + start));
            memcpy(out + start, in + start, 8);
        }
    } else if (size >= 4) {
        unusual = json_unusual_bytes((uint64_t)load_be32(in) << 32 | load_be32(in + size - 4));
        memcpy(out, in, 4);
        memcpy(out + size - 4, in + size - 4, 4);
    } else if (size) {
        uint8_t first = out[0] = in[0], middle = out[size / 2] = in[size / 2];
        uint8_t last = out[size - 1] = in[size - 1];
        unusual = json_unusual_bytes(EACH_BYTE(first) << 16 | middle << 8 | last);
    }
    return !unusual;
}

static inline const char *append_string(struct buffer *out, struct slice text, char separator)
{
    char *at = buffer_reserve(out, SHORT_TEXT_BYTES + 3);
    if (text.size <= SHORT_TEXT_BYTES && copy_if_plain(at + 1, text.data, text.size)) {
        at[0] = at[text.size + 1] = '"';
        at += text.size + 2;
    } else if (utf8_is_valid(text)) {
        at = json_put_string(buffer_reserve(out, json_string_room(text) + 1), text);
    } else {
        return FAULT_NOT_UTF8;
    }
    end_with(out, at, separator);
    return NULL;
}

const char *json_append_string(struct buffer *out, struct slice text)
{
    return append_string(out, text, ',');
}

const char *json_append_name(struct buffer *out, struct slice text)
{
    return append_string(out, text, ':');
}

const char *json_append_number(struct buffer *out, struct slice text)
{
    struct json_cursor cursor = json_begin(text);
    if (json_scan_scalar(&cursor) != JSON_NUMBER || cursor.at != cursor.end)
        return "a decimal whose text is not a number";
    end_with(out, slice_put(buffer_reserve(out, text.size + 1), text), ',');
    return NULL;
}

const char *json_append_binary(struct buffer *out, double value, bool single, bool point)
{
    if (!isfinite(value))
        return "NaN or an infinity, which JSON cannot hold";
    char *start = buffer_reserve(out, NUMBER_BYTES_MAX);
    char *end = number_put_binary(start, value, single);
    if (point && fabs(value) < 1e17 && value == (double)(int64_t)value &&
        !memchr(start, 'E', end - start))
        end = slice_put(end, SLICE(".0"));
    end_with(out, end, ',');
    return NULL;
}

void json_append_signed(struct buffer *out, int64_t value)
{
    end_with(out, number_put_signed(buffer_reserve(out, NUMBER_BYTES_MAX), value), ',');
}

void json_append_unsigned(struct buffer *out, uint64_t value)
{
    end_with(out, number_put_unsigned(buffer_reserve(out, NUMBER_BYTES_MAX), value), ',');
}

void json_append_base64(struct buffer *out, struct slice bytes)
{
    char *at = buffer_reserve(out, (bytes.size + 2) / 3 * 4 + sizeof "\"\",");
    *at++ = '"';
    at += EVP_EncodeBlock((uint8_t *)at, (const uint8_t *)bytes.data, (int)bytes.size);
    buffer_commit(out, slice_put(at, SLICE("\",")));
}

const char *json_append_time(struct buffer *out, int64_t seconds, uint32_t nanoseconds, bool utc)
{
    int64_t time_us;
    if (__builtin_mul_overflow(seconds, SECOND, &time_us) || !timestamp_is_valid(time_us) ||
        nanoseconds >= 1000 * SECOND)
        return FAULT_TIME_RANGE;
    char *at = buffer_reserve(out, 2 * TIMESTAMP_BYTES_MAX);
    *at++ = '"';
    at = timestamp_put_nanoseconds(at, seconds, nanoseconds) - !utc;
    buffer_commit(out, slice_put(at, SLICE("\",")));
    return NULL;
}
