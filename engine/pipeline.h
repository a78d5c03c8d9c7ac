/* A pipeline carries events from one source to its sinks:
 *
 *     reader ──▶ codec worker, by key shard ──▶ writer, by sink and key shard
 *        ▲                                         │
 *        └──────────────── outcomes ◀──────────────┘
 *
 * Its stages may be spread over any number of cores. Any thread may call these functions. */
#pragma once

#include "engine/dedup.h"
#include "engine/sink.h"
#include "engine/store.h"

/* For an event that its destination rejects, before it is parked. */
struct retry_policy {
    int64_t attempts; /* in all */
    int64_t delay_us;
    int64_t backoff; /* multiplies the delay after each attempt */
};

/* Turns events into messages. Each codec worker has an instance. */
struct codec_type {
    void *(*open)(const void *settings, const struct log *log);
    /* Sets event->message. A failure rejects the event. */
    bool (*encode)(void *codec, struct event *event, const struct sink_config *sink,
                   struct arena *arena, struct error *error);
    void (*close)(void *codec);
};

struct codec_config {
    const struct codec_type *type; /* null if events are sent as they are */
    void *settings;
};

/* For an event that has used up its attempts. */
enum failure_policy {
    FAILURE_HOLD, /* it holds its key, and is parked; if the store cannot park, the pipeline fails
                   */
    FAILURE_SKIP,
    FAILURE_DEAD_LETTER, /* it goes to the last sink, which takes no others */
};

struct pipeline_config {
    const char *name;
    struct source_config source;
    struct codec_config codec;
    struct sink_config *sinks; /* an event goes to the first whose route matches */
    size_t sink_count;
    int64_t shards;
    int64_t buffer_bytes;
    int64_t lease_us;
    struct retry_policy retry;
    enum failure_policy on_failure;
    struct dedup_config dedup;
    bool settles_early; /* the source hears of each event at once, so a crash can lose it */
    int64_t park_limit;
    int64_t park_limit_bytes;
    int64_t stop_timeout_us;
    bool drain;
};

/* From best to worst. */
enum pipeline_result {
    PIPELINE_RUNNING,
    PIPELINE_DRAINED,
    PIPELINE_STOPPED,
    PIPELINE_FAILED,
};

struct pipeline_status {
    enum pipeline_result result;
    int64_t delivered;
    int64_t parked;
    int64_t duplicates;
    int64_t dead_letters;
    int64_t skipped;  /* failed, unroutable or without a handler */
    int64_t expected; /* an estimate of what will have been delivered */
};

/* Those that routing chooses from. */
static inline size_t pipeline_routed_sinks(const struct pipeline_config *config)
{
    return config->sink_count - (config->on_failure == FAILURE_DEAD_LETTER);
}

/* How many cores the pipeline can keep busy. */
size_t pipeline_cores_wanted(const struct pipeline_config *config);

struct pipeline_host {
    struct core *cores;
    size_t core_count;
    size_t first_core;
    struct log log;
    /* Optional. Called on one of the cores whenever the pipeline begins to read. */
    void (*started)(void *context);
    /* Called once, on one of the cores, when the pipeline has ended and its connections are closed.
     */
    void (*finished)(void *context);
    void *context;
};

/* The config must outlast the pipeline. */
struct pipeline *pipeline_start(const struct pipeline_config *config,
                                const struct pipeline_host *host);
/* Finishes what is in flight and saves the position, within the stop timeout. */
void pipeline_stop(struct pipeline *pipeline);
struct pipeline_status pipeline_status(const struct pipeline *pipeline);
/* Only once it has finished and its cores have stopped. */
void pipeline_free(struct pipeline *pipeline);
