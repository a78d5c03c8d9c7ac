/* A table's column, as far as codecs care. Its values are the text that PostgreSQL prints, with
 * ISO dates, shortest floats and bytea in hex. A boolean starts with t or f. */
#pragma once

#include "base/slice.h"

enum value_type {
    TYPE_TEXT, /* and every type that is not listed */
    TYPE_BOOLEAN,
    TYPE_SMALLINT,
    TYPE_INTEGER,
    TYPE_BIGINT,
    TYPE_REAL,
    TYPE_DOUBLE,
    TYPE_NUMERIC,
    TYPE_UUID,
    TYPE_TIMESTAMP,
    TYPE_TIMESTAMPTZ,
    TYPE_BYTEA,
    TYPE_JSON, /* and jsonb */
};

enum {
    COLUMN_NAME_BYTES_MAX = 255, /* 63 bytes on the server, which may grow as UTF-8 */
};

struct column {
    char name[COLUMN_NAME_BYTES_MAX + 1];
    enum value_type type; /* of an array's elements */
    bool array;
    bool nullable; /* false where that is not known */
};

/* Such as "bigint not null". */
struct slice column_type_text(enum value_type type, bool required);
/* Any other text, or none, gives TYPE_TEXT. */
enum value_type column_type_parse(struct slice text, bool *required);
