/* How a pipeline's stages are laid out and reach each other. Private to the engine. */
#pragma once

#include "engine/gate.h"
#include "engine/holds.h"
#include "engine/pipeline.h"

/* Limits the events in flight to about what the sinks settled lately. See reader.c. */
struct pace {
    int64_t period_end_us;
    size_t this_period;
    size_t last_period;
};

enum round_stage {
    ROUND_NONE,
    ROUND_FETCHING,
    ROUND_SENDING,
    ROUND_RECORDING,
};

/* See parking.c. */
struct parking {
    atomic_int_least64_t total;
    struct chain queue; /* live events, on their way into the store */
    size_t queue_length;
    size_t offered; /* of those, in the call that is under way */
    bool full;

    struct batch_pool pool;
    struct batch *batch;
    uint32_t round;
    enum round_stage stage;
    enum fetch fetch;
    size_t fetched;
    size_t outstanding;
    size_t delivered;
    struct chain results;

    bool recovering; /* the last round delivered something */
    bool exhausted;  /* nothing promising is left */
    bool round_due;
    struct timer chase; /* while it is set, reading is paused */
    struct timer timer;
    struct log_limit park_log;
    struct log_limit full_log;
    struct log_limit delivery_log;
    size_t unreported; /* deliveries */
};

/* See screen.c. */
struct screen {
    void *store;
    struct chain arrivals;
    size_t arrival_count;
    struct task arrivals_task;
    struct chain line;  /* the first awaits an answer */
    struct map firsts;  /* of the events in flight, by message id */
    struct map holders; /* the copies that wait, by key */
    struct task progress_task;
};

enum reader_state {
    READER_CLAIMING,
    READER_AWAITING_SINKS,
    READER_LOADING, /* tells the writers which keys have parked events */
    READER_READING,
    READER_FLUSHING, /* waits for the events in flight */
    READER_RELEASING,
    READER_CLOSED,
};

struct reader {
    alignas(CACHE_LINE_BYTES) struct stage stage;
    struct pipeline *pipeline;
    const struct pipeline_config *config;
    void *source;
    void *store;
    struct port *to_workers;

    struct batch_pool pool;
    struct batch *batch; /* the one being filled */
    struct ledger ledger;
    struct pace pace;
    struct parking parking;
    struct screen screen;
    struct log_limit failure_log;
    size_t in_flight;
    atomic_bool starved; /* the source is waiting for room */
    atomic_int_least64_t delivered;
    atomic_int_least64_t expected;
    atomic_int_least64_t duplicates;
    atomic_int_least64_t dead_letters;
    atomic_int_least64_t skipped;

    enum reader_state state;
    enum pipeline_result result;
    char *claimed_position;
    char *claimed_token;
    int64_t claimed_first_id;
    char *saving_position; /* of the last save */
    bool saving;
    bool unsaved; /* events have settled since the last save began */
    bool release_sent;
    struct timer save_timer;
    struct timer deadline;
    struct task open_task;
    struct task sinks_task;
    struct task stop_task;
    struct task close_task;
};

struct worker {
    alignas(CACHE_LINE_BYTES) struct stage stage;
    size_t arena;
    struct port *to_writers;
    const struct codec_type *codec_type; /* may be null */
    void *codec;

    struct chain waiting;
    atomic_size_t excess; /* writers take it off */
    size_t excess_max;
    struct task work_task;
};

struct writer {
    alignas(CACHE_LINE_BYTES) struct stage stage;
    struct pipeline *pipeline;
    const struct sink_config *config;
    size_t arena;
    void *sink; /* null once closed */
    struct gate gate;
    struct port to_reader;
    uint32_t epoch; /* of its holds */
    bool ready;
    bool failed;
    bool progressed; /* since the delay timer last fired */

    struct holds holds;
    /* Live events turned away: sent by the writer, received by the reader, and gone from the store.
     */
    size_t turned_away;
    size_t turned_away_received;
    atomic_size_t turned_away_resolved;
    struct task resolved_task;

    struct chain delayed;
    struct timer delay_timer;
    int64_t stalled_since_us;
    struct log_limit deferral_log;
    struct log_limit drop_log;
    struct task open_task;
    struct task send_task;
    struct task close_task;
};

enum {
    READER_ARENA = 0,
};

struct pipeline {
    struct reader reader;

    const struct pipeline_config *config;
    struct pipeline_host host;
    struct log log;
    struct worker *workers; /* one for each shard */
    struct writer *writers;
    size_t writer_count;
    size_t *first_writers; /* by sink */

    /* A rewind raises the epoch, which makes all events in flight stale. Only the reader writes it.
     */
    atomic_uint_least32_t epoch;
    atomic_size_t writers_ready;
    atomic_size_t writers_open;
    atomic_bool sink_failed;
    /* A source and its sinks often fail alike, and one line is enough. */
    atomic_bool failure_logged;
    _Atomic enum pipeline_result result;
};

void reader_init(struct reader *reader, struct pipeline *pipeline, struct core *core);
void worker_init(struct worker *worker, struct pipeline *pipeline, struct core *core, size_t arena);
void worker_free(struct worker *worker);
/* These two may be called from any core. A writer tells when it has finished a swollen event. */
void worker_relieve(struct pipeline *pipeline, const struct event *event);
bool worker_is_full(const struct worker *worker);
void writer_init(struct writer *writer, struct pipeline *pipeline, struct core *core, size_t arena,
                 const struct sink_config *config);

/* Between the reader's parts: reader.c moves live events, parking.c moves parked ones, and
 * lifecycle.c decides when. */
void reader_receive(struct stage *stage, struct chain events);
/* Sets the key that the event will be ordered by. */
void reader_find_key(struct reader *reader, struct event *event);
/* Routes the event and sends it to its worker. */
void reader_dispatch(struct reader *reader, struct event *event);
/* A live event is no longer in flight. Unless it is settled, the position never passes it. */
void reader_finish(struct reader *reader, struct event *event, bool settled);

/* The same for one that has come back from a sink, whose outcome says whether it is settled. */
void reader_conclude(struct reader *reader, struct event *event);

/* Only the reader's core writes these counters. */
static inline void reader_count(atomic_int_least64_t *counter)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* Takes a rejected event, unless it must hold its key. */
bool failure_take(struct reader *reader, struct event *event);

void screen_open(struct reader *reader);
/* Dispatches the event, now or later, unless it is a duplicate. */
void screen_enter(struct reader *reader, struct event *event);
/* The event has its outcome, which decides about its copies. */
void screen_release(struct reader *reader, struct event *event, bool remember);
bool screen_is_busy(const struct reader *reader);
/* After the epoch has changed. */
void screen_rewind(struct reader *reader);
void screen_close(struct reader *reader);

void parking_init(struct reader *reader);
void parking_load(struct reader *reader);
/* A live event that was turned away. Call parking_proceed after the last. */
void parking_enqueue(struct reader *reader, struct event *event);
/* An event of a round. Call parking_proceed after the last. */
void parking_receive(struct reader *reader, struct event *event);
void parking_proceed(struct reader *reader);
bool parking_is_busy(const struct reader *reader);
/* After the epoch has changed. */
void parking_rewind(struct reader *reader);

void lifecycle_loaded(struct reader *reader);
/* Something that the reader may be waiting for has happened. */
void lifecycle_progress(struct reader *reader, bool settled_some);

static inline uint32_t pipeline_epoch(const struct pipeline *pipeline)
{
    /* Relaxed: the epoch only grows, so once an event is stale for a writer, all later ones of that
     * epoch are too. A late view of it only sends a duplicate. */
    return atomic_load_explicit(&pipeline->epoch, memory_order_relaxed);
}

static inline bool batch_is_current(const struct pipeline *pipeline, const struct batch *batch)
{
    return batch->epoch == pipeline_epoch(pipeline);
}
