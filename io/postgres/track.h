/* Change tracking: triggers that write a table's changes to an outbox of baton's own layout. The
 * work is in sql/track.sql. These take a configured source, and block. */
#pragma once

#include "engine/source.h"

/* The texts are as the user typed them. A null one keeps what the table is tracked with. */
struct track_request {
    const char *table;
    const char *entity_type;
    const char *topic;
    const char *key;
    const char *columns;
    const char *exclude;
    int64_t wait_us; /* for the table's lock */
    bool remove;
};

/* The SQL that track_apply runs, for the caller to free. It needs no server and no URL. */
char *track_script(const struct source_config *config, const struct track_request *request);

/* Installs, changes or removes the triggers. Returns what became of the table, in words, for the
 * caller to free, or null. */
char *track_apply(const struct source_config *config, const struct track_request *request,
                  struct error *error);

/* Writes an event for each row of a tracked table, and counts them, also on failure. */
bool track_backfill(const struct source_config *config, const char *table, int64_t *count,
                    struct error *error);
