#include "io/memory/ids.h"

#include <sys/random.h>
#include <xxhash.h>

struct id_entry {
    uint64_t hash;
    uint64_t previous;
    uint64_t offset; /* of its id, counting the text that was dropped */
    int64_t written_us;
};

enum {
    CAPACITY_MIN = 64,
    BUCKETS_PER_ENTRY = 4,
    ENTRY_BYTES = sizeof(struct id_entry) + BUCKETS_PER_ENTRY * sizeof(uint64_t),
};

static struct id_entry *entry_at(const struct ids *ids, uint64_t number)
{
    return &ids->entries[number & (ids->capacity - 1)];
}

static uint64_t *bucket_of(const struct ids *ids, uint64_t hash)
{
    return &ids->buckets[hash & (ids->capacity * BUCKETS_PER_ENTRY - 1)];
}

/* In the text. The number may be the end. */
static size_t offset_of(const struct ids *ids, uint64_t number)
{
    return number == ids->end ? ids->text.size : entry_at(ids, number)->offset - ids->text_dropped;
}

static void put(struct ids *ids, uint64_t number, struct id_entry entry)
{
    uint64_t *bucket = bucket_of(ids, entry.hash);
    entry.previous = *bucket;
    *entry_at(ids, number) = entry;
    *bucket = number;
}

static void resize(struct ids *ids, size_t capacity)
{
    struct ids old = *ids;
    ids->capacity = capacity;
    ids->entries = allocate(capacity * sizeof *ids->entries);
    ids->buckets = allocate(capacity * BUCKETS_PER_ENTRY * sizeof *ids->buckets);
    for (uint64_t number = ids->first; number < ids->end; number++)
        put(ids, number, *entry_at(&old, number));
    free(old.entries);
    free(old.buckets);
}

void ids_init(struct ids *ids, const struct baton_box_options *options, int64_t now_us)
{
    *ids = (struct ids){.options = options,
                        .first = 1,
                        .end = 1,
                        .next_scan_us = now_us + options->scan_interval_us};
    /* Senders choose the ids, and must not be able to aim them all at one bucket. */
    if (getrandom(&ids->seed, sizeof ids->seed, GRND_NONBLOCK) < 0)
        ids->seed = (uintptr_t)ids ^ now_us;
    resize(ids, CAPACITY_MIN);
}

void ids_free(struct ids *ids)
{
    free(ids->entries);
    free(ids->buckets);
    buffer_free(&ids->text);
}

static void remove_before(struct ids *ids, uint64_t number)
{
    ids->first = number;
    /* Text moves only once as much has gone, so each byte added pays for one byte moved. */
    size_t gone = offset_of(ids, number);
    if (gone >= ids->text.size - gone) {
        buffer_consume(&ids->text, gone);
        ids->text_dropped += gone;
    }
}

static void expire(struct ids *ids, int64_t now_us)
{
    uint64_t low = ids->first;
    for (uint64_t high = ids->end; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (now_us - entry_at(ids, middle)->written_us >= ids->options->time_to_live_us)
            low = middle + 1;
        else
            high = middle;
    }
    remove_before(ids, low);
    size_t capacity = ids->capacity;
    while (capacity > CAPACITY_MIN && ids_count(ids) < capacity / 8)
        capacity /= 2;
    if (capacity < ids->capacity)
        resize(ids, capacity);
    ids->next_scan_us = now_us + ids->options->scan_interval_us;
}

void ids_scan(struct ids *ids, int64_t now_us)
{
    if (now_us >= ids->next_scan_us)
        expire(ids, now_us);
}

static uint64_t hash_of(const struct ids *ids, struct slice id)
{
    return XXH3_64bits_withSeed(id.data, id.size, ids->seed);
}

static bool find(const struct ids *ids, struct slice id, uint64_t hash)
{
    for (uint64_t number = *bucket_of(ids, hash); number >= ids->first;) {
        const struct id_entry *entry = entry_at(ids, number);
        if (entry->hash == hash) {
            size_t offset = offset_of(ids, number);
            struct slice kept = {ids->text.data + offset, offset_of(ids, number + 1) - offset};
            if (slice_equal(kept, id))
                return true;
        }
        number = entry->previous;
    }
    return false;
}

bool ids_contain(struct ids *ids, struct slice id, int64_t now_us)
{
    ids_scan(ids, now_us);
    return find(ids, id, hash_of(ids, id));
}

/* With the room that the ring and the text may have to spare. */
static bool fits(const struct ids *ids, size_t id_size)
{
    size_t text_size = ids->text.size - offset_of(ids, ids->first) + id_size;
    return 2 * (ids_count(ids) + 1) * ENTRY_BYTES + 3 * text_size <=
           (size_t)ids->options->memory_cap;
}

static void make_room(struct ids *ids, size_t id_size, int64_t now_us)
{
    size_t surplus = box_surplus(ids->options, ids_count(ids));
    if (surplus)
        remove_before(ids, ids->first + surplus);
    while (ids_count(ids) && !fits(ids, id_size)) {
        ids->capped |=
            now_us - entry_at(ids, ids->first)->written_us < ids->options->time_to_live_us;
        remove_before(ids, ids->first + 1);
    }
    if (ids_count(ids) == ids->capacity)
        resize(ids, 2 * ids->capacity);
}

bool ids_add(struct ids *ids, struct slice id, int64_t now_us)
{
    ids_scan(ids, now_us);
    uint64_t hash = hash_of(ids, id);
    if (find(ids, id, hash))
        return false;
    make_room(ids, id.size, now_us);
    put(ids, ids->end++,
        (struct id_entry){
            .hash = hash, .offset = ids->text_dropped + ids->text.size, .written_us = now_us});
    buffer_append(&ids->text, id);
    return true;
}
