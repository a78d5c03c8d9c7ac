/* Builds SQL in which users' text stays text. COPY takes no parameters and `init --print` has no
 * connection, so libpq cannot do the quoting. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum {
    IDENTIFIER_BYTES_MAX = 63,
    /* For baton's own layout. It leaves room for the suffixes of the table's partitions, sequences
     * and functions. */
    TABLE_NAME_BYTES_MAX = 48,
};

struct table {
    char schema[IDENTIFIER_BYTES_MAX + 1];
    char name[IDENTIFIER_BYTES_MAX + 1];
    char display[4 * (IDENTIFIER_BYTES_MAX + 2)]; /* quoted only where it must be */
};

/* Takes NAME or SCHEMA.NAME, by SQL's rules of quoting and case. The default schema is public. */
bool table_parse(struct table *table, const char *text, struct error *error);

/* Appends SQL, filling in:
 *
 *   :"outbox"  :'outbox'    the table, as an identifier or a literal; any suffix, as in
 *                           :"outbox_window", names one of the objects that go with it
 *   :"schema"  :'schema'  :'table'    the parts of its name
 *   $1 to $9                the values, as literals; a null one as NULL
 *   $!1 to $!9              the values as they are, for SQL that was built by this function
 */
void sql_append(struct buffer *out, const char *sql, const struct table *table,
                const char *const *values);

/* A null slice as NULL. */
void sql_append_literal(struct buffer *out, struct slice text);

#define SQL_VALUES(...) ((const char *const[]){__VA_ARGS__})

/* These build the text of an array, for use as a value. Start with an empty buffer. */
void sql_array_add(struct buffer *array, const char *text);
void sql_array_add_slice(struct buffer *array, struct slice text);
/* Ends the array. The text lasts as long as the buffer. */
const char *sql_array_text(struct buffer *array);

struct sql_number {
    char text[40];
};

/* For SQL_VALUES: the text lasts until the end of the full expression. */
struct sql_number sql_integer(long long value);
struct sql_number sql_interval(long long duration_us);

static inline const char *sql_boolean(bool value)
{
    return value ? "true" : "false";
}
