/* Asynchronous I/O on a core, the same over io_uring and epoll.
 *
 * An operation belongs to its core from io_start until its callback runs or io_cancel returns, and
 * so does the memory that it points to. The callback never runs from within io_start. A descriptor
 * may have one operation that waits to read and one that waits to write. */
#pragma once

#include "engine/core.h"

enum io_kind {
    IO_RECEIVE,  /* from a socket */
    IO_SEND,     /* to a socket */
    IO_READABLE, /* only waits */
    IO_WRITABLE,
    IO_WRITE, /* to a file, pipe or terminal */
    IO_SYNC,  /* a file's data to disk */
};

struct io {
    /* The result is a count of bytes, or a negated errno. */
    void (*done)(struct io *io, int result);
    enum io_kind kind;
    int fd;
    void *data;
    size_t size;

    bool pending;
    bool finished; /* and queued for its callback */
    int result;
    struct io *next;
    void *private;
};

void io_start(struct core *core, struct io *io, enum io_kind kind, int fd, void *data, size_t size);
/* Afterwards the callback will not run. What the operation did is lost. It need not be pending. */
void io_cancel(struct core *core, struct io *io);
