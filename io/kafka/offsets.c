#include "io/kafka/offsets.h"

#include <inttypes.h>

enum {
    OFFSET_BYTES_MAX = 32,
};

struct topic_cursors {
    struct cursor **by_partition;
    int32_t count;
};

void offsets_init(struct offsets *offsets, const partition_list *topics)
{
    *offsets = (struct offsets){
        .topics = topics,
        .by_topic = allocate(topics->cnt * sizeof *offsets->by_topic),
    };
}

void offsets_free(struct offsets *offsets)
{
    for (struct cursor *cursor = offsets->first, *next; cursor; cursor = next) {
        next = cursor->next;
        free(cursor->place);
        free(cursor);
    }
    for (int i = 0; i < offsets->topics->cnt; i++)
        free(offsets->by_topic[i].by_partition);
    free(offsets->by_topic);
}

static int find_topic(const struct offsets *offsets, const char *name)
{
    int index = offsets->topics->cnt - 1;
    while (index >= 0 && strcmp(offsets->topics->elems[index].topic, name) != 0)
        index--;
    return index;
}

struct cursor *offsets_find(const struct offsets *offsets, const char *topic, int32_t partition)
{
    int index = find_topic(offsets, topic);
    if (index < 0 || partition < 0 || partition >= offsets->by_topic[index].count)
        return NULL;
    struct cursor *cursor = offsets->by_topic[index].by_partition[partition];
    return cursor->owned ? cursor : NULL;
}

static struct cursor *find_or_make(struct offsets *offsets, int index, int32_t partition)
{
    struct topic_cursors *topic = &offsets->by_topic[index];
    const char *name = offsets->topics->elems[index].topic;
    if (partition >= topic->count)
        topic->by_partition =
            reallocate(topic->by_partition, ((size_t)partition + 1) * sizeof(struct cursor *));
    for (; topic->count <= partition; topic->count++) {
        struct cursor *cursor = allocate(sizeof *cursor);
        *cursor = (struct cursor){
            .partition = topic->count,
            .topic = slice_of(name),
            .next = offsets->first,
            .place = text_format("%s/%" PRId32 "@%*s", name, topic->count, OFFSET_BYTES_MAX, ""),
        };
        cursor->place_size = strlen(cursor->place) - OFFSET_BYTES_MAX;
        offsets->first = topic->by_partition[topic->count] = cursor;
    }
    return topic->by_partition[partition];
}

/* A partition that was added since the ends were read had nothing then. */
static int64_t end_of(const rd_kafka_topic_partition_t *item, const partition_list *ends)
{
    if (!ends)
        return INT64_MAX;
    const rd_kafka_topic_partition_t *end =
        rd_kafka_topic_partition_list_find((partition_list *)ends, item->topic, item->partition);
    return end ? end->offset : 0;
}

void offsets_assign(struct offsets *offsets, const partition_list *partitions,
                    const partition_list *ends)
{
    partition_list_for_each (item, partitions) {
        int index = find_topic(offsets, item->topic);
        if (index < 0 || item->partition < 0)
            continue;
        struct cursor *cursor = find_or_make(offsets, index, item->partition);
        if (cursor->owned)
            continue;
        cursor->owned = true;
        cursor->unsettled = (struct receipt){&cursor->unsettled, &cursor->unsettled, .offset = -1};
        cursor->committed = -1;
        cursor->end = end_of(item, ends);
        cursor->caught_up = cursor->end == 0;
        offsets->behind += !cursor->caught_up;
    }
}

void offsets_catch_up(struct offsets *offsets, struct cursor *cursor)
{
    offsets->behind -= !cursor->caught_up;
    cursor->caught_up = true;
}

void offsets_revoke(struct offsets *offsets, const partition_list *partitions)
{
    for (struct cursor *cursor = offsets->first; cursor; cursor = cursor->next) {
        if (!cursor->owned || (partitions && !rd_kafka_topic_partition_list_find(
                                                 (partition_list *)partitions, cursor->topic.data,
                                                 cursor->partition)))
            continue;
        offsets_catch_up(offsets, cursor);
        cursor->owned = false;
    }
    if (!partitions)
        offsets->unsettled = 0;
}

void offsets_reach(struct offsets *offsets, struct cursor *cursor, int64_t offset)
{
    /* Past the end, records were left for the next run. */
    if (offset <= cursor->end)
        cursor->unsettled.offset = offset;
    if (offset >= cursor->end)
        offsets_catch_up(offsets, cursor);
}

static void add(partition_list *list, const struct cursor *cursor, int64_t offset)
{
    rd_kafka_topic_partition_list_add(list, cursor->topic.data, cursor->partition)->offset = offset;
}

partition_list *offsets_uncommitted(const struct offsets *offsets)
{
    partition_list *list = rd_kafka_topic_partition_list_new(0);
    for (const struct cursor *cursor = offsets->first; cursor; cursor = cursor->next)
        if (cursor->owned && cursor->unsettled.next->offset != cursor->committed)
            add(list, cursor, cursor->unsettled.next->offset);
    return list;
}

partition_list *offsets_owned(const struct offsets *offsets)
{
    partition_list *list = rd_kafka_topic_partition_list_new(0);
    for (const struct cursor *cursor = offsets->first; cursor; cursor = cursor->next)
        if (cursor->owned)
            add(list, cursor, RD_KAFKA_OFFSET_END);
    return list;
}

void offsets_note_committed(struct offsets *offsets, const partition_list *committed)
{
    partition_list_for_each (item, committed) {
        struct cursor *cursor = offsets_find(offsets, item->topic, item->partition);
        if (cursor)
            cursor->committed = item->offset;
    }
}
