/* Kafka Connect's converters, over values typed as Debezium types PostgreSQL's columns. A key's
 * bytes choose its partition, so escapes and numbers are spelled exactly as Java spells them.
 *
 * These append as json_writer.h does, and likewise return a fault or null. */
#pragma once

#include "codecs/column.h"
#include "codecs/json_writer.h"

/* Its text is as a binding spells it. */
struct connect_value {
    struct slice text;
    enum value_type type;
    bool required;
    bool decoded; /* a bytea's text is the bytes themselves */
};

const char *connect_append_string(struct buffer *out, struct slice text);
const char *connect_append_name(struct buffer *out, struct slice text);
/* Takes a number's text, and keeps the digits that a double would lose. */
const char *connect_append_double(struct buffer *out, struct slice text);

/* As JsonConverter writes it. */
const char *connect_append_json(struct buffer *out, struct connect_value value);
/* Leaves the schema's object open, so that a field's name can follow. */
void connect_open_schema(struct buffer *out, struct connect_value value);
/* A struct's schema: each field's own schema is opened and closed between the first and the last of
 * these. Its object too is left open. */
void connect_open_struct(struct buffer *out);
void connect_close_field(struct buffer *out, struct slice name);
void connect_end_fields(struct buffer *out, bool required);

/* Whether StringConverter sends its text as it is. */
bool connect_is_text(struct connect_value value);
/* As StringConverter writes any other, with no comma. Bytes go in base64, or else as they are. */
void connect_append_plain(struct buffer *out, struct connect_value value, bool base64);
