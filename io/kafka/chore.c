#include "io/kafka/chore.h"

#include <unistd.h>

#define TURN_WAIT_US (2 * MILLISECOND)

struct chore *chore_new(struct consumer *consumer, void *owner)
{
    struct chore *chore = allocate(sizeof *chore);
    chore->consumer = consumer;
    chore->owner = owner;
    return chore;
}

void chore_free(struct chore *chore)
{
    partition_list_free(chore->prod);
    partition_list_free(chore->commit);
    partition_list_free(chore->history);
    partition_list_free(chore->assign);
    partition_list_free(chore->unassign);
    free(chore);
}

static bool rebalance(struct chore *chore)
{
    struct consumer *consumer = chore->consumer;
    struct error *error = &chore->error;
    bool ok = !chore->history || consumer_skip_history(consumer, chore->history, error);
    /* Even after a failure, since a consumer cannot close before it has answered. */
    return (!chore->assign || consumer_assign(consumer, chore->assign, error)) &&
           (!chore->unassign || consumer_unassign(consumer, chore->unassign, error)) && ok;
}

static void run(struct job *job)
{
    struct chore *chore = container_of(job, struct chore, job);
    struct consumer *consumer = chore->consumer;
    while (chore->last && atomic_load(&consumer->on_chore))
        usleep(TURN_WAIT_US);
    if (chore->prod)
        consumer_prod(consumer, chore->prod);
    chore->committed = chore->commit && consumer_commit(consumer, chore->commit, &chore->error);
    chore->broken = !rebalance(chore);
    if (chore->last)
        consumer_destroy(consumer);
    else
        atomic_store(&consumer->on_chore, false);
}

static void discard(struct job *job)
{
    chore_free(container_of(job, struct chore, job));
}

void chore_start(struct chore *chore, struct core *core, void (*done)(struct job *job))
{
    if (!chore->last)
        atomic_store(&chore->consumer->on_chore, true);
    chore->job = (struct job){.run = run, .done = done, .discard = discard};
    job_start(core, &chore->job);
}
