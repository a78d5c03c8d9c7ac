#include "codecs/column.h"

#define BOTH(name)                                                                                 \
    {                                                                                              \
        name, name " not null"                                                                     \
    }

static const char *const type_texts[][2] = {
    [TYPE_TEXT] = BOTH("text"),
    [TYPE_BOOLEAN] = BOTH("boolean"),
    [TYPE_SMALLINT] = BOTH("smallint"),
    [TYPE_INTEGER] = BOTH("integer"),
    [TYPE_BIGINT] = BOTH("bigint"),
    [TYPE_REAL] = BOTH("real"),
    [TYPE_DOUBLE] = BOTH("float8"),
    [TYPE_NUMERIC] = BOTH("numeric"),
    [TYPE_UUID] = BOTH("uuid"),
    [TYPE_TIMESTAMP] = BOTH("timestamp"),
    [TYPE_TIMESTAMPTZ] = BOTH("timestamptz"),
    [TYPE_BYTEA] = BOTH("bytea"),
    [TYPE_JSON] = BOTH("json"),
};

struct slice column_type_text(enum value_type type, bool required)
{
    return slice_of(type_texts[type][required]);
}

enum value_type column_type_parse(struct slice text, bool *required)
{
    *required = text.size && memchr(text.data, ' ', text.size);
    for (size_t type = 0; text.size && type < count_of(type_texts); type++)
        if (*type_texts[type][0] == *text.data &&
            slice_equal(text, column_type_text(type, *required)))
            return type;
    return TYPE_TEXT;
}
