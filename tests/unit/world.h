/* A made-up source, store and broker around the real engine. The broker checks the promises as
 * events arrive, and the store as positions are saved. They use only the core's timers, so they run
 * on a fake clock as well as on real threads. */
#pragma once

#include <pthread.h>

#include "engine/pipeline.h"

enum {
    WORLD_EVENTS_MAX = 20000,
    WORLD_KEYS = 7,
};

struct world {
    /* Set these before world_configure. */
    size_t event_count;
    bool one_per_key;
    bool faults;    /* lost connections, lost acknowledgements, nacks and rewinds */
    int64_t bad_id; /* the event that the broker rejects, or 0 */

    pthread_mutex_t lock;
    unsigned arrivals[WORLD_EVENTS_MAX + 1]; /* by id, from 1 */
    size_t settled_count;
    int64_t saved;
    const char *violation;

    struct pipeline_config config;
    struct sink_config sink;
};

void world_configure(struct world *world, int64_t shards);
void world_free(struct world *world);
