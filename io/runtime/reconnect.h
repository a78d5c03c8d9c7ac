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

/* Fill in the first group of fields before this. */
void reconnect_start(struct reconnect *reconnect);
/* The first group of fields as far as a sink decides them. Giving up fails the pipeline. */
struct reconnect reconnect_for_sink(struct writer *writer);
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
