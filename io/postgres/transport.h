/* The two ways for a link to move bytes, and what they report to it. */
#pragma once

#include "io/postgres/link.h"

struct transport {
    /* Takes over a copy of the socket. libpq closes its own on any failure, even during a wait. */
    void (*open)(struct link *link, int fd);
    void (*send)(struct link *link, const char *sql);
    void (*send_data)(struct link *link, struct slice message);
    /* Reports what has arrived, until the link pauses, and otherwise waits for more. */
    void (*pump)(struct link *link);
    void (*close)(struct link *link);
};

/* Speaks the protocol on libpq's socket, so that the reactor receives rows in bulk. */
extern const struct transport direct_transport;
/* Leaves the bytes to libpq, which alone can decrypt them. */
extern const struct transport libpq_transport;

/* Something arrived, so the server is alive. */
void link_heard(struct link *link);
/* Returns false, and pauses the link, if the message must be given again later. */
bool link_copy_data(struct link *link, struct slice data);
/* The server reported link->error, with this code. */
void link_query_failed(struct link *link, const char *sqlstate);
/* These two may close the transport. */
void link_query_ended(struct link *link);
void link_broke(struct link *link, const char *reason);
