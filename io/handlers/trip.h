/* A trip takes some events to their handlers, on a thread of the blocking pool, and ends at the
 * first failure.
 *
 * Its events form runs. A run is the event of a key that has passed the gate, and some of those
 * that wait behind it there, so that even a single key crosses threads in bulk. The thread only
 * reads events, and none of the fields that the gate writes. */
#pragma once

#include "io/handlers/roster.h"
#include "io/runtime/job.h"

enum {
    TRIP_EVENTS_MAX = 4096,
    TRIP_LOOK_AHEAD = 8, /* how many events early one is fetched into the cache */
};

/* Of an event that did not fail. */
enum fate {
    FATE_HANDLED,
    FATE_UNWANTED, /* its entity has handlers, but none for this change */
    FATE_UNKNOWN,
};

struct trip {
    struct job job;
    const struct roster *roster;

    /* Written by the core, before the start. */
    size_t count;
    struct event *events[TRIP_EVENTS_MAX];
    bool leads[TRIP_EVENTS_MAX];   /* it is the first of a run */
    bool resumes[TRIP_EVENTS_MAX]; /* it has a place; see trip_attempt */

    /* Only the core's. */
    struct dispatcher *dispatcher;
    bool is_out;
    size_t first; /* those from `first` up to `end` are still to be reported */
    size_t end;
    struct timer recall_timer;

    /* The thread claims each event by raising it, so all before the latest claim are finished. */
    alignas(CACHE_LINE_BYTES) atomic_size_t claimed;
    atomic_bool cancelled;

    /* The thread's. */
    size_t finished;
    int64_t took_us;
    const struct handler *failed; /* at the event after the finished ones, or a whole batch */
    struct answer answer;
    uint8_t fates[TRIP_EVENTS_MAX];
    struct baton_header *headers;
    size_t header_capacity;
    struct caller *callers[]; /* by handler, made as they are needed */
};

struct trip *trip_create(const struct roster *roster);
void trip_free(struct trip *trip);

/* Lets the thread begin no further event. Returns how many it has begun; all but the last of those
 * are finished. */
size_t trip_recall(struct trip *trip);

/* Between attempts, an event's place is the handler that failed, where the next one resumes. */
static inline unsigned trip_attempt(const struct event *event, const struct handler *handler)
{
    return event->place == handler ? event->rejections + 1 : 1;
}

struct slice trip_entity(const struct event *event);
