/* What a Kafka sink knows of each topic, and when a partition may take another event.
 *
 * librdkafka keeps a partition in order only once the broker has state for the producer: before
 * that, a second batch can overtake a rejected first one. So a partition takes one event at a time
 * until it has acknowledged one, and again after a quiet spell, in which the state may expire. A
 * topic's first event goes ahead as a scout, and brings back the number of partitions.
 *
 * Owned by the writer's core, but for partitions_seen. */
#pragma once

#include "base/map.h"
#include "io/kafka/producer.h"

enum {
    PARTITION_SCOUT = -1,
};

struct partition {
    struct chain waiting;
    size_t events; /* in flight */
    size_t bytes;
    bool suspect_in_flight;
    int64_t warm_until_us;
};

struct topic {
    char *name;
    size_t name_size;
    struct topic *next;
    struct topic *same_hash;
    /* Most bytes in flight for a partition. It shrinks when a batch is over the topic's limit. */
    size_t window_bytes;
    bool refused; /* it is missing or forbidden, as a lone event has shown */

    /* These last for one producer. */
    rd_kafka_topic_t *handle;
    kafka_partitioner *partitioner;
    atomic_int partitions_seen; /* by librdkafka, on any thread */
    int32_t partition_count;    /* 0 until the scout is back */
    size_t waiting_count;
    struct partition scout;
    struct partition *partitions;
    int32_t partition_capacity;
};

struct topics {
    struct map by_hash;
    struct topic *first;
    struct topic *recent;
};

/* Returns the topic, with a handle from this producer, or null if the name is not allowed. */
struct topic *topics_find(struct topics *topics, struct slice name, const struct producer *producer,
                          struct error *error);
/* Lets go of the producer's handles and of what was learnt through it. */
void topics_detach(struct topics *topics);
/* Only after the producer is destroyed, since its threads may be looking at a topic. */
void topics_free(struct topics *topics);

/* Sets event->partition. */
void topic_assign(struct topic *topic, struct event *event);

static inline struct partition *topic_partition(struct topic *topic, int32_t index)
{
    return index == PARTITION_SCOUT ? &topic->scout : &topic->partitions[index];
}

/* A little more than the event takes in a batch. */
size_t topic_event_bytes(const struct event *event);
bool topic_has_room(struct topic *topic, const struct event *event, int64_t now_us);
void topic_sent(struct topic *topic, const struct event *event);
void topic_reported(struct topic *topic, const struct event *event);
/* `index` is where the broker stored an event. */
void topic_acknowledged(struct topic *topic, int32_t index, int64_t now_us);
