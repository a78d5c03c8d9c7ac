#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "base/units.h"
#include "io/runtime/backend.h"

/* Results are ints. */
#define TRANSFER_BYTES_MAX ((size_t)GIB)

void io_start(struct core *core, struct io *io, enum io_kind kind, int fd, void *data, size_t size)
{
    invariant(!io->pending && fd >= 0);
    *io = (struct io){
        .done = io->done,
        .kind = kind,
        .fd = fd,
        .data = data,
        .size = MIN(size, TRANSFER_BYTES_MAX),
        .pending = true,
    };
    struct backend *backend = backend_of(core);
    backend->start(backend, io);
}

static void unqueue(struct backend *backend, const struct io *io)
{
    struct io *previous = NULL;
    for (struct io *other = backend->first_finished; other != io; other = other->next)
        previous = other;
    *(previous ? &previous->next : &backend->first_finished) = io->next;
    if (backend->last_finished == io)
        backend->last_finished = previous;
}

void io_cancel(struct core *core, struct io *io)
{
    if (!io->pending)
        return;
    struct backend *backend = backend_of(core);
    if (!io->finished)
        backend->cancel(backend, io);
    if (io->finished)
        unqueue(backend, io);
    io->pending = false;
}

void backend_finish(struct backend *backend, struct io *io, int result)
{
    io->finished = true;
    io->result = result;
    *(backend->last_finished ? &backend->last_finished->next : &backend->first_finished) = io;
    backend->last_finished = io;
}

static void dispatch(struct reactor *reactor)
{
    struct backend *backend = container_of(reactor, struct backend, reactor);
    /* Only as many as have finished by now, so that one busy socket cannot hold the turn. */
    size_t count = 0;
    for (const struct io *io = backend->first_finished; io; io = io->next)
        count++;
    for (struct io *io; count-- && (io = backend->first_finished);) {
        unqueue(backend, io);
        io->pending = false;
        io->done(io, io->result);
    }
}

static void wake(struct reactor *reactor)
{
    invariant(eventfd_write(container_of(reactor, struct backend, reactor)->wake_fd, 1) == 0);
}

static int64_t now_us(struct reactor *reactor)
{
    (void)reactor;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

bool backend_init(struct backend *backend)
{
    backend->reactor = (struct reactor){.dispatch = dispatch, .wake = wake, .now_us = now_us};
    backend->wake_fd = eventfd(0, EFD_CLOEXEC);
    return backend->wake_fd >= 0;
}

void backend_close(struct backend *backend)
{
    int wake_fd = backend->wake_fd;
    backend->destroy(backend);
    close(wake_fd);
}
