/* What a writer must turn away: the keys that have parked events, and destinations known to be bad.
 *
 * A key is held from its first rejection until the last event that was turned away has been sent
 * from the store. Held keys take 16 bytes each, in a table that is a quarter to half full. Within
 * one round of retries, a parked event that fails again holds back the rest of its key. Owned by
 * the writer's core. Zeroed, it holds nothing. */
#pragma once

#include "base/map.h"
#include "engine/batch.h"

struct bad_destination {
    int64_t certain_until_us;
    char reason[];
};

struct holds {
    struct map keys; /* to the id of the last event turned away */
    struct map round_keys;
    uint32_t round;
    struct map destinations;
};

/* The event is parked, or about to be. */
void holds_add(struct holds *holds, const struct event *event);
bool holds_cover(const struct holds *holds, const struct event *event);
/* The event got through, which may free its key and clear its destination. */
void holds_note_success(struct holds *holds, const struct event *event);

void holds_add_destination(struct holds *holds, const struct event *event, const char *reason,
                           int64_t certain_until_us);
const struct bad_destination *holds_find_destination(const struct holds *holds,
                                                     const struct event *event);
void holds_clear(struct holds *holds);
