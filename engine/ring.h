/* A bounded lock-free queue from one thread to one other. It carries chains of events, each
 * addressed to a stage. A zeroed ring is empty. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "engine/event.h"

enum {
    RING_CAPACITY = 128,
};

struct parcel {
    struct stage *to;
    struct chain events;
};

/* Each side keeps a copy of the other's index, and reads the real one only when the copy says full
 * or empty. That keeps each cache line with one core most of the time. */
struct ring {
    alignas(CACHE_LINE_BYTES) atomic_size_t pushed;
    size_t popped_seen;
    alignas(CACHE_LINE_BYTES) atomic_size_t popped;
    size_t pushed_seen;
    alignas(CACHE_LINE_BYTES) struct parcel slots[RING_CAPACITY];
};

static inline bool ring_push(struct ring *ring, struct parcel parcel)
{
    size_t pushed = atomic_load_explicit(&ring->pushed, memory_order_relaxed);
    if (pushed - ring->popped_seen == RING_CAPACITY) {
        /* Acquire: the consumer has finished reading the slot that is about to be reused. */
        ring->popped_seen = atomic_load_explicit(&ring->popped, memory_order_acquire);
        if (pushed - ring->popped_seen == RING_CAPACITY)
            return false;
    }
    ring->slots[pushed % RING_CAPACITY] = parcel;
    /* Release: publishes the slot and the events that it points to. */
    atomic_store_explicit(&ring->pushed, pushed + 1, memory_order_release);
    return true;
}

static inline bool ring_pop(struct ring *ring, struct parcel *parcel)
{
    size_t popped = atomic_load_explicit(&ring->popped, memory_order_relaxed);
    if (popped == ring->pushed_seen) {
        ring->pushed_seen = atomic_load_explicit(&ring->pushed, memory_order_acquire);
        if (popped == ring->pushed_seen)
            return false;
    }
    *parcel = ring->slots[popped % RING_CAPACITY];
    atomic_store_explicit(&ring->popped, popped + 1, memory_order_release);
    return true;
}
