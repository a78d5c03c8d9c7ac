/* librdkafka's consumer. All of these block, and belong in the blocking pool, one at a time.
 *
 * Records have a queue of their own. So the group's queue can be polled while no record is wanted,
 * which keeps the member in its group, and librdkafka stops fetching once theirs is full. */
#pragma once

#include "io/kafka/client.h"
#include "io/kafka/membership.h"

typedef rd_kafka_topic_partition_list_t partition_list;

struct consumer {
    struct client client;
    rd_kafka_queue_t *group; /* rebalances and errors */
    rd_kafka_queue_t *records;
    partition_list *ends; /* every partition, with its end when connecting if that is needed */
    int64_t poll_interval_us;
    atomic_bool on_chore;
    /* For consumer_prod: how much may be taken between two calls. 0 if it needs none. */
    size_t prod_records;
    size_t prod_bytes;
};

/* Returns a consumer that has found its topics and begun to join its group, or null. */
struct consumer *consumer_connect(const struct source_config *config, bool wants_ends,
                                  struct error *error);
/* Leaves the group. Every rebalance event that was polled must have been answered. */
void consumer_destroy(struct consumer *consumer);

/* Commits these ends for each topic of which the group has no offset at all. */
bool consumer_skip_history(struct consumer *consumer, const partition_list *ends,
                           struct error *error);
/* These answer a rebalance event. */
bool consumer_assign(struct consumer *consumer, const partition_list *partitions,
                     struct error *error);
bool consumer_unassign(struct consumer *consumer, const partition_list *partitions,
                       struct error *error);
bool consumer_commit(struct consumer *consumer, const partition_list *offsets, struct error *error);
/* Before version 2.2, a broker's thread that has found the queue full sleeps for a second, unless
 * it is given a request. This gives one to the leaders of these partitions. */
void consumer_prod(struct consumer *consumer, partition_list *partitions);

static inline void partition_list_free(partition_list *list)
{
    if (list)
        rd_kafka_topic_partition_list_destroy(list);
}

#define partition_list_for_each(item, list)                                                        \
    for (rd_kafka_topic_partition_t * (item) = (list)->elems;                                      \
         (item) && (item) < (list)->elems + (list)->cnt; (item)++)
