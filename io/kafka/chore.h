/* A consumer's blocking calls, as a job. A source has one chore under way at most, and then a last
 * one, which waits for its turn, so that the source can walk away at any time. */
#pragma once

#include "io/kafka/consumer.h"
#include "io/runtime/job.h"

/* It owns its lists. Those that are not null are dealt with in this order. */
struct chore {
    struct job job;
    void *owner;
    struct consumer *consumer;
    partition_list *prod;
    partition_list *commit;
    partition_list *history; /* ends for consumer_skip_history */
    partition_list *assign;
    partition_list *unassign;
    bool last; /* it destroys the consumer */

    bool committed;
    bool broken; /* a rebalance has failed, so the consumer is of no more use */
    struct error error;
};

struct chore *chore_new(struct consumer *consumer, void *owner);
/* `done` may be null. Otherwise it calls chore_free. */
void chore_start(struct chore *chore, struct core *core, void (*done)(struct job *job));
void chore_free(struct chore *chore);
