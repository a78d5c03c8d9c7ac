/* The reactor on io_uring. Operations gather during a turn, and one system call submits them. */
#include <errno.h>
#include <liburing.h>
#include <poll.h>

#include "base/units.h"
#include "io/runtime/backend.h"

enum {
    QUEUE_ENTRIES = 256,
};

/* Missing from the headers of older systems, whose kernels may still have it. */
#ifndef IORING_SETUP_COOP_TASKRUN
#define IORING_SETUP_COOP_TASKRUN (1U << 8)
#endif

struct uring {
    struct backend backend;
    struct io_uring ring;
    struct io wake_read;
    uint64_t wake_count;
};

static void reap(struct uring *uring)
{
    for (struct io_uring_cqe *cqe; io_uring_peek_cqe(&uring->ring, &cqe) == 0;) {
        struct io *io = io_uring_cqe_get_data(cqe);
        if (io == &uring->wake_read)
            io->pending = false;
        else if (io)
            backend_finish(&uring->backend, io, cqe->res);
        io_uring_cqe_seen(&uring->ring, cqe);
    }
}

static void check_entered(int result)
{
    invariant(result >= 0 || result == -ETIME || result == -EINTR || result == -EBUSY ||
              result == -EAGAIN);
}

static struct io_uring_sqe *next_entry(struct uring *uring)
{
    struct io_uring_sqe *sqe;
    while (!(sqe = io_uring_get_sqe(&uring->ring))) {
        check_entered(io_uring_submit(&uring->ring));
        reap(uring);
    }
    return sqe;
}

static void start(struct backend *backend, struct io *io)
{
    struct io_uring_sqe *sqe = next_entry(container_of(backend, struct uring, backend));
    switch (io->kind) {
    case IO_RECEIVE:
        io_uring_prep_recv(sqe, io->fd, io->data, io->size, 0);
        break;
    case IO_SEND:
        io_uring_prep_send(sqe, io->fd, io->data, io->size, MSG_NOSIGNAL);
        break;
    case IO_READABLE:
    case IO_WRITABLE:
        io_uring_prep_poll_add(sqe, io->fd, io->kind == IO_READABLE ? POLLIN : POLLOUT);
        break;
    case IO_WRITE:
        io_uring_prep_write(sqe, io->fd, io->data, io->size, -1); /* at the current offset */
        break;
    case IO_SYNC:
        io_uring_prep_fsync(sqe, io->fd, IORING_FSYNC_DATASYNC);
        break;
    }
    io_uring_sqe_set_data(sqe, io);
}

/* A cancelled operation keeps its buffer until it completes, so this waits for that. */
static void cancel(struct backend *backend, struct io *io)
{
    struct uring *uring = container_of(backend, struct uring, backend);
    struct io_uring_sqe *sqe = next_entry(uring);
    io_uring_prep_cancel(sqe, io, 0);
    io_uring_sqe_set_data(sqe, NULL);
    do {
        check_entered(io_uring_submit_and_wait(&uring->ring, 1));
        reap(uring);
    } while (io->pending && !io->finished);
}

static void wait_for_io(struct reactor *reactor, int64_t timeout_us)
{
    struct uring *uring = container_of(reactor, struct uring, backend.reactor);
    if (!uring->wake_read.pending) {
        struct io_uring_sqe *sqe = next_entry(uring);
        io_uring_prep_read(sqe, uring->backend.wake_fd, &uring->wake_count, sizeof(uint64_t), 0);
        io_uring_sqe_set_data(sqe, &uring->wake_read);
        uring->wake_read.pending = true;
    }
    check_entered(io_uring_submit(&uring->ring));
    if (timeout_us && !uring->backend.first_finished) {
        struct __kernel_timespec timeout = {timeout_us / SECOND, timeout_us % SECOND * 1000};
        struct io_uring_cqe *cqe;
        check_entered(io_uring_wait_cqe_timeout(&uring->ring, &cqe, &timeout));
    }
    reap(uring);
}

static void destroy(struct backend *backend)
{
    struct uring *uring = container_of(backend, struct uring, backend);
    if (uring->wake_read.pending)
        cancel(backend, &uring->wake_read);
    io_uring_queue_exit(&uring->ring);
    free(uring);
}

static int set_up(struct io_uring *ring)
{
    /* The flag spares a busy core an interrupt for each completion. Linux 5.19 added it. */
    int result = io_uring_queue_init(QUEUE_ENTRIES, ring, IORING_SETUP_COOP_TASKRUN);
    if (result == -EINVAL)
        result = io_uring_queue_init(QUEUE_ENTRIES, ring, 0);
    /* Linux 5.12 has this feature, and with it all else that is used here. */
    if (result == 0 && !(ring->features & IORING_FEAT_NATIVE_WORKERS)) {
        io_uring_queue_exit(ring);
        return -ENOSYS;
    }
    return result;
}

struct backend *uring_open(void)
{
    struct uring *uring = allocate(sizeof *uring);
    int result = set_up(&uring->ring);
    if (result == 0 && !backend_init(&uring->backend)) {
        result = -errno;
        io_uring_queue_exit(&uring->ring);
    }
    if (result != 0) {
        free(uring);
        errno = -result;
        return NULL;
    }
    uring->backend.reactor.wait = wait_for_io;
    uring->backend.start = start;
    uring->backend.cancel = cancel;
    uring->backend.destroy = destroy;
    return &uring->backend;
}
