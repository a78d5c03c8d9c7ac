/* How a pipeline's stages are laid out and reach each other. Private to the engine. */
#pragma once

#include "base/backoff.h"
#include "engine/gate.h"
#include "engine/pipeline.h"

/* Limits the events in flight to about what the sinks settled lately. See reader.c. */
struct pace {
    int64_t period_end_us;
    size_t this_period;
    size_t last_period;
};

enum reader_state {
    READER_CLAIMING,
    READER_AWAITING_SINKS,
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
    size_t in_flight;
    atomic_int_least64_t delivered;
    atomic_int_least64_t expected;

    enum reader_state state;
    enum pipeline_result result;
    char *claimed_position;
    char *claimed_token;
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
};

struct writer {
    alignas(CACHE_LINE_BYTES) struct stage stage;
    struct pipeline *pipeline;
    const struct sink_config *config;
    size_t arena;
    void *sink; /* null once closed */
    struct gate gate;
    struct port to_reader;
    bool ready;
    bool failed;

    struct chain deferred;
    struct backoff deferral;
    struct timer deferral_timer;
    struct log_limit deferral_log;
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
    _Atomic enum pipeline_result result;
};

void reader_init(struct reader *reader, struct pipeline *pipeline, struct core *core);
void worker_init(struct worker *worker, struct pipeline *pipeline, struct core *core, size_t arena);
void writer_init(struct writer *writer, struct pipeline *pipeline, struct core *core, size_t arena,
                 const struct sink_config *config);

/* Between the reader's two halves: reader.c moves events, and lifecycle.c decides when. */
void reader_receive(struct stage *stage, struct chain events);
/* Ends the batch being filled, without noting a position. */
void reader_close_batch(struct reader *reader);
void lifecycle_events_returned(struct reader *reader);
