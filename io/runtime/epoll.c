/* The reactor on epoll, for where io_uring is forbidden. A socket operation is tried at once, and
 * again when epoll reports the socket. Files, which epoll cannot watch, go to the blocking pool. */
#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/units.h"
#include "io/runtime/backend.h"
#include "io/runtime/job.h"

enum {
    EVENTS_PER_WAIT = 64,
};

struct waiters {
    struct io *reader;
    struct io *writer;
};

struct epoll {
    struct backend backend;
    int fd;
    struct waiters *waiters; /* by descriptor */
    size_t waiter_count;
};

/* It has its own descriptor and data, so that a cancelled write to a stuck pipe can be left behind.
 */
struct file_job {
    struct job job;
    struct backend *backend;
    struct io *io;
    enum io_kind kind;
    int fd;
    int result;
    size_t size;
    char data[];
};

static void run_file_job(struct job *job)
{
    struct file_job *file = container_of(job, struct file_job, job);
    ssize_t result =
        file->kind == IO_SYNC ? fdatasync(file->fd) : write(file->fd, file->data, file->size);
    file->result = result < 0 ? -errno : (int)result;
}

static void free_file_job(struct job *job)
{
    struct file_job *file = container_of(job, struct file_job, job);
    close(file->fd);
    free(file);
}

static void finish_file_job(struct job *job)
{
    struct file_job *file = container_of(job, struct file_job, job);
    backend_finish(file->backend, file->io, file->result);
    free_file_job(job);
}

static void start_file_job(struct backend *backend, struct io *io)
{
    struct file_job *file = reallocate(NULL, sizeof *file + io->size);
    *file = (struct file_job){
        .job = {.run = run_file_job, .done = finish_file_job, .discard = free_file_job},
        .backend = backend,
        .io = io,
        .kind = io->kind,
        .fd = fcntl(io->fd, F_DUPFD_CLOEXEC, 0),
        .size = io->size,
    };
    slice_put(file->data, (struct slice){io->data, io->size});
    io->private = &file->job;
    job_start(backend->core, &file->job);
}

static struct io **waiter_of(struct epoll *epoll, const struct io *io)
{
    size_t needed = io->fd + 1;
    if (needed > epoll->waiter_count) {
        epoll->waiters = reallocate(epoll->waiters, needed * sizeof *epoll->waiters);
        while (epoll->waiter_count < needed)
            epoll->waiters[epoll->waiter_count++] = (struct waiters){0};
    }
    struct waiters *waiters = &epoll->waiters[io->fd];
    return io->kind == IO_RECEIVE || io->kind == IO_READABLE ? &waiters->reader : &waiters->writer;
}

static void settle(struct epoll *epoll, struct io **waiter, int result)
{
    if (*waiter)
        backend_finish(&epoll->backend, *waiter, result);
    *waiter = NULL;
}

/* One-shot, so that a descriptor nobody waits for needs no removal before it is closed. */
static void watch(struct epoll *epoll, int fd)
{
    struct waiters *waiters = &epoll->waiters[fd];
    uint32_t wanted = (waiters->reader ? EPOLLIN : 0) | (waiters->writer ? EPOLLOUT : 0);
    struct epoll_event event = {.events = wanted | EPOLLONESHOT, .data.fd = fd};
    if (!wanted || epoll_ctl(epoll->fd, EPOLL_CTL_MOD, fd, &event) == 0 ||
        epoll_ctl(epoll->fd, EPOLL_CTL_ADD, fd, &event) == 0)
        return;
    int failure = -errno;
    settle(epoll, &waiters->reader, failure);
    settle(epoll, &waiters->writer, failure);
}

static void attempt(struct epoll *epoll, struct io **waiter)
{
    const struct io *io = *waiter;
    ssize_t result = 0;
    if (io && io->kind == IO_RECEIVE)
        result = recv(io->fd, io->data, io->size, MSG_DONTWAIT);
    else if (io && io->kind == IO_SEND)
        result = send(io->fd, io->data, io->size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (result >= 0 || (errno != EAGAIN && errno != EINTR))
        settle(epoll, waiter, result < 0 ? -errno : (int)result);
}

static void start(struct backend *backend, struct io *io)
{
    if (io->kind == IO_WRITE || io->kind == IO_SYNC) {
        start_file_job(backend, io);
        return;
    }
    struct epoll *epoll = container_of(backend, struct epoll, backend);
    struct io **waiter = waiter_of(epoll, io);
    *waiter = io;
    if (io->kind == IO_RECEIVE || io->kind == IO_SEND)
        attempt(epoll, waiter);
    if (*waiter)
        watch(epoll, io->fd);
}

static void cancel(struct backend *backend, struct io *io)
{
    if (io->private)
        job_abandon(io->private);
    else
        *waiter_of(container_of(backend, struct epoll, backend), io) = NULL;
}

static void wait_for_io(struct reactor *reactor, int64_t timeout_us)
{
    struct epoll *epoll = container_of(reactor, struct epoll, backend.reactor);
    struct epoll_event events[EVENTS_PER_WAIT];
    int timeout_ms = (int)((timeout_us + MILLISECOND - 1) / MILLISECOND);
    int count = epoll_wait(epoll->fd, events, EVENTS_PER_WAIT,
                           epoll->backend.first_finished ? 0 : timeout_ms);
    for (int i = 0; i < count; i++) {
        int fd = events[i].data.fd;
        if (fd == epoll->backend.wake_fd) {
            eventfd_read(fd, &(eventfd_t){0});
            continue;
        }
        if (events[i].events & ~EPOLLOUT)
            attempt(epoll, &epoll->waiters[fd].reader);
        if (events[i].events & ~EPOLLIN)
            attempt(epoll, &epoll->waiters[fd].writer);
        watch(epoll, fd);
    }
}

static void destroy(struct backend *backend)
{
    struct epoll *epoll = container_of(backend, struct epoll, backend);
    close(epoll->fd);
    free(epoll->waiters);
    free(epoll);
}

struct backend *epoll_open(void)
{
    struct epoll *epoll = allocate(sizeof *epoll);
    struct backend *backend = &epoll->backend;
    bool ok = backend_init(backend);
    backend->reactor.wait = wait_for_io;
    backend->start = start;
    backend->cancel = cancel;
    backend->destroy = destroy;
    epoll->fd = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event wake = {.events = EPOLLIN, .data.fd = backend->wake_fd};
    if (ok && epoll->fd >= 0 && epoll_ctl(epoll->fd, EPOLL_CTL_ADD, backend->wake_fd, &wake) == 0)
        return backend;
    int failure = errno;
    backend_close(backend);
    errno = failure;
    return NULL;
}
