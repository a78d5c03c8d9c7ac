/* The store behind both the in-memory outbox and the queue: records in the order of their adding,
 * in a list of chunks.
 *
 *     pending ──every subscription has settled it──▶ dispatched ──expiry, compaction──▶ removed
 *
 * A queue removes a record at its dispatch. A chunk goes once all of its records are removed.
 *
 * Any thread may call these functions. Writers take only the append lock. Readers and scans take
 * the keep lock, and the append lock only for a moment, so they do not stall writers. */
#pragma once

#include <pthread.h>

#include "engine/core.h"
#include "io/memory/record.h"

#define CHUNK_BYTES (64 * KIB)

enum {
    SUBSCRIPTIONS_MAX = 64,
    UUID_BYTES = 36,
};

struct chunk {
    _Atomic(struct chunk *) next;
    struct chunk *previous;
    size_t capacity;
    atomic_size_t used;                       /* publishes the records below it */
    alignas(CACHE_LINE_BYTES) size_t removed; /* bytes */
    alignas(CACHE_LINE_BYTES) char data[];
};

/* It outlasts the relays that use it, so that a restart goes on where they stopped. */
struct subscription {
    char *name;          /* null for a free place */
    size_t users;        /* pipelines that are configured with it */
    bool lasting;        /* it has been read */
    bool taken;          /* by a reader; only one has it at a time, which keeps the order */
    struct chunk *chunk; /* where that reads on; null for the beginning */
    size_t offset;
};

/* Its task is posted once what it waits for may have come. */
struct waiter {
    struct core *core;
    struct task task;
    struct waiter *next;
    bool listed;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each side has its own cache lines. */
struct journal {
    struct box box;
    bool broadcast; /* each pipeline has a subscription of its own */

    alignas(CACHE_LINE_BYTES) pthread_mutex_t append;
    struct chunk *last;
    struct chunk *spares;
    size_t spare_count;
    size_t bytes;
    atomic_uint_least64_t added; /* scans read it without this lock, and `blocked` too */
    size_t readers;
    size_t feeders;        /* sinks that have yet to end */
    atomic_size_t blocked; /* threads, at the cap */
    pthread_cond_t room;
    struct waiter *awaiting_records;
    struct waiter *awaiting_room;
    struct waiter *awaiting_turn;
    char id_pattern[UUID_BYTES + 1];
    uint64_t ids_made;

    /* It is taken before the other. Unlinking a chunk takes both. */
    alignas(CACHE_LINE_BYTES) pthread_mutex_t keep;
    _Atomic(struct chunk *) first;
    uint64_t subscribed;   /* their bits */
    struct record *oldest; /* of the dispatched */
    struct record *newest;
    size_t dispatched;
    uint64_t removed;
    size_t surplus; /* that compaction has yet to remove */
    int64_t next_scan_us;
    struct subscription subscriptions[SUBSCRIPTIONS_MAX];
};

/* Returns null on failure. */
struct journal *journal_new(enum box_kind kind, const struct baton_box_options *options,
                            int64_t now_us, struct baton_error *error);
void journal_free(struct journal *journal);
struct baton_box_status journal_status(struct journal *journal, int64_t now_us);

/* Records to add. `write` gets a blank record that has its size, under the append lock. */
struct supply {
    size_t count;
    size_t bytes; /* the sum of their sizes */
    size_t (*measure)(const struct supply *supply, size_t index);
    void (*write)(const struct supply *supply, size_t index, struct record *record);
};

enum addition {
    ADDITION_MADE,
    ADDITION_NO_ROOM,
    ADDITION_TOO_LARGE, /* even for an empty journal */
};

/* Adds all or none. If there is no room, the waiter, which may be null, hears when to try again. */
enum addition journal_try_add(struct journal *journal, const struct supply *supply,
                              struct waiter *waiter, int64_t now_us);
/* The same, but at the cap it waits for as long as the options say. */
bool journal_add(struct journal *journal, const struct supply *supply, struct baton_error *error);
/* A sink begins (1) or ends (-1). */
void journal_count_feeder(struct journal *journal, int change);

/* Finds or makes it. A new one is owed all that is pending. Null if there are too many. */
struct subscription *journal_subscribe(struct journal *journal, const char *name);
/* Undoes that. The subscription stays if it has ever been read. */
void journal_release(struct journal *journal, struct subscription *subscription, int64_t now_us);
bool journal_unsubscribe(struct journal *journal, const char *name, int64_t now_us,
                         struct baton_error *error);

/* Begins to read all that the subscription has not settled. If another reader has it, returns
 * false, and the waiter hears when to try again. */
bool journal_take(struct journal *journal, struct subscription *subscription,
                  struct waiter *waiter);
void journal_give_up(struct journal *journal, struct subscription *subscription);
/* The records last until they are settled or the subscription is given up. If there are none, the
 * waiter, which may be null, hears of more; and `fed` says whether a sink may still add some. */
size_t journal_read(struct journal *journal, struct subscription *subscription,
                    struct record **records, size_t count_max, struct waiter *waiter, bool *fed);
void journal_settle(struct journal *journal, const struct subscription *subscription,
                    struct record *const *records, size_t count, int64_t now_us);
/* Does a bounded step of the expiry and compaction that are due. Returns the time until the next.
 */
int64_t journal_tidy(struct journal *journal, int64_t now_us);
/* Afterwards its task is not posted, and will not be. Call it on the waiter's core. */
void journal_forget(struct journal *journal, struct waiter *waiter);

/* Shows the records that are not removed, until `visit` has returned false and a chunk ends. Later
 * chunks come first, but each is gone through from its beginning. */
void journal_search(struct journal *journal,
                    bool (*visit)(void *context, const struct record *record, bool dispatched),
                    void *context);
