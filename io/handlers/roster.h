/* The handlers of one subscription, as configured. Immutable once read, so any thread may use it.
 */
#pragma once

#include "engine/pipeline.h"
#include "include/baton.h"
#include "io/handlers/webhook.h"

/* The URL of a sink whose handlers are listed under `handlers`. */
#define ROSTER_URL "handlers"

struct handler {
    char *label;             /* without any secret */
    baton_handler *callback; /* null for an endpoint */
    void *context;
    struct webhook webhook;
    const char *entity;        /* a pattern; null for all */
    unsigned changes;          /* a set of baton_change; 0 for any event */
    struct retry_policy retry; /* negative where it is not set */
};

struct entity_rule {
    const char *entity;
    struct retry_policy retry;
};

struct roster {
    int64_t concurrency;
    struct handler *handlers;
    size_t handler_count;
    struct entity_rule *rules;
    size_t rule_count;
    struct retry_policy retry; /* the pipeline's */

    /* As given. A sink's own URL and endpoint settings describe its only handler. */
    struct setting *list;
    struct setting *entities;
    struct webhook webhook;
};

extern const struct option_spec roster_options[];
extern const struct option_spec handler_options[];
extern const struct option_spec handler_retry_options[];
/* Those of roster_options that describe an endpoint. Their offsets are within a roster. */
extern const struct option_spec *const roster_webhook_options;

/* Call roster_release afterwards, also on failure. */
bool roster_read(struct roster *roster, const struct setting *url, struct error *error);
void roster_release(struct roster *roster);

bool handler_takes_entity(const struct handler *handler, struct slice entity);
/* The handler's own settings come first, then the entity's, then the pipeline's. */
struct retry_policy roster_retry_policy(const struct roster *roster, const struct handler *handler,
                                        struct slice entity);

/* The most events in one request, or 0 if handlers take them singly. */
static inline size_t roster_batch(const struct roster *roster)
{
    return roster->handlers[0].webhook.batch;
}
