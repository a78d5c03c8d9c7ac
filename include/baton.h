/* libbaton: a transactional outbox, its relay and its subscribers, inside your program. */
#ifndef BATON_H
#define BATON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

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

#ifdef __cplusplus
}
#endif

#endif
