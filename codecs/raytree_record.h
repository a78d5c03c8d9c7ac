/* A row of a RayTree outbox, as an event's payload. raytree_forms.h turns it into a message body.
 *
 * A record may be parked and sent after the table has changed, so it carries its own shape. It is
 * text, which an operator can read. Strings are SIZE:BYTES, and a NULL is a dash:
 *
 *     raytree/1 6:state_ 8:state_id integer 10:state_tags text[]?
 *     2:42 12:Shop.Product 1:7 6:Insert 22:2026-01-02 03:04:05+00 1:1 36:0011... 1:f 1:7 -
 *
 * The first line has the prefix and the state columns. The second has the fields below, then the
 * state. */
#pragma once

#include "base/error.h"
#include "base/slice.h"
#include "codecs/column.h"

/* In the order in which RayTree declares them. */
enum raytree_field {
    RAYTREE_ID,
    RAYTREE_ENTITY_TYPE,
    RAYTREE_ENTITY_ID,
    RAYTREE_CHANGE_TYPE,
    RAYTREE_TIMESTAMP,
    RAYTREE_VERSION,
    RAYTREE_CORRELATION_ID,
    RAYTREE_PUBLISHED,
    RAYTREE_FIELD_COUNT,
};

extern const struct column raytree_fields[RAYTREE_FIELD_COUNT];

/* Where a table keeps the parts of a record. It never changes, so threads may share it. */
struct raytree_shape;

/* Returns null if a column is missing or has the wrong type. */
struct raytree_shape *raytree_shape_make(const struct column *columns, size_t count,
                                         const char *state_prefix, struct error *error);
void raytree_shape_free(struct raytree_shape *shape);

/* values[i] belongs to columns[i], and has no data if it is NULL. The size is exact. */
size_t raytree_record_size(const struct raytree_shape *shape, const struct slice *values);
/* Returns the end. */
char *raytree_record_put(char *out, const struct raytree_shape *shape, const struct slice *values);

/* A record's first line. */
struct raytree_heading {
    size_t size;
    size_t prefix_size;
    size_t count;
    struct column *columns; /* for the caller to free */
};

bool raytree_record_read_heading(struct slice record, struct raytree_heading *heading);
/* Splits what follows the heading. Fails unless it holds just this many values. */
bool raytree_record_read_values(struct slice rest, struct slice *values, size_t count);

/* Fills in a type from its name in a heading, such as "integer[]". */
bool raytree_type_parse(struct slice name, struct column *column);
