/* Chooses events for the commands that replay them or deal with parked ones. */
#pragma once

#include "io/postgres/session.h"

#define REASON_SQL "coalesce(o.reason, 'waiting behind an earlier event of its key')"

/* Null settings do not narrow the choice. */
struct event_filter {
    struct setting *id; /* N, FIRST..LAST with either end open, or a message id */
    struct setting *key;
    struct setting *topic; /* a pattern */
    struct setting *since; /* a timestamp, or a duration that means so long ago */
    struct setting *until;
    struct setting *reason; /* a part of it; only for parked events */
};

static inline bool filter_is_empty(const struct event_filter *filter)
{
    return !filter->id && !filter->key && !filter->topic && !filter->since && !filter->until &&
           !filter->reason;
}

/* A condition on a table of events named o, for the caller to free, or null. The server reads the
 * times, once, so that the condition means the same whenever it is used. */
char *filter_sql(const struct event_filter *filter, PGconn *connection,
                 const struct source_config *config, struct error *error);
