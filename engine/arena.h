/* Memory that one thread hands out piece by piece and that is freed all at once.
 * A zeroed arena is empty. */
#pragma once

#include <stdalign.h>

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
