/* Spells events as SQL, for the store's calls that park them and record their retries. */
#pragma once

#include "base/buffer.h"
#include "engine/event.h"

/* Events as parallel arrays, for a function's arguments. */
struct outcomes {
    struct buffer ids;
    struct buffer hashes;
    struct buffer reasons;
};

void outcomes_add(struct outcomes *outcomes, const struct event *event);
void outcomes_free(struct outcomes *outcomes);

/* Appends an event that has an origin, as a row of baton.parked. A header that came from a JSON
 * escape may hold a character that the database's encoding lacks; with `ascii`, all such are
 * escaped. */
void parcel_append(struct buffer *sql, const struct event *event, bool ascii);
