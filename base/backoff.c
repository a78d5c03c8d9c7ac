#include "base/backoff.h"

#include <stdlib.h>

#include "base/units.h"

int64_t backoff_next_us(struct backoff *backoff)
{
    int64_t range = backoff->range_us ? backoff->range_us * 2 : backoff->first_us;
    backoff->range_us = range = MIN(range, backoff->ceiling_us);
    return range - rand_r(&backoff->seed) % (range / 2 + 1);
}
