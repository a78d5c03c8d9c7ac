/* The one loop by which every connector connects, waits and connects again.
 *
 * An attempt runs in the blocking pool. Until the connector has once worked, a permanent error such
 * as a wrong password gives up, since it is most likely a typing mistake. After that every failure
 * is an outage, and is waited out. Owned by the connector's core. */
#pragma once

#include "base/backoff.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/sink.h"
#include "engine/source.h"

struct reconnect;

struct history {
    bool has_worked;
    unsigned failures;
};

struct connector {
    /* Blocks. Returns a connection, or null. */
    void *(*connect)(const void *config, struct history history, struct error *error);
    /* Closes a connection that nobody wants any more, on any thread. */
    void (*discard)(void *connection);
    void (*connected)(struct reconnect *reconnect, void *connection);
};

struct reconnect {
    const struct connector *connector;
    const void *config; /* must outlast any attempt */
    struct core *core;
    const struct log *log;
    const char *label;
    int64_t attempt_timeout_us;
    bool quiet;     /* until it has worked, since another connection meets the same errors */
    bool impatient; /* until it has worked, any error gives up */
    /* Until it has worked: a fixed pause in place of the back-off, and a deadline. 0 for none. */
    int64_t wait_interval_us;
    int64_t wait_timeout_us;
    void (*gave_up)(void *owner, const struct error *error);
    void *owner;

    struct history history;
    bool troubled;
    int64_t worked_since_us;
    struct attempt *attempt;
    struct backoff backoff;
    struct timer timer;
    struct timer deadline;
    struct error last_error;
    struct log_limit log_limit;
};

/* A source's wait for what it reads. A flag named wait would hide the sink's. */
struct source_wait {
    bool enabled;
    int64_t interval_us;
    int64_t timeout_us; /* 0 for none */
};

/* Entries for the option table of a struct that has a source_wait at this offset. */
/* clang-format off */
#define SOURCE_WAIT_OPTIONS(base)                                                                  \
    {.name = "source_wait",                                                                        \
     .kind = OPTION_SWITCH,                                                                        \
     .offset = (base) + offsetof(struct source_wait, enabled),                                     \
     .fallback = "false",                                                                          \
     .help = "at the start, wait for the source's topic, queue or exchange to exist"},             \
    {.name = "source_wait_interval",                                                               \
     .kind = OPTION_DURATION,                                                                      \
     .offset = (base) + offsetof(struct source_wait, interval_us),                                 \
     .fallback = "5s",                                                                             \
     .min = "10ms",                                                                                \
     .max = "1h",                                                                                  \
     .help = "how often to look for it"},                                                          \
    {.name = "source_wait_timeout",                                                                \
     .kind = OPTION_DURATION,                                                                      \
     .offset = (base) + offsetof(struct source_wait, timeout_us),                                  \
     .fallback = "0s",                                                                             \
     .min = "0s",                                                                                  \
     .max = "365d",                                                                                \
     .help = "when to give up; 0s for never"}
/* clang-format on */

bool source_wait_check(const struct source_wait *wait, const struct setting *url,
                       struct error *error);

/* Fill in the first group of fields before this. */
void reconnect_start(struct reconnect *reconnect);
/* The first group of fields as far as a sink or source decides them. Giving up fails the pipeline.
 */
struct reconnect reconnect_for_sink(struct writer *writer);
struct reconnect reconnect_for_source(struct reader *reader, const struct source_wait *wait);
/* For a sink: the connector gets the sink_config, and giving up fails the pipeline. */
void reconnect_start_sink(struct reconnect *reconnect, const struct connector *connector,
                          struct writer *writer, int64_t attempt_timeout_us);
/* The connection has proved usable. */
void reconnect_worked(struct reconnect *reconnect);
/* The connector has closed its connection because of this error. */
void reconnect_failed(struct reconnect *reconnect, const struct error *error);
/* The connector has closed a healthy connection, and wants another at once. */
void reconnect_now(struct reconnect *reconnect);
void reconnect_stop(struct reconnect *reconnect);
