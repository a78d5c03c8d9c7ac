/* Marks or deletes the rows whose events have settled. That is the slowest step of its modes, so it
 * has a connection to itself, with the next statement always sent ahead. Owned by the reader's
 * core.
 */
#pragma once

#include "io/postgres/link.h"

enum {
    MARKS_MAX = 2, /* statements under way */
};

struct row_ids {
    struct buffer texts; /* each with its terminator */
    size_t count;
};

struct marker {
    struct link link;
    const char *token;
    struct row_ids gathered;
    struct row_ids sent[MARKS_MAX]; /* oldest first */
    size_t sent_count;
    bool proven;      /* a marked row was seen to be pending no more */
    int64_t proof_us; /* when that was last asked */
    struct task flush_task;
};

/* The token must last until the next start. */
void marker_start(struct marker *marker, struct reader *reader, const char *token);
void marker_add(struct marker *marker, struct slice id);
/* How many rows are still pending for all that the database has said. */
size_t marker_count(const struct marker *marker);
/* Adds their ids to an SQL array. */
void marker_list(const struct marker *marker, struct buffer *array);
/* Forgets them. */
void marker_rewind(struct marker *marker);
void marker_close(struct marker *marker);
