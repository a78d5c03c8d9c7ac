/* Memory that one thread hands out piece by piece and that is freed all at once.
 * A zeroed arena is empty. */
#pragma once

#include <stdalign.h>
#include <stdint.h>

#include "base/memory.h"

/* Each has a cache line to itself, since a batch's arenas belong to different cores. */
struct arena {
    alignas(CACHE_LINE_BYTES) struct arena_chunk *chunks;
    char *next;
    size_t room;
};

/* Returns room for up to `size` bytes, unaligned. Nothing is taken until arena_commit. */
char *arena_reserve(struct arena *arena, size_t size);
char *arena_copy_text(struct arena *arena, const char *text);
void arena_clear(struct arena *arena);

static inline void arena_commit(struct arena *arena, size_t size)
{
    arena->next += size;
    arena->room -= size;
}

/* Aligned for pointers and 64-bit numbers, and not zeroed. */
static inline void *arena_allocate(struct arena *arena, size_t size)
{
    char *start = arena_reserve(arena, size + alignof(void *) - 1);
    size_t padding = -(uintptr_t)start % alignof(void *);
    arena_commit(arena, padding + size);
    return start + padding;
}
