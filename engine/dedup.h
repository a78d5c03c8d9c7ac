/* What the engine needs from a store of the message ids that a subscriber has handled. Events
 * without an id never reach it. Every call in either direction is made on the reader's core. */
#pragma once

#include "engine/source.h"

struct dedup_config;

struct dedup_type {
    const char *url_form; /* for messages and --help */
    bool (*accepts)(const char *url);
    const struct option_spec *options; /* given in the map `dedup` */
    size_t options_size;
    /* Optional. Checks the URL and the options without any I/O. */
    bool (*configure)(struct dedup_config *config, struct error *error);
    /* Optional. Frees what configure has added to the options, even if it failed. */
    void (*unconfigure)(struct dedup_config *config);

    void *(*open)(struct reader *reader);
    /* Asks whether the event's id has been handled. Each question gets one dedup_answer, in order,
     * from within the call or however much later. It must count all that was remembered before it.
     * The event lasts until then, or until a rewind. */
    void (*check)(void *dedup, const struct event *event);
    /* The event has been handled. It lasts for the call. */
    void (*remember)(void *dedup, const struct event *event);
    /* Optional. It has yet to store some of those, and will call reader_proceed. */
    bool (*is_busy)(void *dedup);
    /* Optional. The open questions must get no answer. */
    void (*rewind)(void *dedup);
    void (*close)(void *dedup);
};

struct dedup_config {
    const struct dedup_type *type; /* null for none */
    const struct setting *url;
    void *options;
};

/* What a store keeps of an event. */
static inline struct slice dedup_identity(const struct event *event)
{
    return event->origin && event->origin->identity.data ? event->origin->identity
                                                         : event->message_id;
}

void dedup_answer(struct reader *reader, bool seen);
