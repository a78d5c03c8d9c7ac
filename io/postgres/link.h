/* A connection that a core can query without blocking, and that comes back by itself.
 *
 * Results arrive as the rows of a binary COPY, the cheapest form for the server to send. Queries
 * may be sent ahead, and are answered in order. Any error ends the connection, except the loss of a
 * claim, which rewinds the reader. */
#pragma once

#include "io/postgres/shape.h"
#include "io/runtime/reconnect.h"
#include "io/runtime/stream.h"

struct link;

enum link_purpose {
    LINK_STORES, /* the first of a pipeline's links, which proves the settings */
    LINK_READS,
    LINK_LISTENS, /* by the direct URL */
    LINK_STREAMS, /* the same, as a replication connection */
};

struct link_owner {
    enum link_purpose purpose;
    /* A page keeps its snapshot open on the server. One that waits long for room, because its
     * events are far larger than the ones before, is cut short: the owner hears of a disconnection.
     */
    bool holds_snapshots;
    /* The link is idle, having connected or come to the end of discarded queries. */
    void (*ready)(struct link *link);
    /* Returns false to leave the row, and all after it, until link_resume. */
    bool (*row)(struct link *link, struct slice row);
    /* The oldest query has committed. */
    void (*finished)(struct link *link);
    /* The connection is lost, along with all queries. */
    void (*disconnected)(struct link *link);
    /* Only if it listens. */
    void (*notified)(struct link *link);
};

struct link {
    const struct link_owner *owner;
    struct reader *reader;
    struct core *core;
    const struct postgres_options *options;
    struct reconnect reconnect;
    PGconn *connection; /* null while there is none */
    const struct transport *transport;
    struct shape *shape; /* from the last login; null for windows, and without a table */
    bool pooled;
    bool streaming;
    bool hopeless; /* it has failed the reader, and does not come back */

    size_t queries; /* unanswered */
    /* libpq cannot send ahead of a COPY, and a pooler gives the server to another client at the
     * first answer. There queries wait their turn here, each with its terminator. */
    bool sends_ahead;
    struct buffer unsent;
    bool discarding;
    bool paused;
    bool awaiting_header;
    bool failed; /* the query has, with `error` */
    bool claim_lost;
    struct error error;
    bool has_answered;
    int64_t patience_us;
    int64_t patient_until_us;
    struct timer silence;
    struct timer stall;
    struct task resume_task;

    /* The direct transport's. */
    struct stream stream;
    /* The libpq transport's. */
    int fd;
    struct io readable;
    struct io writable;
    bool copying;
    char *held_row;
    int held_size;
};

void link_open(struct link *link, const struct link_owner *owner, struct reader *reader);
/* Takes SQL as for sql_append. Only when link_is_idle, or behind the owner's other queries. */
void link_query(struct link *link, const char *sql, const char *const *values);
/* Starts a stream of messages, each of which arrives as a row. Only when link_is_idle. */
void link_stream(struct link *link, const char *sql, const char *const *values);
/* Sends a message on the stream. One that comes too early may be dropped. */
void link_send(struct link *link, struct slice message);
/* Offers a row that was left again, in a later step of the core. */
void link_resume(struct link *link);
/* The owner hears no more of the queries that it has sent. */
void link_discard(struct link *link);
/* Ends them by connecting afresh, which is quicker if much is left to read. */
void link_abort(struct link *link);
/* Harmless on a zeroed link. */
void link_close(struct link *link);

static inline bool link_is_idle(const struct link *link)
{
    return link->connection && link->queries == 0;
}

#define LINK_COPY(select) "COPY (" select ") TO STDOUT (FORMAT binary)"

enum {
    /* Nothing is known about the size of events at first, so pages start small and grow. */
    PAGE_ROWS_FIRST = 64,
};
