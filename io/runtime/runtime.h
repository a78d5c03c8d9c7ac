/* The threads of one process: a core each, with its own reactor, and the blocking pool. */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "base/log.h"
#include "engine/core.h"

enum runtime_reactor {
    RUNTIME_AUTOMATIC,
    RUNTIME_IO_URING,
    RUNTIME_EPOLL,
};

struct runtime {
    struct core *cores;
    pthread_t *threads;
    size_t core_count;
    struct job_pool *jobs;
    /* Held by the sink that is writing to stdout, so that the lines of pipelines do not mix. */
    atomic_bool stdout_busy;
};

struct runtime *runtime_start(size_t core_count, enum runtime_reactor reactor,
                              const struct log *log, struct error *error);
/* Ends the cores, on which nothing may be open any more. Returns false if an abandoned job is
 * still running: then whatever it may read, configuration and events, must not be freed. */
bool runtime_stop(struct runtime *runtime);

struct runtime *runtime_of(const struct core *core);
