/* A table from well-mixed 64-bit hashes to non-null pointers. It allocates only to grow, so it can
 * sit on the path of every event. A zeroed map is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_slot {
    uint64_t hash;
    void *value;
};

struct map {
    struct map_slot *slots;
    size_t capacity; /* a power of two */
    size_t count;
};

void *map_get(const struct map *map, uint64_t hash);

static inline void map_prefetch(const struct map *map, uint64_t hash)
{
    if (map->slots)
        __builtin_prefetch(&map->slots[hash & (map->capacity - 1)]);
}

/* Adds or replaces. */
void map_put(struct map *map, uint64_t hash, void *value);
void map_remove(struct map *map, uint64_t hash);
void map_free(struct map *map);
