/* The writers' side of a journal: chunks, the memory cap, and waiting. */
#include <inttypes.h>
#include <time.h>

#include "io/memory/chunks.h"

enum {
    SPARES_MAX = 64,
};

/* A blocked writer is woken once there is room for a good run of adds. It also looks by itself, for
 * less room than that and for what has expired. */
#define WAKING_ROOM_BYTES ((size_t)(SPARES_MAX / 2 * CHUNK_BYTES))
#define POLL_US (20 * MILLISECOND)

void waiter_list(struct waiter **list, struct waiter *waiter)
{
    if (!waiter || waiter->listed)
        return;
    waiter->listed = true;
    waiter->next = *list;
    *list = waiter;
}

void waiters_wake(struct waiter **list)
{
    for (struct waiter *waiter; (waiter = *list);) {
        *list = waiter->next;
        waiter->listed = false;
        core_post(waiter->core, &waiter->task);
    }
}

void journal_forget(struct journal *journal, struct waiter *waiter)
{
    struct waiter **lists[] = {&journal->awaiting_records, &journal->awaiting_room,
                               &journal->awaiting_turn};
    pthread_mutex_lock(&journal->append);
    for (size_t i = 0; i < count_of(lists); i++) {
        struct waiter **link = lists[i];
        while (*link && *link != waiter)
            link = &(*link)->next;
        if (*link)
            *link = waiter->next;
    }
    waiter->listed = false;
    pthread_mutex_unlock(&journal->append);
    core_withdraw(waiter->core, &waiter->task);
}

static size_t capacity_for(size_t size)
{
    return MAX(round_up(size, CACHE_LINE_BYTES), (size_t)CHUNK_BYTES);
}

static struct chunk *add_chunk(struct journal *journal, size_t capacity)
{
    struct chunk *chunk = capacity == CHUNK_BYTES ? journal->spares : NULL;
    if (chunk) {
        journal->spares = chunk->previous;
        journal->spare_count--;
    } else {
        chunk = aligned_alloc(CACHE_LINE_BYTES, sizeof *chunk + capacity);
        invariant(chunk);
    }
    *chunk = (struct chunk){.previous = journal->last, .capacity = capacity};
    atomic_store(journal->last ? &journal->last->next : &journal->first, chunk);
    journal->bytes += capacity;
    return journal->last = chunk;
}

static void unlink_chunk(struct journal *journal, struct chunk *chunk)
{
    struct chunk *previous = chunk->previous, *next = chunk->next;
    atomic_store(previous ? &previous->next : &journal->first, next);
    *(next ? &next->previous : &journal->last) = previous;
    journal->bytes -= chunk->capacity;
    for (uint64_t bits = journal->subscribed; bits; bits &= bits - 1) {
        struct subscription *subscription = &journal->subscriptions[__builtin_ctzll(bits)];
        if (subscription->chunk == chunk) {
            subscription->chunk = previous;
            subscription->offset = previous ? previous->used : 0;
        }
    }
}

void chunk_release(struct journal *journal, struct chunk *chunk)
{
    struct chunk *surplus = NULL;
    pthread_mutex_lock(&journal->append);
    if (chunk->removed == chunk->used) {
        unlink_chunk(journal, chunk);
        if (chunk->capacity == CHUNK_BYTES && journal->spare_count < SPARES_MAX) {
            chunk->previous = journal->spares;
            journal->spares = chunk;
            journal->spare_count++;
        } else {
            surplus = chunk;
        }
        size_t cap = journal->box.options.memory_cap;
        if (journal->blocked && journal->bytes + MIN(cap / 8, WAKING_ROOM_BYTES) <= cap)
            pthread_cond_broadcast(&journal->room);
        waiters_wake(&journal->awaiting_room);
    }
    pthread_mutex_unlock(&journal->append);
    free(surplus);
}

/* What the new chunks would take, if the last has this much room. */
static size_t bytes_needed(const struct supply *supply, size_t room)
{
    size_t needed = 0;
    for (size_t i = 0; i < supply->count; i++) {
        size_t size = supply->measure(supply, i);
        if (size > room) {
            room = capacity_for(size);
            needed += room;
        }
        room -= size;
    }
    return needed;
}

static enum addition judge(const struct journal *journal, const struct supply *supply)
{
    size_t cap = journal->box.options.memory_cap;
    size_t room = journal->last ? journal->last->capacity - journal->last->used : 0;
    /* Any two chunks in a row are more than half full, so far from the cap a bound will do. */
    if (supply->bytes <= room || journal->bytes + 3 * supply->bytes + 2 * CHUNK_BYTES <= cap ||
        journal->bytes + bytes_needed(supply, room) <= cap)
        return ADDITION_MADE;
    return bytes_needed(supply, 0) > cap ? ADDITION_TOO_LARGE : ADDITION_NO_ROOM;
}

static void write_all(struct journal *journal, const struct supply *supply)
{
    struct chunk *chunk = journal->last;
    size_t used = chunk ? chunk->used : 0;
    /* First, so that it covers every record that a reader can see. */
    atomic_store_explicit(&journal->added, journal->added + supply->count, memory_order_relaxed);
    for (size_t i = 0; i < supply->count; i++) {
        size_t size = supply->count == 1 ? supply->bytes : supply->measure(supply, i);
        if (!chunk || size > chunk->capacity - used) {
            if (chunk)
                atomic_store_explicit(&chunk->used, used, memory_order_release);
            chunk = add_chunk(journal, capacity_for(size));
            used = 0;
        }
        struct record *record = (struct record *)(chunk->data + used);
        for (size_t offset = 0; offset < MIN(size, AHEAD_BYTES); offset += CACHE_LINE_BYTES)
            prefetch_for_writing((char *)record + AHEAD_BYTES + offset);
        memset(record, 0, offsetof(struct record, sizes));
        record->offset = used;
        record->size = size;
        supply->write(supply, i, record);
        used += size;
    }
    if (chunk)
        atomic_store_explicit(&chunk->used, used, memory_order_release);
    waiters_wake(&journal->awaiting_records);
}

/* With the append lock, which it gives up. */
static enum addition add_and_unlock(struct journal *journal, const struct supply *supply,
                                    struct waiter *waiter, bool *unattended)
{
    enum addition addition = judge(journal, supply);
    if (addition == ADDITION_MADE)
        write_all(journal, supply);
    else if (addition == ADDITION_NO_ROOM)
        waiter_list(&journal->awaiting_room, waiter);
    *unattended = journal->readers == 0;
    pthread_mutex_unlock(&journal->append);
    return addition;
}

enum addition journal_try_add(struct journal *journal, const struct supply *supply,
                              struct waiter *waiter, int64_t now_us)
{
    enum addition addition;
    bool unattended;
    do {
        pthread_mutex_lock(&journal->append);
        addition = add_and_unlock(journal, supply, waiter, &unattended);
    } while (addition == ADDITION_NO_ROOM &&
             journal_tidy_for(journal, TIDY_FOR_ROOM, supply->count, now_us));
    /* Otherwise it is a reader's job. */
    if (unattended)
        journal_tidy_for(journal, TIDY_IN_PASSING, supply->count, now_us);
    return addition;
}

static void await_room(struct journal *journal, const struct supply *supply, int64_t wait_us)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    int64_t nanoseconds = until.tv_nsec + wait_us * 1000;
    until.tv_sec += nanoseconds / (SECOND * 1000);
    until.tv_nsec = nanoseconds % (SECOND * 1000);
    pthread_mutex_lock(&journal->append);
    journal->blocked++;
    if (judge(journal, supply) == ADDITION_NO_ROOM)
        pthread_cond_timedwait(&journal->room, &journal->append, &until);
    journal->blocked--;
    pthread_mutex_unlock(&journal->append);
}

static bool fail_full(struct journal *journal, int64_t now_us, struct baton_error *error)
{
    struct baton_box_status status = journal_status(journal, now_us);
    const char *idle = NULL;
    pthread_mutex_lock(&journal->keep);
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++)
        if (journal->subscriptions[i].name && !journal->subscriptions[i].taken)
            idle = journal->subscriptions[i].name;
    const char *cause = !status.pending        ? "compaction is off, and they have yet to expire"
                        : !journal->subscribed ? "no relay reads it"
                        : idle                 ? "no relay reads its subscription "
                                               : "its sinks are slow or down";
    public_fail(error,
                "the in-memory %s is at its memory cap of %" PRId64
                " bytes, with %zu pending and %zu dispatched entries: %s%s",
                box_kind_name(journal->box.kind), journal->box.options.memory_cap, status.pending,
                status.dispatched, cause, status.pending && idle ? idle : "");
    pthread_mutex_unlock(&journal->keep);
    return false;
}

bool journal_add(struct journal *journal, const struct supply *supply, struct baton_error *error)
{
    const struct baton_box_options *options = &journal->box.options;
    int64_t began_us = box_now_us();
    for (int64_t now_us = began_us;; now_us = box_now_us()) {
        enum addition addition = journal_try_add(journal, supply, NULL, now_us);
        if (addition == ADDITION_MADE)
            return true;
        if (addition == ADDITION_TOO_LARGE)
            return public_fail(error,
                               "%zu bytes at once can never fit the in-memory %s's memory cap of "
                               "%" PRId64 " bytes; add fewer events at a time, or raise memory_cap",
                               supply->bytes, box_kind_name(journal->box.kind),
                               options->memory_cap);
        int64_t left_us = options->wait_us < 0 ? INT64_MAX : began_us + options->wait_us - now_us;
        if (left_us <= 0)
            return fail_full(journal, now_us, error);
        await_room(journal, supply, MIN(left_us, POLL_US));
    }
}

void journal_count_feeder(struct journal *journal, int change)
{
    pthread_mutex_lock(&journal->append);
    journal->feeders += change;
    waiters_wake(&journal->awaiting_records);
    pthread_mutex_unlock(&journal->append);
}
