/* Calls to a caller's functions, which may block. They are made one at a time on the pool, and each
 * is repeated, after a growing pause, until it works. Owned by one core. */
#pragma once

#include "base/backoff.h"
#include "base/log.h"
#include "base/public.h"
#include "base/setting.h"
#include "io/runtime/job.h"

struct call;

struct call_type {
    const char *subject; /* for the log */
    /* On a pool thread. */
    bool (*run)(struct call *call, struct baton_error *error);
    /* On the core, once it has worked. */
    void (*done)(struct call *call);
    /* Frees whatever holds the call, on any thread. */
    void (*free)(struct call *call);
};

struct call {
    const struct call_type *type;
    struct core *core;
    const struct log *log;
    bool busy; /* from call_start until done */

    struct job job;
    bool worked;
    struct baton_error error;
    struct timer retry;
    struct backoff backoff;
    struct log_limit failure_log;
};

void call_init(struct call *call, const struct call_type *type, struct core *core,
               const struct log *log);
void call_start(struct call *call);
/* Has it freed, now or when a call that is under way returns. */
void call_close(struct call *call);

/* For the `accepts` of every plug-in. */
bool plugin_accepts(const char *url);
/* For `configure`: a file or a flag can give the URL, but not the functions. */
bool plugin_check(const struct setting *url, struct error *error);
