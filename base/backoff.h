/* Delays that double up to a ceiling. Each is drawn from the upper half of its range, so that
 * relays which failed together do not retry together. */
#pragma once

#include <stdint.h>

struct backoff {
    int64_t first_us;
    int64_t ceiling_us;
    unsigned seed;
    int64_t range_us; /* 0 before the first delay */
};

int64_t backoff_next_us(struct backoff *backoff);

static inline void backoff_reset(struct backoff *backoff)
{
    backoff->range_us = 0;
}
