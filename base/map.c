#include "base/map.h"

#include "base/memory.h"

/* The slot that holds the hash, or the free one where it belongs. */
static struct map_slot *find(const struct map *map, uint64_t hash)
{
    size_t mask = map->capacity - 1;
    size_t i = hash & mask;
    while (map->slots[i].value && map->slots[i].hash != hash)
        i = (i + 1) & mask;
    return &map->slots[i];
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 16;
    map->slots = allocate(map->capacity * sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *find(map, old.slots[i].hash) = old.slots[i];
    free(old.slots);
}

void *map_get(const struct map *map, uint64_t hash)
{
    return map->count ? find(map, hash)->value : NULL;
}

void map_put(struct map *map, uint64_t hash, void *value)
{
    if (map->count >= map->capacity / 2)
        grow(map);
    struct map_slot *slot = find(map, hash);
    map->count += !slot->value;
    *slot = (struct map_slot){hash, value};
}

void map_remove(struct map *map, uint64_t hash)
{
    const struct map_slot *slot = map->count ? find(map, hash) : NULL;
    if (!slot || !slot->value)
        return;
    /* Later entries move up into the hole, so that no tombstones pile up. */
    size_t mask = map->capacity - 1;
    size_t hole = slot - map->slots;
    for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        if (((i - map->slots[i].hash) & mask) >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole].value = NULL;
    map->count--;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
