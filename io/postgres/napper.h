/* Makes a replication stream cheaper for the server while it works through a backlog.
 *
 * The server writes each message to its socket by itself. A reader that keeps up makes each write a
 * packet and a wake-up, which costs the server more than the decoding. A reader that naps saves the
 * wake-ups. On the same host it also keeps a small window, so that the writes pile up in the
 * server's socket instead, and leave in bulk. Owned by the link's core. */
#pragma once

#include "io/postgres/link.h"

struct napper {
    struct link *link;
    bool behind;  /* the transaction that is arriving is an old one */
    size_t bytes; /* in this turn of the core */
    bool local;
    int64_t napped_at_us;
    size_t gathered; /* since then */
    struct task turn_task;
    struct timer timer;
};

/* For each new stream. */
void napper_start(struct napper *napper, struct link *link);
/* Returns false if the message must wait. The link is resumed after the nap. */
bool napper_admits(struct napper *napper, size_t size);
/* Harmless on a zeroed napper. */
void napper_stop(struct napper *napper);
