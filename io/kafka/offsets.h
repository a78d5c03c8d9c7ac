/* How far a Kafka source has got in each partition.
 *
 * A partition's unsettled records form a list, in the order of their offsets, through the memory of
 * their events. What may be committed is the first one's offset, so records can settle in any
 * order, and one that is stuck costs nothing while later ones pass. Owned by the reader's core. */
#pragma once

#include "io/kafka/consumer.h"

struct receipt {
    struct receipt *previous;
    struct receipt *next;
    int64_t offset;
};

struct cursor {
    /* Both ends of the list. Its offset is the one after the last record read, or -1. */
    struct receipt unsettled;
    int64_t committed;
    int64_t end;    /* records from here on are not for this run */
    bool caught_up; /* with that end */
    bool owned;
    int32_t partition;
    struct slice topic;
    struct cursor *next;
    char *place; /* "topic/partition@", with room for an offset */
    size_t place_size;
};

struct offsets {
    const partition_list *topics;
    struct topic_cursors *by_topic;
    struct cursor *first;
    size_t unsettled;
    size_t behind; /* partitions that are owned and not caught up */
};

void offsets_init(struct offsets *offsets, const partition_list *topics);
void offsets_free(struct offsets *offsets);
/* Null unless the partition is owned. */
struct cursor *offsets_find(const struct offsets *offsets, const char *topic, int32_t partition);

/* Without `ends`, reading has none. */
void offsets_assign(struct offsets *offsets, const partition_list *partitions,
                    const partition_list *ends);
/* Forgets these partitions, which have no unsettled records; or, with null, everything. */
void offsets_revoke(struct offsets *offsets, const partition_list *partitions);
/* The partition has nothing more below this offset. */
void offsets_reach(struct offsets *offsets, struct cursor *cursor, int64_t offset);
void offsets_catch_up(struct offsets *offsets, struct cursor *cursor);

/* For the caller to free: what could be committed and is not; every owned partition. */
partition_list *offsets_uncommitted(const struct offsets *offsets);
partition_list *offsets_owned(const struct offsets *offsets);
void offsets_note_committed(struct offsets *offsets, const partition_list *committed);

static inline void offsets_add(struct offsets *offsets, struct cursor *cursor,
                               struct receipt *receipt, int64_t offset)
{
    struct receipt *list = &cursor->unsettled;
    *receipt = (struct receipt){.previous = list->previous, .next = list, .offset = offset};
    list->previous->next = receipt;
    list->previous = receipt;
    list->offset = offset + 1;
    offsets->unsettled++;
    if (list->offset >= cursor->end)
        offsets_catch_up(offsets, cursor);
}

static inline void offsets_settle(struct offsets *offsets, const struct receipt *receipt)
{
    receipt->previous->next = receipt->next;
    receipt->next->previous = receipt->previous;
    offsets->unsettled--;
}
