/* What the engine needs from a source of events, and what it offers one.
 * Every call in either direction is made on the reader's core. */
#pragma once

#include "base/log.h"
#include "base/option.h"
#include "engine/batch.h"
#include "engine/core.h"

struct reader;
struct pipeline_config;
struct source_config;

/* What a store grants with a pipeline's lease. The texts last only for the call. */
struct claim {
    const char *position; /* as saved, and opaque to the engine */
    const char *token;    /* lets a source prove with each read that the claim stands; or null */
    int64_t first_id;     /* for a source that numbers its events: above any that was parked */
    int64_t parked;       /* how many events the store holds for the pipeline */
};

struct source_type {
    const char *url_form; /* for messages and --help */
    bool subscribes;      /* to messages, which are decoded, deduplicated and never parked */
    bool (*accepts)(const char *url);
    const struct option_spec *options;
    size_t options_size;
    /* Checks the URL and the options without any I/O, and sets the config's label, mode and store.
     */
    bool (*configure)(struct source_config *config, struct error *error);
    /* Optional. Frees what configure has added to the options, even if it failed. */
    void (*unconfigure)(struct source_config *config);
};

/* One way of reading a source. */
struct source_mode {
    void *(*open)(struct reader *reader);
    /* Begins to read, from the claim's position. */
    void (*start)(void *source, const struct claim *claim);
    /* The reader may have room again. */
    void (*resume)(void *source);
    /* Adds no more events until the next start. */
    void (*halt)(void *source);
    /* Optional. The position after the event submitted last, for the caller to free; or null. */
    char *(*position)(void *source);
    void (*close)(void *source);

    /* The rest are optional. */

    /* For sources that mark or acknowledge each event. The event lasts for the call. */
    void (*settled)(void *source, struct event *event);
    /* The store has made this position durable. */
    void (*saved)(void *source, const char *position);
    /* After a halt: it has yet to pass on what has settled, and will call reader_proceed. */
    bool (*is_busy)(void *source);
    /* After a halt: the claim is lost, and no event in flight will be reported as settled. */
    void (*rewind)(void *source);
};

struct source_config {
    const struct source_type *type;
    const struct setting *url;
    void *options;
    const struct source_mode *mode;
    const struct store_type *store; /* keeps its positions */
    char *label;                    /* names the source without any secret */
    const char *first_position;     /* for the bare store; may be null */

    /* Only for a source that subscribes. The first two are set before configure. */
    const char *isolation; /* a handler's name, which gets a group or queue of its own; or null */
    const struct inbound_settings *decoding;
    const char *subscriber; /* the group or queue, which scopes deduplication; the source owns it */
    /* The settings of the sink for dead letters unless the user names one, or null. The source owns
     * them. */
    const struct setting *dead_letters;
};

struct core *reader_core(const struct reader *reader);
const struct log *reader_log(const struct reader *reader);
const struct pipeline_config *reader_config(const struct reader *reader);

/* How many of `wanted` events of about this size to fetch now, beyond those that are `coming`
 * already. Zero means wait for resume. */
size_t reader_room(struct reader *reader, size_t wanted, size_t coming, size_t event_size);
/* A blank event followed by `size` bytes to fill, or null: then wait for resume. */
struct event *reader_add(struct reader *reader, size_t size);
/* Sends on the event that was just added. It may settle within the call. */
void reader_submit(struct reader *reader, struct event *event);
/* Notes the source's position, which becomes safe once all events before it have settled. */
void reader_mark(struct reader *reader);
/* About this many more events are coming. Only progress reports use it. */
void reader_expect(struct reader *reader, int64_t count);
/* A draining source has submitted all that it must. */
void reader_end(struct reader *reader);

/* The source is no longer busy. */
void reader_proceed(struct reader *reader);

/* The position in memory can no longer be trusted: drop it, and start again from the saved one. */
void reader_rewind(struct reader *reader);
/* Stops the pipeline for good. */
void reader_fail(struct reader *reader, const struct error *error);
