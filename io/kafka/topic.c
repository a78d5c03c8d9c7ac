#include "io/kafka/topic.h"

#include <xxhash.h>

#include "base/units.h"

/* Far below any sane producer.id.expiration.ms. */
#define WARM_US (10 * SECOND)

enum {
    RECORD_OVERHEAD_BYTES = 100, /* a batch's header, a record's, and baton's header names */
    HEADER_OVERHEAD_BYTES = 10,
};

static int32_t partition_for(const struct topic *topic, const struct event *event, int32_t count)
{
    struct slice key = event->routed_key;
    if (!key.data)
        return (int32_t)((uint32_t)event->key_hash % (uint32_t)count);
    return topic->partitioner(NULL, key.data, key.size, count, NULL, NULL);
}

/* librdkafka calls this for each message, which is how baton learns of added partitions. */
static int32_t choose_partition(const rd_kafka_topic_t *handle, const void *key, size_t key_size,
                                int32_t count, void *topic_opaque, void *message_opaque)
{
    (void)handle, (void)key, (void)key_size;
    struct topic *topic = topic_opaque;
    const struct event *event = message_opaque;
    atomic_store_explicit(&topic->partitions_seen, count, memory_order_relaxed);
    bool assigned = event->partition != PARTITION_SCOUT && event->partition < count;
    return assigned ? event->partition : partition_for(topic, event, count);
}

static void attach(struct topic *topic, const struct producer *producer)
{
    rd_kafka_topic_conf_t *conf = rd_kafka_default_topic_conf_dup(producer->handle);
    rd_kafka_topic_conf_set_partitioner_cb(conf, choose_partition);
    rd_kafka_topic_conf_set_opaque(conf, topic);
    topic->partitioner = producer->partitioner;
    topic->handle = rd_kafka_topic_new(producer->handle, topic->name, conf);
    invariant(topic->handle);
}

static bool has_name(const struct topic *topic, struct slice name)
{
    return slice_equal((struct slice){topic->name, topic->name_size}, name);
}

static struct topic *look_up(struct topics *topics, struct slice name, struct error *error)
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
    topic->window_bytes = SIZE_MAX;
    topic->same_hash = same_hash;
    topic->next = topics->first;
    topics->first = topic;
    map_put(&topics->by_hash, hash, topic);
    return topic;
}

struct topic *topics_find(struct topics *topics, struct slice name, const struct producer *producer,
                          struct error *error)
{
    struct topic *topic = topics->recent;
    if (!topic || !has_name(topic, name))
        topic = topics->recent = look_up(topics, name, error);
    if (topic && !topic->handle)
        attach(topic, producer);
    return topic;
}

void topics_detach(struct topics *topics)
{
    for (struct topic *topic = topics->first; topic; topic = topic->next) {
        if (topic->handle)
            rd_kafka_topic_destroy(topic->handle);
        free(topic->partitions);
        topic->handle = NULL;
        topic->partitions = NULL;
        topic->partition_count = topic->partition_capacity = 0;
        topic->refused = false;
    }
}

void topics_free(struct topics *topics)
{
    for (struct topic *topic = topics->first, *next; topic; topic = next) {
        next = topic->next;
        free(topic->name);
        free(topic);
    }
    map_free(&topics->by_hash);
}

static void adopt_partition_count(struct topic *topic)
{
    int32_t count = atomic_load_explicit(&topic->partitions_seen, memory_order_relaxed);
    if (count > topic->partition_capacity) {
        topic->partitions = reallocate(topic->partitions, count * sizeof *topic->partitions);
        while (topic->partition_capacity < count)
            topic->partitions[topic->partition_capacity++] = (struct partition){0};
    }
    topic->partition_count = count;
}

void topic_assign(struct topic *topic, struct event *event)
{
    /* Not while events wait, or a later event of a key could take a shorter queue. */
    if (topic->partition_count && topic->waiting_count == 0)
        adopt_partition_count(topic);
    event->partition = topic->partition_count ? partition_for(topic, event, topic->partition_count)
                                              : PARTITION_SCOUT;
}

size_t topic_event_bytes(const struct event *event)
{
    size_t size = RECORD_OVERHEAD_BYTES + event->message_id.size + event->type.size +
                  event->routed_key.size + event->payload.size;
    for (size_t i = 0; i < event->header_count; i++)
        size += HEADER_OVERHEAD_BYTES + event->headers[i].name.size + event->headers[i].value.size;
    return size;
}

bool topic_has_room(struct topic *topic, const struct event *event, int64_t now_us)
{
    const struct partition *partition = topic_partition(topic, event->partition);
    return partition->events == 0 ||
           (now_us < partition->warm_until_us && !partition->suspect_in_flight && !event->suspect &&
            partition->bytes + topic_event_bytes(event) <= topic->window_bytes);
}

void topic_sent(struct topic *topic, const struct event *event)
{
    struct partition *partition = topic_partition(topic, event->partition);
    partition->events++;
    partition->bytes += topic_event_bytes(event);
    partition->suspect_in_flight = event->suspect;
}

void topic_reported(struct topic *topic, const struct event *event)
{
    struct partition *partition = topic_partition(topic, event->partition);
    partition->events--;
    partition->bytes -= topic_event_bytes(event);
}

void topic_acknowledged(struct topic *topic, int32_t index, int64_t now_us)
{
    if (topic->partition_count == 0)
        adopt_partition_count(topic);
    if (index < topic->partition_capacity)
        topic->partitions[index].warm_until_us = now_us + WARM_US;
    topic->refused = false;
}
