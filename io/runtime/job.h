/* The pool for calls that block, such as name look-ups and logins, which must stay off the cores.
 *
 * A job owns all that it touches, apart from configuration, so that its starter can walk away from
 * a call that never returns. The pool grows as needed: one stuck call never delays another. */
#pragma once

#include "engine/core.h"

struct job {
    /* On a pool thread. */
    void (*run)(struct job *job);
    /* Then either this, on the starter's core, unless it is null, */
    void (*done)(struct job *job);
    /* or, if the job was abandoned or has no `done`, this, on any thread.
     * Both dispose of the job. */
    void (*discard)(struct job *job);

    struct core *core;
    struct job *next;
    struct task task;
    bool ran;
    bool abandoned;
};

void job_start(struct core *core, struct job *job);
/* The job still runs. Only from its core, and before `done`. */
void job_abandon(struct job *job);

struct job_pool *job_pool_create(void);
/* Returns false, and leaves the pool to its threads, if some job is still running after the wait.
 */
bool job_pool_destroy(struct job_pool *pool, int64_t wait_us);
