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

/* For a delay that must be exact: it is multiplied so many times, up to the ceiling. */
static inline int64_t backoff_grown_us(int64_t delay_us, int64_t factor, uint32_t times,
                                       int64_t ceiling_us)
{
    while (times-- && factor > 1 && delay_us < ceiling_us)
        delay_us *= factor;
    return delay_us < ceiling_us ? delay_us : ceiling_us;
}
