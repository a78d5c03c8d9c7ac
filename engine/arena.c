#include "engine/arena.h"

#include <string.h>

#include "base/units.h"

#define CHUNK_BYTES (16 * KIB)

struct arena_chunk {
    struct arena_chunk *next;
    char data[];
};

char *arena_reserve(struct arena *arena, size_t size)
{
    if (!arena->next || size > arena->room) {
        arena->room = MAX(size, CHUNK_BYTES - sizeof(struct arena_chunk));
        struct arena_chunk *chunk = reallocate(NULL, sizeof *chunk + arena->room);
        chunk->next = arena->chunks;
        arena->chunks = chunk;
        arena->next = chunk->data;
    }
    return arena->next;
}

char *arena_copy_text(struct arena *arena, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = memcpy(arena_reserve(arena, size), text, size);
    arena_commit(arena, size);
    return copy;
}

void arena_clear(struct arena *arena)
{
    for (struct arena_chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    *arena = (struct arena){0};
}
