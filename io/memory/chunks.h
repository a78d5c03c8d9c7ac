/* Between the journal's parts: append.c holds the append lock's side, and journal.c the rest. */
#pragma once

#include "io/memory/journal.h"

#define AHEAD_BYTES ((size_t)(2 * KIB)) /* that writers and readers prefetch */

/* These two need the append lock. */
void waiter_list(struct waiter **list, struct waiter *waiter);
void waiters_wake(struct waiter **list);

/* With the keep lock: unlinks and frees the chunk, unless a writer has just added to it. */
void chunk_release(struct journal *journal, struct chunk *chunk);

enum tidying {
    TIDY_IN_PASSING, /* a small step, and only if nobody has the keep lock */
    TIDY_FOR_ROOM,   /* a step of all that may be removed at the cap */
};

/* Without any lock, after or before adding `count` records. Returns whether it removed any. */
bool journal_tidy_for(struct journal *journal, enum tidying purpose, size_t count, int64_t now_us);
