/* Batches, which hold events and their bytes, and the pool that bounds them.
 *
 * The pool and the counts belong to the reader's core. Other stages read a batch's epoch, and each
 * uses only its own arena. */
#pragma once

#include <stdatomic.h>

#include "base/units.h"
#include "engine/arena.h"
#include "engine/event.h"
#include "engine/ledger.h"

#define BATCH_BYTES (64 * KIB)
#define PREFETCH_BYTES ((size_t)(2 * KIB))

struct batch {
    struct ledger_entry entry;
    struct batch *next_free;
    struct batch *previous_made;
    struct batch *next_made;
    size_t capacity;
    size_t used;
    size_t pending; /* events out with other stages */
    bool blocked;   /* an event came back unstored, so the batch can never settle */
    char *data;

    alignas(CACHE_LINE_BYTES) uint32_t epoch;
    uint32_t round;        /* of retrying parked events; 0 for live ones */
    struct arena arenas[]; /* one for each stage, for what it derives from the events */
};

struct batch_pool {
    size_t bytes_max;
    size_t arena_count;
    size_t bytes_taken;
    size_t bytes_kept; /* in free batches */
    struct batch *free;
    struct batch *made;
};

/* Returns a batch with room for an event and `size` bytes, or null if the pool is used up. An event
 * larger than the whole pool gets its batch once all others are back. */
struct batch *batch_take(struct batch_pool *pool, size_t size);
void batch_release(struct batch_pool *pool, struct batch *batch);
/* Frees every batch, taken or not. */
void batch_pool_free(struct batch_pool *pool);

static inline size_t batch_event_bytes(size_t size)
{
    return round_up(sizeof(struct event) + size, CACHE_LINE_BYTES);
}

/* Returns a blank event followed by `size` aligned bytes, or null if the batch is full. */
static inline struct event *batch_add(struct batch *batch, size_t size)
{
    size = batch_event_bytes(size);
    if (size > batch->capacity - batch->used)
        return NULL;
    struct event *event = (struct event *)(batch->data + batch->used);
    batch->used += size;
    /* Another core has probably read this memory last, and must give it up. */
    for (size_t offset = 0; offset < MIN(size, PREFETCH_BYTES); offset += CACHE_LINE_BYTES)
        prefetch_for_writing((char *)event + PREFETCH_BYTES + offset);
        /* In pieces, since compilers clear the whole with a string instruction, which is slow to
         * start and stalls the reads that follow. */
#pragma GCC unroll 16
    for (size_t offset = 0; offset < sizeof *event; offset += CACHE_LINE_BYTES) {
        memset((char *)event + offset, 0, MIN(sizeof *event - offset, (size_t)CACHE_LINE_BYTES));
        atomic_signal_fence(memory_order_seq_cst);
    }
    event->batch = batch;
    return event;
}

static inline void *event_bytes(struct event *event)
{
    return event + 1;
}

/* The arena is the calling stage's. */
static inline void event_reject(struct event *event, struct arena *arena, const char *reason)
{
    event->outcome = OUTCOME_REJECTED;
    event->reason = arena_copy_text(arena, reason);
}
