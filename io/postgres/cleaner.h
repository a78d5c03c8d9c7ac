/* Removes delivered events from time to time. It does so on a connection of its own,
 * since removing a large partition's files can take seconds. Owned by the reader's core. */
#pragma once

#include "base/backoff.h"
#include "engine/source.h"

struct cleaner {
    struct reader *reader;
    struct backoff interval;
    struct timer timer;
    struct cleaning *cleaning;
    struct log_limit log_limit;
};

void cleaner_start(struct cleaner *cleaner, struct reader *reader);
/* Harmless on a zeroed cleaner. */
void cleaner_stop(struct cleaner *cleaner);
