/* The readers' side of a journal: subscriptions, dispatch, expiry and compaction. */
#include "io/memory/chunks.h"

#define DISPATCHED                                                                                 \
    UINT64_MAX /* as a record's settled bits, so that later subscriptions skip it                  \
                */

enum {
    STEP_RECORDS = 4096,
    SMALL_STEP_RECORDS = 256,
};

struct journal *journal_new(enum box_kind kind, const struct baton_box_options *options,
                            int64_t now_us, struct baton_error *error)
{
    struct journal *journal = allocate_aligned(sizeof *journal);
    if (!box_init(&journal->box, kind, options, error)) {
        free(journal);
        return NULL;
    }
    /* Both are held only briefly, so spinning beats sleeping. */
    pthread_mutexattr_t spinning;
    pthread_mutexattr_init(&spinning);
#ifdef PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP
    pthread_mutexattr_settype(&spinning, PTHREAD_MUTEX_ADAPTIVE_NP);
#endif
    pthread_mutex_init(&journal->append, &spinning);
    pthread_mutex_init(&journal->keep, &spinning);
    pthread_mutexattr_destroy(&spinning);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&journal->room, &monotonic);
    pthread_condattr_destroy(&monotonic);
    journal->next_scan_us = now_us + journal->box.options.scan_interval_us;
    return journal;
}

static void free_chunks(struct chunk *last)
{
    for (struct chunk *previous; last; last = previous) {
        previous = last->previous;
        free(last);
    }
}

void journal_free(struct journal *journal)
{
    if (!journal)
        return;
    free_chunks(journal->last);
    free_chunks(journal->spares);
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++)
        free(journal->subscriptions[i].name);
    pthread_cond_destroy(&journal->room);
    pthread_mutex_destroy(&journal->append);
    pthread_mutex_destroy(&journal->keep);
    free(journal);
}

/* Removal, all with the keep lock. Only dispatched records are on the list that it works from. */

static void remove_oldest(struct journal *journal)
{
    struct record *record = journal->oldest;
    journal->oldest = record->next_dispatched;
    journal->dispatched--;
    journal->removed++;
    journal->surplus -= journal->surplus > 0;
    record->removed = true;
    struct chunk *chunk = container_of((char *)record - record->offset, struct chunk, data);
    chunk->removed += record->size;
    if (chunk->removed == atomic_load_explicit(&chunk->used, memory_order_relaxed))
        chunk_release(journal, chunk);
}

static bool has_expired(const struct journal *journal, int64_t now_us)
{
    return journal->oldest &&
           now_us - journal->oldest->dispatched_us >= journal->box.options.time_to_live_us;
}

/* Returns false if the budget ran out first. */
static bool tidy(struct journal *journal, bool at_cap, size_t budget, int64_t now_us)
{
    const struct baton_box_options *options = &journal->box.options;
    if (journal->oldest) {
        size_t count = journal->added - journal->removed;
        at_cap |= journal->blocked > 0;
        size_t surplus = MAX(journal->surplus, box_surplus(options, count));
        journal->surplus = MIN(surplus, journal->dispatched);
    }
    bool all = journal->box.kind == BOX_QUEUE || (at_cap && options->entry_limit > 0);
    bool scan = now_us >= journal->next_scan_us;
    while (journal->oldest &&
           (all || journal->surplus || ((scan || at_cap) && has_expired(journal, now_us)))) {
        if (budget-- == 0)
            return false;
        remove_oldest(journal);
    }
    if (scan)
        journal->next_scan_us = now_us + options->scan_interval_us;
    return true;
}

int64_t journal_tidy(struct journal *journal, int64_t now_us)
{
    pthread_mutex_lock(&journal->keep);
    bool done = tidy(journal, false, STEP_RECORDS, now_us);
    int64_t delay_us = done ? journal->next_scan_us - now_us : 0;
    pthread_mutex_unlock(&journal->keep);
    return delay_us;
}

bool journal_tidy_for(struct journal *journal, enum tidying purpose, size_t count, int64_t now_us)
{
    if (purpose == TIDY_FOR_ROOM)
        pthread_mutex_lock(&journal->keep);
    else if (pthread_mutex_trylock(&journal->keep) != 0)
        return false;
    uint64_t removed = journal->removed;
    tidy(journal, purpose == TIDY_FOR_ROOM, SMALL_STEP_RECORDS + count, now_us);
    bool any = journal->removed != removed;
    pthread_mutex_unlock(&journal->keep);
    return any;
}

struct baton_box_status journal_status(struct journal *journal, int64_t now_us)
{
    while (journal_tidy(journal, now_us) == 0)
        continue;
    pthread_mutex_lock(&journal->keep);
    pthread_mutex_lock(&journal->append);
    struct baton_box_status status = {
        .pending = journal->added - journal->removed - journal->dispatched,
        .dispatched = journal->dispatched,
        .bytes = journal->bytes,
    };
    pthread_mutex_unlock(&journal->append);
    pthread_mutex_unlock(&journal->keep);
    return status;
}

/* Subscriptions */

static uint64_t bit_of(const struct journal *journal, const struct subscription *subscription)
{
    return UINT64_C(1) << (subscription - journal->subscriptions);
}

static void dispatch_if_settled(struct journal *journal, struct record *record, int64_t now_us)
{
    if (!journal->subscribed || (journal->subscribed & ~record->settled))
        return;
    record->settled = DISPATCHED;
    record->dispatched_us = now_us;
    *(journal->oldest ? &journal->newest->next_dispatched : &journal->oldest) = record;
    journal->newest = record;
    journal->dispatched++;
}

void journal_settle(struct journal *journal, const struct subscription *subscription,
                    struct record *const *records, size_t count, int64_t now_us)
{
    uint64_t bit = bit_of(journal, subscription);
    pthread_mutex_lock(&journal->keep);
    for (size_t i = 0; i < count; i++) {
        invariant(!(records[i]->settled & bit));
        records[i]->settled |= bit;
        dispatch_if_settled(journal, records[i], now_us);
    }
    tidy(journal, false, STEP_RECORDS + count, now_us);
    pthread_mutex_unlock(&journal->keep);
}

/* A null name finds a free place. */
static struct subscription *find(struct journal *journal, const char *name)
{
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++) {
        const char *other = journal->subscriptions[i].name;
        if (name ? other && strcmp(other, name) == 0 : !other)
            return &journal->subscriptions[i];
    }
    return NULL;
}

struct subscription *journal_subscribe(struct journal *journal, const char *name)
{
    pthread_mutex_lock(&journal->keep);
    struct subscription *subscription = find(journal, name);
    if (!subscription && (subscription = find(journal, NULL))) {
        subscription->name = text_copy(name);
        journal->subscribed |= bit_of(journal, subscription);
    }
    if (subscription)
        subscription->users++;
    pthread_mutex_unlock(&journal->keep);
    return subscription;
}

static struct record *record_at(struct chunk *chunk, size_t offset)
{
    return (struct record *)(chunk->data + offset);
}

static void drop(struct journal *journal, struct subscription *subscription, int64_t now_us)
{
    uint64_t bit = bit_of(journal, subscription);
    free(subscription->name);
    *subscription = (struct subscription){0};
    journal->subscribed &= ~bit;
    for (struct chunk *chunk = journal->first; chunk; chunk = chunk->next)
        for (size_t offset = 0, used = chunk->used; offset < used;) {
            struct record *record = record_at(chunk, offset);
            offset += record->size;
            if (record->settled == DISPATCHED)
                continue;
            record->settled &= ~bit;
            dispatch_if_settled(journal, record, now_us);
        }
    tidy(journal, false, SIZE_MAX, now_us);
}

void journal_release(struct journal *journal, struct subscription *subscription, int64_t now_us)
{
    pthread_mutex_lock(&journal->keep);
    if (--subscription->users == 0 && !subscription->lasting)
        drop(journal, subscription, now_us);
    pthread_mutex_unlock(&journal->keep);
}

bool journal_unsubscribe(struct journal *journal, const char *name, int64_t now_us,
                         struct baton_error *error)
{
    pthread_mutex_lock(&journal->keep);
    struct subscription *subscription = name ? find(journal, name) : NULL;
    bool unused = subscription && subscription->users == 0;
    if (unused)
        drop(journal, subscription, now_us);
    pthread_mutex_unlock(&journal->keep);
    const char *kind = box_kind_name(journal->box.kind);
    if (!subscription)
        return public_fail(error, "the in-memory %s has no subscription %s", kind,
                           name ? name : "without a name");
    return unused ||
           public_fail(error, "a relay uses subscription %s of the in-memory %s; free that first",
                       name, kind);
}

/* Reading */

bool journal_take(struct journal *journal, struct subscription *subscription, struct waiter *waiter)
{
    pthread_mutex_lock(&journal->keep);
    pthread_mutex_lock(&journal->append);
    bool vacant = !subscription->taken;
    if (vacant) {
        subscription->taken = subscription->lasting = true;
        subscription->chunk = NULL;
        subscription->offset = 0;
        journal->readers++;
    } else {
        waiter_list(&journal->awaiting_turn, waiter);
    }
    pthread_mutex_unlock(&journal->append);
    pthread_mutex_unlock(&journal->keep);
    return vacant;
}

void journal_give_up(struct journal *journal, struct subscription *subscription)
{
    pthread_mutex_lock(&journal->keep);
    pthread_mutex_lock(&journal->append);
    subscription->taken = false;
    journal->readers--;
    waiters_wake(&journal->awaiting_turn);
    pthread_mutex_unlock(&journal->append);
    pthread_mutex_unlock(&journal->keep);
}

static size_t collect(struct journal *journal, struct subscription *subscription,
                      struct record **records, size_t count_max)
{
    uint64_t bit = bit_of(journal, subscription);
    struct chunk *chunk = subscription->chunk ? subscription->chunk : journal->first;
    size_t offset = subscription->offset, count = 0;
    while (chunk && count < count_max) {
        /* In this order, since a chunk that has a successor takes no more records. */
        struct chunk *next = chunk->next;
        size_t used = chunk->used;
        size_t fetched = offset;
        while (offset < used && count < count_max) {
            struct record *record = record_at(chunk, offset);
            /* They are far away, and each one's place follows from the one before. */
            for (fetched = MAX(fetched, offset); fetched < MIN(offset + AHEAD_BYTES, used);
                 fetched += CACHE_LINE_BYTES)
                prefetch_for_writing(chunk->data + fetched);
            offset += record->size;
            if (!(record->settled & bit))
                records[count++] = record;
        }
        if (offset < used || !next)
            break;
        chunk = next;
        offset = 0;
    }
    subscription->chunk = chunk;
    subscription->offset = offset;
    return count;
}

size_t journal_read(struct journal *journal, struct subscription *subscription,
                    struct record **records, size_t count_max, struct waiter *waiter, bool *fed)
{
    pthread_mutex_lock(&journal->keep);
    size_t count = collect(journal, subscription, records, count_max);
    if (count == 0) {
        /* Again, with the writers kept out, so that the next of them wakes the waiter. */
        pthread_mutex_lock(&journal->append);
        count = collect(journal, subscription, records, count_max);
        if (count == 0)
            waiter_list(&journal->awaiting_records, waiter);
        *fed = journal->feeders > 0;
        pthread_mutex_unlock(&journal->append);
    }
    pthread_mutex_unlock(&journal->keep);
    return count;
}

void journal_search(struct journal *journal,
                    bool (*visit)(void *context, const struct record *record, bool dispatched),
                    void *context)
{
    pthread_mutex_lock(&journal->keep);
    pthread_mutex_lock(&journal->append);
    struct chunk *chunk = journal->last;
    pthread_mutex_unlock(&journal->append);
    for (bool wanted = true; chunk && wanted; chunk = chunk->previous)
        for (size_t offset = 0, used = chunk->used; offset < used;) {
            const struct record *record = record_at(chunk, offset);
            offset += record->size;
            if (!record->removed)
                wanted &= visit(context, record, record->settled == DISPATCHED);
        }
    pthread_mutex_unlock(&journal->keep);
}
