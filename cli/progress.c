#include "cli/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define ERASE_LINE "\r\033[K"

enum {
    BAR_WIDTH = 20,
};

void progress_show(struct progress *progress, struct baton_status status)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    double time_s = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
    if (progress->last_time_s > 0) {
        double rate = (double)(status.delivered - progress->last_delivered) /
                      (time_s - progress->last_time_s);
        progress->rate = progress->rate > 0 ? 0.7 * progress->rate + 0.3 * rate : rate;
    }
    progress->last_time_s = time_s;
    progress->last_delivered = status.delivered;

    int percent = status.expected ? (int)(100 * status.delivered / status.expected) : 0;
    fprintf(stderr, ERASE_LINE "[%-*.*s] %3d%%  %" PRId64 " of about %" PRId64 " events  %.0f/s",
            BAR_WIDTH, percent * BAR_WIDTH / 100, "####################", percent, status.delivered,
            status.expected, progress->rate);
}

void progress_erase(void)
{
    fputs(ERASE_LINE, stderr);
}
