/* What the engine needs from the place that keeps a pipeline's lease, position and parked events.
 *
 * A store answers each call later, never from within it: with the matching function below, or with
 * reader_rewind if the claim or the connection is lost. One call of each kind is under way at a
 * time. Every call is made on the reader's core. */
#pragma once

#include "engine/source.h"

enum fetch {
    /* The next few of all parked events, perhaps without payloads. It starts over with each claim.
     */
    FETCH_ALL,
    /* Some that are due for another try: of each key, its first few, in order. */
    FETCH_DUE,
    /* The same, but only of keys that have not failed since the claim or since their last success.
     */
    FETCH_PROMISING,
};

struct store_type {
    void *(*open)(struct reader *reader);
    /* Takes the lease, however long that takes. Unanswered calls then stay unanswered. */
    void (*claim)(void *store);
    /* Saves the position, if there is one, and renews the lease or else gives it up. */
    void (*save)(void *store, const char *position, bool release);
    void (*close)(void *store);

    /* Without the rest, an event that cannot be sent fails the pipeline. */

    /* Durably parks as many of the first `count` events as the limits allow. One that is parked
     * already counts. Each comes with its order hash, and a rejected one with its reason. */
    void (*park)(void *store, const struct event *events, size_t count);
    /* Hands over parked events with parking_add and parking_submit. */
    void (*fetch)(void *store, enum fetch fetch);
    /* Follows each fetch, with its events. Removes those that were stored or dropped, and backs off
     * from keys that were rejected again. After FETCH_ALL, notes each event's order hash. */
    void (*record)(void *store, enum fetch fetch, const struct event *events);
};

void reader_claimed(struct reader *reader, const struct claim *claim);
void reader_saved(struct reader *reader);

/* `total` is the number of events that the store now holds for the pipeline. */
void parking_parked(struct reader *reader, size_t count, int64_t total);
/* A blank event followed by `size` bytes. The store keeps a fetch to a few MiB, or one event. */
struct event *parking_add(struct reader *reader, size_t size);
void parking_submit(struct reader *reader, struct event *event);
void parking_fetched(struct reader *reader);
void parking_recorded(struct reader *reader, int64_t total);

enum {
    FETCH_EVENTS_MAX = 1000, /* for a retry */
};
