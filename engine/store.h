/* What the engine needs from the place that keeps a pipeline's lease and position.
 *
 * A store answers each call later, never from within it: with the matching reader_ function below,
 * or with reader_rewind if the claim or the connection is lost. Every call is made on the reader's
 * core. */
#pragma once

#include "engine/source.h"

struct store_type {
    void *(*open)(struct reader *reader);
    /* Takes the lease, however long that takes. An unanswered save then stays unanswered. */
    void (*claim)(void *store);
    /* Saves the position, if there is one, and renews the lease or else gives it up.
     * One save is under way at a time. */
    void (*save)(void *store, const char *position, bool release);
    void (*close)(void *store);
};

void reader_claimed(struct reader *reader, const struct claim *claim);
void reader_saved(struct reader *reader);
