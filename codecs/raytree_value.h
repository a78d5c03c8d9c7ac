/* One value of a RayTree message, as the .NET object would hold it. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "codecs/column.h"

/* .NET counts time in ticks of 100 ns since the year 1. */
#define TICKS_PER_SECOND INT64_C(10000000)
#define TICKS_AT_1970 INT64_C(621355968000000000)
#define TICKS_MAX INT64_C(3155378975999999999)

enum {
    DECIMAL_BITS = 96,
    DECIMAL_SCALE_MAX = 28,
};

struct raytree_value {
    /* TYPE_TIMESTAMPTZ is a DateTime in UTC, and TYPE_TIMESTAMP one of no stated kind. */
    enum value_type type;
    bool null;
    struct slice bytes; /* of text and bytea, and the text of a numeric or a UUID */
    union {
        int64_t integer; /* also a boolean, and a time's ticks */
        double real;
        uint8_t uuid[16];
        struct {
            uint64_t low;
            uint32_t high;
            uint8_t scale;
            bool negative;
        } decimal;
    };
};

/* Takes PostgreSQL's text, which is null for NULL. The value may point into it, or into the
 * scratch buffer. Returns a fault, or null. */
const char *raytree_value_parse(struct slice text, enum value_type type, struct buffer *scratch,
                                struct raytree_value *value);

/* These walk PostgreSQL's text of an array. Opening leaves nothing of an empty one. */
const char *raytree_array_open(struct slice *rest);
const char *raytree_array_take(struct slice *rest, struct buffer *scratch, struct slice *element);

static inline int64_t seconds_of_ticks(int64_t ticks)
{
    return ticks / TICKS_PER_SECOND - TICKS_AT_1970 / TICKS_PER_SECOND;
}

static inline uint32_t nanoseconds_of_ticks(int64_t ticks)
{
    return ticks % TICKS_PER_SECOND * 100;
}
