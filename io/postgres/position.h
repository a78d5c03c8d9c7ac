/* Where a pipeline stands in the outbox. It has passed an event if `from` sees the event's
 * transaction, or if `to` sees it and its id is at most last_id.
 *
 * Saved as JSON, which the clean-up function in sql/outbox.sql reads too. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct position {
    char *from;      /* a pg_snapshot */
    int64_t from_hi; /* no event that `from` sees has a higher id */
    char *to;        /* null between windows */
    int64_t to_hi;
    int64_t last_id;
};

/* SQL for the positions of a new pipeline. */
#define POSITION_OLDEST_SQL "'{\"version\": 1, \"from\": \"1:1:\", \"from_hi\": 0}'"
#define POSITION_NOW_SQL                                                                           \
    "jsonb_build_object('version', 1, 'from', pg_current_snapshot(), "                             \
    "'from_hi', (SELECT coalesce(max(id), 0) FROM :\"outbox\"))"

/* Takes the text as PostgreSQL prints jsonb. Replaces what the position held. */
bool position_parse(struct position *position, const char *text, struct error *error);
/* For the caller to free. */
char *position_format(const struct position *position);
/* Passes all that is left of the window. */
void position_close_window(struct position *position);
void position_free(struct position *position);

/* Where a pipeline stands in the WAL. It has passed the transactions whose commit records start
 * before `lsn`, and of the one that starts there, the changes up to the count-th at change_lsn. */
struct wal_position {
    uint64_t lsn;
    uint64_t change_lsn;
    int64_t change_count;
    bool in_backlog;
    int64_t backlog; /* the last place passed */
};

enum {
    LSN_BYTES_MAX = 18,
};

bool wal_position_parse(struct wal_position *position, const char *text, struct error *error);
/* For the caller to free. */
char *wal_position_format(const struct wal_position *position);
/* As PostgreSQL does. Returns `out`. */
char *lsn_format(char out[LSN_BYTES_MAX], uint64_t lsn);
