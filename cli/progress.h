/* A drain's progress, on one line of the terminal that stderr is. */
#pragma once

#include "include/baton.h"

struct progress {
    double last_time_s;
    int64_t last_delivered;
    double rate; /* events/s, smoothed */
};

void progress_show(struct progress *progress, struct baton_status status);
void progress_erase(void);
