#include "io/kafka/topic.h"

#include <xxhash.h>

#include "base/units.h"
#include "engine/message.h"

/* Far below any sane producer.id.expiration.ms. */
#define WARM_US (10 * SECOND)

enum {
    RECORD_OVERHEAD_BYTES = 100, /* a batch's header, a record's, and baton's header names */
    HEADER_OVERHEAD_BYTES = 10,
};

/* A little more than the event takes in a batch. */
static size_t event_size(const struct event *event)
{
    struct message message = message_of(event);
    size_t size = RECORD_OVERHEAD_BYTES + message.id.size + message.type.size + message.key.size +
                  message.body.size;
    for (size_t i = 0; i < message.header_count; i++)
        size +=
            HEADER_OVERHEAD_BYTES + message.headers[i].name.size + message.headers[i].value.size;
    return size;
}

/* A partition that the message asks for may be past the last. */
static int32_t partition_for(const struct topic *topic, const struct event *event, int32_t count)
{
    struct message message = message_of(event);
    if (message.has_partition)
        return message.partition < 0 ? INT32_MAX : message.partition;
    if (!event->routed_key.data)
        return (int32_t)((uint32_t)event->key_hash % (uint32_t)count);
    return topic->partitioner(NULL, message.key.data, message.key.size, count, NULL, NULL);
}

/* librdkafka calls this for each message, which is how baton learns of added partitions. */
static int32_t choose_partition(const rd_kafka_topic_t *handle, const void *key, size_t key_size,
                                int32_t count, void *topic_opaque, void *message_opaque)
{
    (void)handle, (void)key, (void)key_size;
    struct topic *topic = topic_opaque;
    const struct event *event = message_opaque;
    atomic_store_explicit(&topic->partitions_seen, count, memory_order_relaxed);
    int32_t index = partition_of(event)->index;
    return index != PARTITION_SCOUT && index < count ? index : partition_for(topic, event, count);
}

rd_kafka_topic_t *topic_handle(struct topic *topic, const struct producer *producer,
                               enum client_role role)
{
    if (topic->handles[role])
        return topic->handles[role];
    rd_kafka_t *client = producer->clients[role].handle;
    rd_kafka_topic_conf_t *conf = rd_kafka_default_topic_conf_dup(client);
    rd_kafka_topic_conf_set_partitioner_cb(conf, choose_partition);
    rd_kafka_topic_conf_set_opaque(conf, topic);
    topic->handles[role] = rd_kafka_topic_new(client, topic->name, conf);
    invariant(topic->handles[role]);
    return topic->handles[role];
}

static size_t wave_bytes_of(const struct topic *topic)
{
    return topic->refused_bytes ? MIN(topic->refused_bytes / 2, topic->wave_bytes)
                                : topic->wave_bytes;
}

static bool has_name(const struct topic *topic, struct slice name)
{
    return slice_equal((struct slice){topic->name, topic->name_size}, name);
}

static struct topic *look_up(struct topics *topics, struct slice name,
                             const struct producer *producer, struct error *error)
{
    uint64_t hash = XXH3_64bits(name.data, name.size);
    struct topic *same_hash = map_get(&topics->by_hash, hash);
    for (struct topic *topic = same_hash; topic; topic = topic->same_hash)
        if (has_name(topic, name))
            return topic;
    if (!kafka_check_topic_name(name, error))
        return NULL;
    struct topic *topic = allocate(sizeof *topic);
    topic->name = slice_copy(name);
    topic->name_size = name.size;
    topic->partitioner = producer->partitioner;
    topic->wave_events = producer->batch_events;
    topic->wave_bytes = producer->batch_bytes;
    topic->scout = (struct partition){.topic = topic, .index = PARTITION_SCOUT};
    topic->same_hash = same_hash;
    topic->next = topics->first;
    topics->first = topic;
    map_put(&topics->by_hash, hash, topic);
    return topic;
}

static void adopt_partition_count(struct topic *topic)
{
    int32_t count = atomic_load_explicit(&topic->partitions_seen, memory_order_relaxed);
    if (count > topic->partition_capacity)
        topic->partitions = reallocate(topic->partitions, count * sizeof *topic->partitions);
    for (int32_t i = topic->partition_capacity; i < count; i = ++topic->partition_capacity) {
        topic->partitions[i] = allocate(sizeof(struct partition));
        *topic->partitions[i] = (struct partition){.topic = topic, .index = i};
    }
    topic->partition_count = count;
}

static void list_if_able(struct topics *topics, struct partition *partition)
{
    if (partition->listed || partition->in_flight || !partition->waiting.first)
        return;
    partition->listed = true;
    partition->next_listed = topics->listed;
    topics->listed = partition;
}

bool topics_queue(struct topics *topics, struct event *event, const struct producer *producer,
                  struct error *error)
{
    struct topic *topic = topics->recent;
    if (!topic || !has_name(topic, event->destination))
        topic = topics->recent = look_up(topics, event->destination, producer, error);
    if (!topic)
        return false;
    /* Not while events wait, or a later event of a key could take a shorter queue. */
    if (topic->partition_count && topic->waiting_count == 0)
        adopt_partition_count(topic);
    int32_t count = topic->partition_count;
    int32_t index = count ? partition_for(topic, event, count) : 0;
    struct partition *partition = index < count ? topic->partitions[index] : &topic->scout;
    event->place = partition;
    event->size = event_size(event);
    /* It would go alone anyway, and may well be too large. */
    event->suspect |= event->size > wave_bytes_of(topic);
    chain_push(&partition->waiting, event);
    topic->waiting_count++;
    list_if_able(topics, partition);
    return true;
}

bool topics_begin_wave(struct topics *topics, int64_t now_us, struct wave *wave)
{
    for (struct partition *partition; (partition = topics->listed);) {
        topics->listed = partition->next_listed;
        partition->listed = false;
        if (!partition->waiting.first)
            continue;
        bool alone = now_us >= partition->warm_until_us || partition->waiting.first->suspect;
        *wave = (struct wave){partition, .events_left = alone ? 1 : partition->topic->wave_events};
        return true;
    }
    return false;
}

struct event *wave_next(struct wave *wave)
{
    struct partition *partition = wave->partition;
    struct event *event = partition->waiting.first;
    if (!event || wave->events_left == 0 ||
        (wave->bytes &&
         (event->suspect || wave->bytes + event->size > wave_bytes_of(partition->topic))))
        return NULL;
    chain_pop(&partition->waiting);
    event_prefetch(partition->waiting.first);
    partition->topic->waiting_count--;
    partition->in_flight++;
    wave->events_left--;
    wave->bytes += event->size;
    return event;
}

void topics_landed(struct topics *topics, const struct event *event)
{
    partition_of(event)->in_flight--;
    list_if_able(topics, partition_of(event));
}

void topic_warm(struct topic *topic, int32_t index, int64_t now_us)
{
    if (index < topic->partition_capacity)
        topic->partitions[index]->warm_until_us = now_us + WARM_US;
}

void topic_note_stored(const struct event *event)
{
    struct topic *topic = partition_of(event)->topic;
    if (topic->partition_count == 0)
        adopt_partition_count(topic);
    /* Someone has raised the limit. */
    if (event->size >= topic->refused_bytes)
        topic->refused_bytes = 0;
}

void topic_note_too_large(struct topic *topic, size_t bytes)
{
    if (!topic->refused_bytes || bytes < topic->refused_bytes)
        topic->refused_bytes = bytes;
}

struct chain partition_take_waiting(struct partition *partition)
{
    for (const struct event *event = partition->waiting.first; event; event = event->next)
        partition->topic->waiting_count--;
    return chain_take(&partition->waiting);
}

size_t topics_waiting_count(const struct topics *topics)
{
    size_t count = 0;
    for (const struct topic *topic = topics->first; topic; topic = topic->next)
        count += topic->waiting_count;
    return count;
}

struct chain topics_take_waiting(struct topics *topics)
{
    struct chain events = {0};
    for (struct topic *topic = topics->first; topic; topic = topic->next) {
        chain_append(&events, partition_take_waiting(&topic->scout));
        for (int32_t i = 0; i < topic->partition_capacity; i++)
            chain_append(&events, partition_take_waiting(topic->partitions[i]));
    }
    return events;
}

void topics_detach(struct topics *topics)
{
    for (struct topic *topic = topics->first; topic; topic = topic->next) {
        for (size_t i = 0; i < CLIENT_COUNT; i++) {
            if (topic->handles[i])
                rd_kafka_topic_destroy(topic->handles[i]);
            topic->handles[i] = NULL;
        }
        topic->partition_count = 0;
        for (int32_t i = 0; i < topic->partition_capacity; i++)
            topic->partitions[i]->warm_until_us = 0;
    }
}

void topics_free(struct topics *topics)
{
    for (struct topic *topic = topics->first, *next; topic; topic = next) {
        next = topic->next;
        for (int32_t i = 0; i < topic->partition_capacity; i++)
            free(topic->partitions[i]);
        free(topic->partitions);
        free(topic->name);
        free(topic);
    }
    map_free(&topics->by_hash);
}
