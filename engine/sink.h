/* What the engine needs from a destination of events, and what it offers one.
 *
 * A sink pulls events with writer_next, as many as it has room for, and reports on each exactly
 * once, unless it is closed first. There is one sink instance for each shard. Except for encode,
 * every call in either direction is made on the writer's core. */
#pragma once

#include "base/log.h"
#include "base/option.h"
#include "engine/core.h"
#include "engine/route.h"

struct writer;
struct sink_config;

/* What a sink's messages become, which decides where an envelope puts things. */
enum wire {
    WIRE_LINE, /* of text, for people and scripts */
    WIRE_KAFKA,
    WIRE_AMQP,
};

struct sink_type {
    const char *name;     /* in layouts */
    const char *url_form; /* for messages and --help */
    bool (*accepts)(const char *url);
    enum wire wire;
    const struct option_spec *options;
    size_t options_size;
    /* All shards share one instance, as they must for a file. */
    bool single_writer;
    /* Checks the URL and the options without any I/O. Sets the config's label, and its route's
     * destination and routing key. */
    bool (*configure)(struct sink_config *config, struct error *error);
    /* Optional. Undoes what configure has done, even if that failed or never ran. */
    void (*unconfigure)(struct sink_config *config);
    /* Optional. Sets event->encoded, on a codec worker. A failure rejects the event. */
    bool (*encode)(struct event *event, struct arena *arena, struct error *error);

    void *(*open)(struct writer *writer);
    /* There may be events to pull. */
    void (*send)(void *sink);
    void (*close)(void *sink);
};

struct sink_config {
    const struct sink_type *type;
    const struct setting *url;
    void *options;
    char *label; /* names the destination without any secret */
    char *host;  /* the first in the URL, where envelopes need it */
    struct route route;
    bool one_per_key; /* needs an exclusive key gate */

    /* At the start, a missing topic or exchange is waited for instead of being an error. */
    bool wait;
    int64_t wait_interval_us;
    int64_t wait_timeout_us; /* 0 for none */
};

/* For configure: parses the setting's value, or else the text from the URL, or else the default.
 * The URL wins over a layout's setting. Both the setting and the URL's text may be null. */
bool sink_parse_template(const struct sink_config *config, const struct setting *setting,
                         const char *from_url, const char *fallback, struct text_template **out,
                         struct error *error);

struct core *writer_core(const struct writer *writer);
const struct log *writer_log(const struct writer *writer);
const struct sink_config *writer_config(const struct writer *writer);
bool writer_is_first_shard(const struct writer *writer);

/* The sink can take events, and wants `send` called. Reading starts once every sink has said so. */
void writer_ready(struct writer *writer);
/* Stops the pipeline for good. */
void writer_fail(struct writer *writer, const struct error *error);

struct event *writer_next(struct writer *writer);
/* A hint that the event will be reported on soon. */
void writer_prefetch(const struct writer *writer, const struct event *event);
/* The broker acknowledged the event. */
void writer_stored(struct writer *writer, struct event *event);
/* It may or may not be stored. It comes from writer_next again, at once. */
void writer_unknown(struct writer *writer, struct event *event);
/* The broker has no room for it now. It comes again after a delay. */
void writer_deferred(struct writer *writer, struct event *event);
/* It comes again after this delay, however often, and is never parked for it. Only behind an
 * exclusive gate. */
void writer_postponed(struct writer *writer, struct event *event, int64_t delay_us);
/* The user has asked that such events be given up. The log names their kind. */
void writer_dropped(struct writer *writer, struct event *event, const char *kind);

enum blame {
    BLAME_EVENT,
    BLAME_DESTINATION, /* any event for its destination and routing key would fail alike */
    BLAME_KNOWN,       /* it was not even sent, and more attempts would be in vain */
};

/* It cannot be sent as it is. It may come again, by the retry policy. */
void writer_rejected(struct writer *writer, struct event *event, enum blame blame,
                     const char *reason);
/* If a suspect's destination has only just failed for good, the reason: then it need not be sent.
 * Ask only when nothing earlier of its key is unanswered, since events must be parked in order. */
const char *writer_known_rejection(const struct writer *writer, const struct event *event);
