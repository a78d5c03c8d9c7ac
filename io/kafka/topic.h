/* What a Kafka sink knows of each topic, and which events a partition takes next.
 *
 * A partition's events go to librdkafka in waves: about one batch, and no more until it has been
 * answered. librdkafka would hold later ones back anyway, and its thread spins while it does.
 *
 * A broker keeps a partition in order only once it has state for the producer: before that, a
 * second batch can overtake a rejected first one. So a wave is a single event until the partition
 * has acknowledged one, and again after a quiet spell, in which the state may expire. A topic's
 * first event goes ahead as a scout, and brings back the number of partitions.
 *
 * Owned by the writer's core, but for partitions_seen. */
#pragma once

#include "base/map.h"
#include "io/kafka/producer.h"

enum {
    PARTITION_SCOUT = -1,
};

struct partition {
    struct topic *topic;
    int32_t index;
    struct chain waiting;
    size_t in_flight;
    int64_t warm_until_us;
    bool listed;
    struct partition *next_listed;
};

struct topic {
    char *name;
    size_t name_size;
    struct topic *next;
    struct topic *same_hash;
    kafka_partitioner *partitioner;
    size_t wave_events;
    size_t wave_bytes;
    /* The smallest batch that was over the topic's limit, or 0. Waves stay well below it. */
    size_t refused_bytes;

    /* These last for one producer. */
    rd_kafka_topic_t *handles[CLIENT_COUNT]; /* made on first use */
    atomic_int partitions_seen;              /* by librdkafka, on any thread */
    int32_t partition_count;                 /* 0 until the scout is back */
    size_t waiting_count;

    struct partition scout;
    struct partition **partitions;
    int32_t partition_capacity;
};

struct topics {
    struct map by_hash;
    struct topic *first;
    struct topic *recent;
    struct partition *listed; /* those that may be able to send a wave */
};

struct wave {
    struct partition *partition;
    size_t events_left;
    size_t bytes;
};

/* Queues the event for its partition. Returns false if Kafka allows no such topic name. */
bool topics_queue(struct topics *topics, struct event *event, const struct producer *producer,
                  struct error *error);
/* Returns false if no partition may send now. */
bool topics_begin_wave(struct topics *topics, int64_t now_us, struct wave *wave);
/* Takes the wave's next event, if it has one, and counts it as in flight. */
struct event *wave_next(struct wave *wave);
/* An event of a wave is no longer in flight. */
void topics_landed(struct topics *topics, const struct event *event);
rd_kafka_topic_t *topic_handle(struct topic *topic, const struct producer *producer,
                               enum client_role role);
/* The main client has had an event stored in this partition. */
void topic_warm(struct topic *topic, int32_t index, int64_t now_us);
/* The broker has stored this event, the last of its wave. */
void topic_note_stored(const struct event *event);
void topic_note_too_large(struct topic *topic, size_t bytes);

struct chain partition_take_waiting(struct partition *partition);
struct chain topics_take_waiting(struct topics *topics);
size_t topics_waiting_count(const struct topics *topics);

/* Lets go of the producer's handles and of what was learnt through it. */
void topics_detach(struct topics *topics);
/* Only after the producer is destroyed, since its threads may be looking at a topic. */
void topics_free(struct topics *topics);

static inline struct partition *partition_of(const struct event *event)
{
    return event->place;
}
