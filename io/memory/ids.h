/* One subscriber's handled ids, oldest first. Ids are kept and compared whole.
 *
 * Entries are numbered as they come, and each names the one before it in its hash bucket. A bucket
 * ends at the first number that is too old, so to remove any count of the oldest entries is to
 * raise one number: neither expiry nor compaction visits them. One thread at a time. */
#pragma once

#include "base/buffer.h"
#include "io/memory/box.h"

struct ids {
    const struct baton_box_options *options;
    uint64_t seed;
    uint64_t first; /* from 1, since 0 is an empty bucket */
    uint64_t end;
    size_t capacity;          /* a power of two */
    struct id_entry *entries; /* a ring, by number */
    uint64_t *buckets;        /* the number of the newest entry in each */
    struct buffer text;       /* the ids, one after another */
    uint64_t text_dropped;    /* bytes, from its front */
    int64_t next_scan_us;
    bool capped; /* the memory cap has removed entries; the owner may clear it */
};

/* The options must outlast it. */
void ids_init(struct ids *ids, const struct baton_box_options *options, int64_t now_us);
void ids_free(struct ids *ids);

/* Each of these removes what has expired, if a scan is due. */
void ids_scan(struct ids *ids, int64_t now_us);
bool ids_contain(struct ids *ids, struct slice id, int64_t now_us);
/* Returns false if it was there already. */
bool ids_add(struct ids *ids, struct slice id, int64_t now_us);

static inline size_t ids_count(const struct ids *ids)
{
    return ids->end - ids->first;
}
