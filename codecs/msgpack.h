/* MessagePack's wire format. msgpack-c needs each count before the contents and unpacks into a
 * tree; these work in one pass. Every value is written in its shortest form. */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "codecs/number.h"

enum msgpack_kind {
    MSGPACK_NIL,
    MSGPACK_BOOLEAN,
    MSGPACK_SIGNED,
    MSGPACK_UNSIGNED, /* too large to be signed */
    MSGPACK_FLOAT,
    MSGPACK_DOUBLE,
    MSGPACK_TIME,
    MSGPACK_STRING,
    MSGPACK_BINARY,
    MSGPACK_EXTENSION,
    MSGPACK_ARRAY,
    MSGPACK_MAP,
};

#define MSGPACK_UNKNOWN_EXTENSION "an extension of an unknown type"
#define MSGPACK_KEY_NOT_STRING "a key that is not a string"
#define MSGPACK_TRAILING_BYTES "more bytes after the value"

struct msgpack_item {
    enum msgpack_kind kind;
    uint32_t nanoseconds;
    union {
        int64_t integer; /* also a boolean, a time's seconds and an extension's type */
        uint64_t large;
        double real;
        size_t count;
    };
    struct slice bytes;
};

/* Takes a whole scalar, or the count of an array or a map. Returns a fault, or null. */
const char *msgpack_take(struct slice *rest, struct msgpack_item *item);

void msgpack_append_signed(struct buffer *out, int64_t value);
/* In 2, 4 or 8 bytes, however small it is. */
void msgpack_append_fixed(struct buffer *out, int64_t value, int size);
void msgpack_append_unsigned(struct buffer *out, uint64_t value);
void msgpack_append_float(struct buffer *out, float value);
void msgpack_append_double(struct buffer *out, double value);
void msgpack_append_time(struct buffer *out, int64_t seconds, uint32_t nanoseconds);
void msgpack_append_string(struct buffer *out, struct slice text);
void msgpack_append_binary(struct buffer *out, struct slice bytes);

static inline void msgpack_append_nil(struct buffer *out)
{
    buffer_append(out, SLICE("\xc0"));
}

static inline void msgpack_append_boolean(struct buffer *out, bool value)
{
    buffer_append(out, (struct slice){value ? "\xc3" : "\xc2", 1});
}

/* Holds the place of a header until the contents are written. */
static inline size_t msgpack_open(struct buffer *out)
{
    buffer_reserve(out, 1);
    return out->size++;
}

void msgpack_close_array(struct buffer *out, size_t place, size_t count);
void msgpack_close_map(struct buffer *out, size_t place, size_t count);
void msgpack_close_string(struct buffer *out, size_t place);
void msgpack_close_extension(struct buffer *out, size_t place, int8_t type);
