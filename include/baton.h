/* libbaton: a transactional outbox, its relay and its subscribers, inside your program. */
#ifndef BATON_H
#define BATON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Events */

/* Bytes that someone else owns, and that need not end in a NUL. Null data differs from empty. */
struct baton_bytes {
    const char *data;
    size_t size;
};

struct baton_header {
    struct baton_bytes name;
    struct baton_bytes value;
};

enum baton_change {
    BATON_INSERT = 1,
    BATON_UPDATE = 2,
    BATON_DELETE = 4,
};

struct baton_event {
    struct baton_bytes id;
    struct baton_bytes topic;
    struct baton_bytes key;
    struct baton_bytes type;
    struct baton_bytes payload;
    const struct baton_header *headers;
    size_t header_count;
    int64_t time_us; /* since 1970; 0 if it is not known */
};

/* A function that takes one returns false or null on failure, and describes the cause here. */
struct baton_error {
    char text[768];
};

/* Handlers */

struct baton_delivery {
    struct baton_event event;
    struct baton_bytes entity_type; /* the header of that name, or else the topic */
    struct baton_bytes entity_id;   /* the header of that name, or else the key */
    unsigned change;                /* a baton_change, or 0 for any other event */
    unsigned attempt;               /* from 1 */
};

enum baton_verdict {
    BATON_HANDLED,
    BATON_FAILED,      /* it is retried while it has attempts left, and then is a dead letter */
    BATON_REJECTED,    /* it is a dead letter at once */
    BATON_UNAVAILABLE, /* something else is down; it comes again, and no attempt is used up */
};

/* It runs on one of baton's handler threads, and may block. The delivery lasts for the call. */
typedef enum baton_verdict baton_handler(void *context, const struct baton_delivery *delivery,
                                         struct baton_error *reason);

/* In memory: an outbox, an inbox and a queue. What they hold ends with the process. Any thread may
 * call their functions. Free one only after every relay that uses it. */

struct baton_box_options {
    int64_t entry_limit;      /* at which compaction begins: 2048; -1 for no compaction */
    double fraction_kept;     /* of that limit, by compaction: 0.5 */
    int64_t time_to_live_us;  /* 5 minutes; in an outbox, from the dispatch */
    int64_t scan_interval_us; /* between looks for expired entries: 10 minutes */
    int64_t memory_cap;       /* in bytes: 256 MiB */
    int64_t wait_us;          /* for room under the cap, before adding fails: 30 s; -1 for ever */
    /* Optional. Takes the box's own messages instead of stderr. */
    void (*log)(void *context, const char *level, const char *message);
    void *log_context;
};

struct baton_box_status {
    size_t pending;
    size_t dispatched; /* and still kept */
    size_t bytes;      /* that count against the cap */
};

struct baton_box_options baton_box_defaults(void);

/* Null options mean the defaults. */
struct baton_outbox *baton_outbox_new(const struct baton_box_options *options,
                                      struct baton_error *error);
/* Copies all of the events or none. Each needs a topic; a missing id or time is filled in. */
bool baton_outbox_add(struct baton_outbox *outbox, const struct baton_event *events, size_t count,
                      struct baton_error *error);
/* Entries are sent unasked. This sends dispatched ones again, and returns how many of the ids are
 * now on their way. For each of the others it logs an error. */
size_t baton_outbox_dispatch(struct baton_outbox *outbox, const struct baton_bytes *ids,
                             size_t count);
struct baton_box_status baton_outbox_status(struct baton_outbox *outbox);
/* Stops keeping entries for a subscription that no relay uses any more. */
bool baton_outbox_unsubscribe(struct baton_outbox *outbox, const char *subscription,
                              struct baton_error *error);
void baton_outbox_free(struct baton_outbox *outbox);

/* The ids that each subscriber has handled. The limit and the cap apply to each subscriber. */
struct baton_inbox *baton_inbox_new(const struct baton_box_options *options,
                                    struct baton_error *error);
/* Returns false if the id was there already. */
bool baton_inbox_add(struct baton_inbox *inbox, const char *subscriber, struct baton_bytes id);
bool baton_inbox_contains(struct baton_inbox *inbox, const char *subscriber, struct baton_bytes id);
void baton_inbox_free(struct baton_inbox *inbox);

/* A sink for some pipelines and a source for others. With `broadcast`, each pipeline that reads it
 * gets every event. Of the options, only the cap and the wait apply. */
struct baton_queue *baton_queue_new(bool broadcast, const struct baton_box_options *options,
                                    struct baton_error *error);
bool baton_queue_add(struct baton_queue *queue, const struct baton_event *events, size_t count,
                     struct baton_error *error);
struct baton_box_status baton_queue_status(struct baton_queue *queue);
bool baton_queue_unsubscribe(struct baton_queue *queue, const char *subscription,
                             struct baton_error *error);
void baton_queue_free(struct baton_queue *queue);

/* Settings
 *
 * A builder holds what a configuration file would, and every setting of the manual goes by the same
 * name and takes the same text, ${NAME} included. Texts are copied. These functions cannot fail:
 * baton_start reports any mistake. One thread at a time may use a builder. */

struct baton_builder;
/* One map of the builder's. It lasts as long as that, unless baton_set replaces a list it is in. */
struct baton_settings;

struct baton_builder *baton_builder_new(void);
/* One that starts out with the settings of a YAML file. */
struct baton_builder *baton_builder_load(const char *path, struct baton_error *error);
/* Only for one that was never passed to baton_start. */
void baton_builder_free(struct baton_builder *builder);

/* These find their map, or else add it. An entity's settings override its pipeline's, and a
 * pipeline's override the defaults. */
struct baton_settings *baton_process(struct baton_builder *builder);
struct baton_settings *baton_defaults(struct baton_builder *builder);
struct baton_settings *baton_pipeline(struct baton_builder *builder, const char *name);
struct baton_settings *baton_entity(struct baton_settings *pipeline, const char *topic);
/* Any other, such as "to" or "dedup". A value that is set under that name becomes its "url". */
struct baton_settings *baton_section(struct baton_settings *settings, const char *name);

/* Replaces any earlier value. */
void baton_set(struct baton_settings *settings, const char *name, const char *value);
/* These add to a list, such as "topics" or "to". */
void baton_add(struct baton_settings *settings, const char *name, const char *value);
struct baton_settings *baton_add_section(struct baton_settings *settings, const char *name);

/* Adds a handler, and returns its settings, such as "name" and "retry_attempts". The entity is a
 * pattern, or null for all. The changes are a mask of baton_change, or 0 for any event. */
struct baton_settings *baton_handle(struct baton_settings *pipeline, const char *entity,
                                    unsigned changes, baton_handler *handler, void *context);

/* Plug-ins
 *
 * Each takes the place of a setting. What a context or a name points to must last until baton_free.
 * A plug-in that serves several pipelines or shards may be called by several threads at once. */

/* As "from"; as "dedup"; and as "from", "to" or "dead_letters". */
void baton_use_outbox(struct baton_settings *settings, struct baton_outbox *outbox);
void baton_use_inbox(struct baton_settings *settings, struct baton_inbox *inbox);
void baton_use_queue(struct baton_settings *settings, const char *name, struct baton_queue *queue);

#define BATON_ROOM_BYTES 1024

/* It must not block. The result is copied, and may point into the event or the room. A null result
 * means no key, and for any other setting rejects the event. */
typedef struct baton_bytes baton_selector(void *context, const struct baton_event *event,
                                          char room[BATON_ROOM_BYTES]);
/* In place of one of a sink's templates: "key", "routing_key", "topic" or "exchange". */
void baton_use_selector(struct baton_settings *sink, const char *name, baton_selector *select,
                        void *context);

struct baton_output;
/* Appends. It fails once the output is over its limit, and then so does the conversion. */
bool baton_write(struct baton_output *output, const void *data, size_t size);
/* It must not block. A failure rejects the event. */
typedef bool baton_converter(void *context, struct baton_bytes input, struct baton_output *output,
                             struct baton_error *error);

struct baton_coder {
    const char *name;        /* a serializer's content type, or a compressor's content encoding */
    baton_converter *encode; /* for what is sent */
    baton_converter *decode; /* in the section "decode", for messages that bear the name */
    void *context;
};

void baton_use_serializer(struct baton_settings *settings, struct baton_coder coder);
void baton_use_compressor(struct baton_settings *settings, struct baton_coder coder);

/* The functions of the next three may block. While they fail, baton logs why and tries again. */

struct baton_message {
    struct baton_event event; /* with the topic, key, headers and body that are to be sent */
    struct baton_bytes routing_key;
    enum baton_verdict verdict; /* BATON_UNAVAILABLE, until the publisher sets it */
};

struct baton_publisher {
    /* No two of the messages have the same key. BATON_HANDLED says that one is safely stored. */
    void (*publish)(void *context, struct baton_message *messages, size_t count,
                    struct baton_error *reason);
    void *context;
};

/* As "to", as "dead_letters", or as the "url" of a section. */
void baton_use_publisher(struct baton_settings *settings, const char *name,
                         struct baton_publisher publisher);

struct baton_source {
    /* Gives up to `*count` events, and sets that. Each needs an id and a topic, and must last until
     * the next call. They follow those of the last call; the first call begins with the oldest that
     * is not settled. */
    bool (*fetch)(void *context, struct baton_event *events, size_t *count,
                  struct baton_error *error);
    /* These are done with, and need never be fetched again. */
    bool (*settle)(void *context, const struct baton_bytes *ids, size_t count,
                   struct baton_error *error);
    void *context;
};

void baton_use_source(struct baton_settings *settings, struct baton_source source);

/* For deduplication. */
struct baton_store {
    /* Sets `seen` for each id that has been remembered for this subscriber. */
    bool (*check)(void *context, const char *subscriber, const struct baton_bytes *ids, bool *seen,
                  size_t count, struct baton_error *error);
    bool (*remember)(void *context, const char *subscriber, const struct baton_bytes *ids,
                     size_t count, struct baton_error *error);
    void *context;
};

void baton_use_store(struct baton_settings *settings, struct baton_store store);

/* Running
 *
 * baton works on threads of its own, which take no signals. Any thread may call these functions,
 * but a callback must not call baton_wait or baton_free. */

struct baton;

enum baton_mode {
    BATON_RUN,   /* until it is stopped */
    BATON_DRAIN, /* until all that was there at the start is delivered or parked */
};

/* In the order in which they can follow each other. The last three are ends. */
enum baton_state {
    BATON_STARTING, /* it waits for a server, a topic or its lease */
    BATON_RUNNING,
    BATON_DRAINED,
    BATON_STOPPED,
    BATON_BROKEN, /* by what waiting cannot mend, such as a refused login */
};

/* The counters are of events since the start. */
struct baton_status {
    enum baton_state state;
    int64_t delivered;
    int64_t expected; /* an estimate of what will have been delivered */
    int64_t parked;   /* at present */
    int64_t duplicates;
    int64_t dead_letters;
    int64_t skipped;
};

/* Checks the settings, and returns without waiting for any server. It takes over the builder, also
 * on failure. */
struct baton *baton_start(struct baton_builder *builder, enum baton_mode mode,
                          struct baton_error *error);

/* The outbox that the pipelines without "from" read, until baton_free; null if there are none. */
struct baton_outbox *baton_default_outbox(const struct baton *baton);

#define BATON_FOREVER (-1)

/* Waits until start-up is over, and returns whether it went well for every pipeline. */
bool baton_wait_ready(struct baton *baton, int timeout_ms, struct baton_error *error);
/* Waits until every pipeline has ended, and returns whether none is broken. */
bool baton_wait(struct baton *baton, int timeout_ms, struct baton_error *error);
/* For an event loop: it becomes readable once baton_wait would not wait. Do not read or close it.
 */
int baton_ended_fd(const struct baton *baton);

/* The sums over all pipelines. The state is the earliest of theirs until all have ended, and then
 * the latest. */
struct baton_status baton_get_status(struct baton *baton);

/* Cancels start-up, or else finishes what is in flight and saves the position. It does not wait. */
void baton_stop(struct baton *baton);
/* Stops, waits for that, and frees. Returns false if a blocking call is stuck even after the stop
 * timeout: then its thread is left behind, and what callbacks use must not be freed. */
bool baton_free(struct baton *baton);

/* Log and metrics */

/* The level is "info", "warning" or "error". Several threads may call it at once. */
typedef void baton_logger(void *context, const char *level, const char *line);
/* Takes the lines that would go to stderr. */
void baton_on_log(struct baton_builder *builder, baton_logger *logger, void *context);

typedef void baton_reporter(void *context, const char *pipeline, const struct baton_status *status);
/* It is called for each pipeline at this interval, and a last time once all have ended. */
void baton_on_metrics(struct baton_builder *builder, int interval_ms, baton_reporter *reporter,
                      void *context);

/* Writing to PostgreSQL
 *
 * These run on the caller's connection, and need no running baton. A batch is one statement, which
 * writes all or nothing. A null outbox means "baton.outbox". Texts are UTF-8. */

struct pg_conn; /* libpq's PGconn */

/* Inside a transaction, after it has locked the entities. An id must be a UUID, or null for a
 * random one. The time is the transaction's. Roll back after a failure. */
bool baton_emit(struct pg_conn *connection, const char *outbox, const struct baton_event *events,
                size_t count, struct baton_error *error);

/* All but the first may be null. */
struct baton_tracking {
    const char *entity_type;
    const char *topic; /* by default the entity type */
    const char *key;   /* by default "{entity_type}:{entity_id}" */
    const char *outbox;
    const char *table; /* for baton_save; by default the entity type */
};

struct baton_record {
    struct baton_bytes id;
    struct baton_bytes state; /* JSON: the new state, or for a delete the last */
};

/* Like baton_emit, for the events that the triggers of `baton track` would write. */
bool baton_track(struct pg_conn *connection, const struct baton_tracking *tracking,
                 enum baton_change change, const struct baton_record *entities, size_t count,
                 struct baton_error *error);

/* Writes a row and then tracks that change: both or neither, in the open transaction or else in one
 * of its own. The row is a JSON object of columns, with the primary key unless an insert generates
 * it. Unless `stored` is null, it gets the whole row as JSON, for the caller to free. */
bool baton_save(struct pg_conn *connection, const struct baton_tracking *tracking,
                enum baton_change change, const char *row, char **stored,
                struct baton_error *error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
