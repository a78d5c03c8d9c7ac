/* Appends JSON to a buffer. Every value is followed by a comma, which json_close or json_end takes
 * back. A function that can meet bad input returns a fault, or null. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

#define FAULT_NOT_UTF8 "a string that is not UTF-8"
#define FAULT_TIME_RANGE "a time outside the years 1 to 9999"

const char *json_append_string(struct buffer *out, struct slice text);
const char *json_append_name(struct buffer *out, struct slice text);
/* Checks that the text is a JSON number. */
const char *json_append_number(struct buffer *out, struct slice text);
/* With `point`, a whole number ends in .0, so that it is read back as a double. */
const char *json_append_binary(struct buffer *out, double value, bool single, bool point);
void json_append_signed(struct buffer *out, int64_t value);
void json_append_unsigned(struct buffer *out, uint64_t value);
void json_append_base64(struct buffer *out, struct slice bytes);
/* RFC 3339, which ends in Z if it is UTC. */
const char *json_append_time(struct buffer *out, int64_t seconds, uint32_t nanoseconds, bool utc);

static inline void json_append_null(struct buffer *out)
{
    buffer_append(out, SLICE("null,"));
}

static inline void json_append_boolean(struct buffer *out, bool value)
{
    if (value)
        buffer_append(out, SLICE("true,"));
    else
        buffer_append(out, SLICE("false,"));
}

static inline void json_open(struct buffer *out, char bracket)
{
    buffer_append(out, (struct slice){&bracket, 1});
}

static inline void json_close(struct buffer *out, char bracket)
{
    out->size -= out->data[out->size - 1] == ',';
    buffer_append(out, (struct slice){(char[]){bracket, ','}, 2});
}

static inline void json_end(struct buffer *out)
{
    out->size--;
}
