/* What io_uring and epoll each provide, and the part that they share. Private to the runtime. */
#pragma once

#include "io/runtime/io.h"

struct backend {
    struct reactor reactor;
    void (*start)(struct backend *backend, struct io *io);
    /* Returns once the kernel is done with the operation, which may then be queued as finished. */
    void (*cancel)(struct backend *backend, struct io *io);
    void (*destroy)(struct backend *backend);

    struct runtime *runtime;
    struct core *core;
    int wake_fd;
    struct io *first_finished;
    struct io *last_finished;
};

/* These return null, with errno set, on failure. */
struct backend *uring_open(void);
struct backend *epoll_open(void);

/* Fills in all but wait, start, cancel and destroy. Returns false, with errno set, on failure. */
bool backend_init(struct backend *backend);
void backend_finish(struct backend *backend, struct io *io, int result);
void backend_close(struct backend *backend);

static inline struct backend *backend_of(const struct core *core)
{
    return container_of(core->reactor, struct backend, reactor);
}
