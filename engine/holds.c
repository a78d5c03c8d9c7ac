#include "engine/holds.h"

#include "engine/route.h"

enum {
    DESTINATIONS_MAX = 4096,
};

/* Odd, so that no id looks like a free slot. */
static void *as_value(int64_t id)
{
    return (void *)(intptr_t)((uint64_t)id << 1 | 1); /* NOLINT(performance-no-int-to-ptr) */
}

void holds_add(struct holds *holds, const struct event *event)
{
    if (!event->routed_key.data)
        return;
    uint64_t hash = route_order_hash(event);
    uint32_t round = event->batch->round;
    if (!round || event->outcome == OUTCOME_PARKED) {
        if ((uintptr_t)as_value(event->id) > (uintptr_t)map_get(&holds->keys, hash))
            map_put(&holds->keys, hash, as_value(event->id));
        return;
    }
    if (holds->round != round)
        map_free(&holds->round_keys);
    holds->round = round;
    map_put(&holds->round_keys, hash, holds);
}

bool holds_cover(const struct holds *holds, const struct event *event)
{
    uint32_t round = event->batch->round;
    const struct map *keys = round ? &holds->round_keys : &holds->keys;
    return keys->count && event->routed_key.data && (!round || round == holds->round) &&
           map_get(keys, route_order_hash(event));
}

void holds_note_success(struct holds *holds, const struct event *event)
{
    uint64_t key = route_order_hash(event);
    if (event->batch->round && map_get(&holds->keys, key) == as_value(event->id))
        map_remove(&holds->keys, key);
    uint64_t destination = route_destination_hash(event);
    free(map_get(&holds->destinations, destination));
    map_remove(&holds->destinations, destination);
}

static void clear_destinations(struct holds *holds)
{
    for (size_t i = 0; i < holds->destinations.capacity; i++)
        free(holds->destinations.slots[i].value);
    map_free(&holds->destinations);
}

void holds_add_destination(struct holds *holds, const struct event *event, const char *reason,
                           int64_t certain_until_us)
{
    /* They only save work, so forgetting them is safe. */
    if (holds->destinations.count >= DESTINATIONS_MAX)
        clear_destinations(holds);
    uint64_t hash = route_destination_hash(event);
    struct bad_destination *old = map_get(&holds->destinations, hash);
    size_t size = strlen(reason) + 1;
    struct bad_destination *bad = allocate(sizeof *bad + size);
    bad->certain_until_us = MAX(certain_until_us, old ? old->certain_until_us : 0);
    memcpy(bad->reason, reason, size);
    map_put(&holds->destinations, hash, bad);
    free(old);
}

const struct bad_destination *holds_find_destination(const struct holds *holds,
                                                     const struct event *event)
{
    return holds->destinations.count ? map_get(&holds->destinations, route_destination_hash(event))
                                     : NULL;
}

void holds_clear(struct holds *holds)
{
    map_free(&holds->keys);
    map_free(&holds->round_keys);
    clear_destinations(holds);
}
