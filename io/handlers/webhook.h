/* A handler behind HTTP, and the blocking client that posts to it. */
#pragma once

#include <stdatomic.h>

#include "base/setting.h"
#include "engine/event.h"
#include "include/baton.h"

struct webhook {
    const struct setting *url;
    int64_t timeout_us;
    int64_t batch;
    struct setting *headers;
    struct setting *ca_file;
    struct setting *cert_file;
    struct setting *key_file;
};

/* What a handler of either kind made of a call. */
struct answer {
    enum baton_verdict verdict;
    int64_t retry_after_us; /* 0 if it did not say */
    struct baton_error reason;
};

/* Checks the settings without any I/O. Returns a label for the caller to free, or null. */
char *webhook_configure(struct webhook *webhook, const struct setting *url, struct error *error);

/* Keeps its connection alive. One thread uses it at a time. A request under way ends
 * within about a second once `cancelled` is set. */
struct caller *caller_open(const struct webhook *webhook, const atomic_bool *cancelled);
void caller_close(struct caller *caller);

void caller_post(struct caller *caller, const struct baton_delivery *delivery,
                 struct answer *answer);
/* Adds to the next batch. A failure empties it. */
bool caller_add(struct caller *caller, const struct event *event, struct answer *answer);
/* An empty batch is handled without a request. */
void caller_post_batch(struct caller *caller, struct answer *answer);
