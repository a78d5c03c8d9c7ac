/* An event on its way from a source to a sink, and chains of them.
 *
 * An event and the bytes that it points to live in its batch. One stage owns it at a time, and
 * hands it on by moving it to another chain, so moving events never allocates or copies. */
#pragma once

#include <stdint.h>

#include "base/slice.h"

enum header_type {
    HEADER_TEXT,
    HEADER_JSON, /* the JSON text of a value that is not a string */
};

/* Headers keep their order, and a name may repeat. */
struct header {
    struct slice name;
    struct slice value;
    enum header_type type;
};

enum outcome {
    OUTCOME_PENDING,
    OUTCOME_STORED,   /* the broker acknowledged it */
    OUTCOME_DROPPED,  /* the user has asked that such events be given up */
    OUTCOME_REJECTED, /* it cannot be sent as it is; see its reason */
    OUTCOME_HELD,     /* not sent, because an earlier event of its key was rejected */
    OUTCOME_UNSENT,   /* its source has rewound or its pipeline is ending; it will be read again */
    OUTCOME_PARKED,   /* not for sending: it stands for a parked event, whose key must be held */
};

/* What it takes to park an event that the store cannot copy from its source. */
struct origin {
    struct slice name;             /* tells it from the source's other events, such as a row's id */
    bool binary;                   /* the payload is no text */
    const struct message *message; /* as a subscriber received it, for a dead letter; or null */
    struct slice identity; /* for deduplication, where the message id is not unique by itself */
    const char *fault;     /* why the source could not make sense of it, or null */
};

struct chain {
    struct event *first;
    struct event *last;
};

struct event {
    /* First, in one cache line, all that is needed on the way back. */
    struct event *next;
    struct batch *batch;
    uint8_t outcome;
    bool swollen; /* its encoded copy counts against its worker's limit */
    /* The sink's. A suspect was in a group that the broker rejected, and must be sent alone. */
    bool suspect;
    bool returned;
    bool dead;   /* it has failed, and is on its way to the dead-letter sink */
    bool unique; /* its source vouches that it is no duplicate, whatever its id */
    uint32_t size;
    void *place;
    struct chain followers; /* the key gate's, and before that the screen's */

    /* From routing. */
    uint64_t key_hash;
    uint64_t id_hash; /* the screen's */
    struct slice routed_key;
    struct slice destination;
    struct slice routing_key;
    uint32_t writer; /* the index of the writer for its sink and shard */

    /* From the source. */
    uint32_t header_count;
    struct header *headers;
    struct slice payload;
    struct slice message_id;
    struct slice type;
    struct slice topic;
    struct slice key;
    int64_t id;      /* rises in the order that the source reads a key's events */
    int64_t time_us; /* when it was written, since 1970 */

    /* From the codec worker. What came from the source stays as it was, in case it is parked. */
    const struct message *message; /* null if the pipeline has no codec */
    struct slice encoded;          /* if the sink has an encoder */

    struct event *copies; /* later ones with its message id, which wait in the reader */
    uint64_t sequence;    /* the key gate's */
    /* The writer's, between attempts. */
    int64_t due_us;
    uint32_t rejections;
    uint32_t deferrals;
    const char *reason;          /* for a rejection; it lives in the batch */
    const struct origin *origin; /* null for an event of baton's own outbox, read by windows */
};

/* The first of this name, or null. */
static inline struct header *header_find(struct header *headers, size_t count, struct slice name)
{
    for (size_t i = 0; i < count; i++)
        if (slice_equal(headers[i].name, name))
            return &headers[i];
    return NULL;
}

static inline struct slice event_header(const struct event *event, struct slice name)
{
    const struct header *header = header_find(event->headers, event->header_count, name);
    return header ? header->value : (struct slice){0};
}

/* For an event that has waited long enough to leave the cache. It may be null. */
static inline void event_prefetch(const struct event *event)
{
    /* Its first bytes, such as headers, message id and key, lie right behind it. */
    for (size_t offset = 0; event && offset < sizeof *event + 2 * CACHE_LINE_BYTES;
         offset += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)event + offset);
}

static inline void chain_push(struct chain *chain, struct event *event)
{
    event->next = NULL;
    *(chain->first ? &chain->last->next : &chain->first) = event;
    chain->last = event;
}

static inline void chain_push_front(struct chain *chain, struct event *event)
{
    if (!chain->first)
        chain->last = event;
    event->next = chain->first;
    chain->first = event;
}

static inline struct event *chain_pop(struct chain *chain)
{
    struct event *event = chain->first;
    if (event)
        chain->first = event->next;
    return event;
}

static inline struct chain chain_take(struct chain *chain)
{
    struct chain taken = *chain;
    *chain = (struct chain){0};
    return taken;
}

static inline void chain_append(struct chain *chain, struct chain tail)
{
    if (!tail.first)
        return;
    *(chain->first ? &chain->last->next : &chain->first) = tail.first;
    chain->last = tail.last;
}
