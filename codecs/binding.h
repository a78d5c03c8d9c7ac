/* A mapping applied to one list of columns: it turns their rows into events. It keeps the row in
 * hand between two calls, so it belongs to one thread.
 *
 * Every row gives an event. One that makes no sense has a fault in its origin, and is parked. */
#pragma once

#include "codecs/mapping.h"

struct binding;

/* Returns null if a column is missing or has the wrong type. The table's name goes into message ids
 * that must be made up. The mapping must outlast the binding. */
struct binding *binding_make(const struct mapping *mapping, const struct column *columns,
                             size_t count, const char *table, struct error *error);
void binding_free(struct binding *binding);

/* An index into the columns, or NO_COLUMN. */
int binding_column(const struct binding *binding, enum role role);
bool binding_reads(const struct binding *binding, size_t column);

struct source_row {
    const struct slice *values; /* one for each column */
    struct slice name;          /* for the origin; by default the row's id */
    int64_t time_us;            /* for a row that has none */
};

/* Takes a row in hand, and returns how much memory it needs as an event. */
size_t binding_take(struct binding *binding, const struct source_row *row);
/* Copies it to `memory`, which is aligned, and points the event at it. */
void binding_put(struct binding *binding, void *memory, struct event *event);
