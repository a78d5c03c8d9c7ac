/* The id up to which no more rows can commit, for a table that a sequence numbers.
 *
 * A transaction locks the sequence from its first id until it ends, and one that brings its own ids
 * at least locks the table. So once all that held either lock when some id was visible are gone,
 * every lower id is either visible or unused. Pages below the horizon can then follow each other by
 * id, and need not wade through what is already delivered. */
#pragma once

#include "io/postgres/link.h"

#define NO_ID INT64_MIN

struct horizon {
    int64_t id;
    int64_t seen;    /* the highest id read, for the owner to raise; its row may be gone by now */
    int64_t next_id; /* it holds once the writers are gone */
    char *writers;   /* an SQL array; null without a next id */
    bool afresh;
};

void horizon_reset(struct horizon *horizon);
/* Afresh, it also notices that the ids have started over. The answer is one row. */
void horizon_request(struct horizon *horizon, struct link *link, bool afresh);
void horizon_take(struct horizon *horizon, struct slice row);
