/* Sends retained events again. A replay is a pipeline of its own, with one window and no lease, so
 * it disturbs no live one. It takes only events that the live pipeline has passed and not parked:
 * any other might arrive before an earlier one of its key. */
#pragma once

#include "io/postgres/filter.h"

struct replay_request {
    struct event_filter filter;
    const char *pipeline; /* null for the table's only one, or the one named default */
    bool new_ids;
    bool dry_run;
};

/* Finds the events, and blocks while it does. Free the replay afterwards, also on failure. */
bool replay_plan(struct replay *replay, const struct source_config *config,
                 const struct replay_request *request, struct error *error);
/* Makes a draining pipeline with this source send those events. */
void replay_apply(const struct replay *replay, struct source_config *config);
void replay_free(struct replay *replay);
