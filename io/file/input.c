#include "io/file/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/units.h"
#include "io/runtime/io.h"
#include "io/runtime/job.h"

#define PIECE_BYTES (256 * KIB)

struct input {
    struct core *core;
    const char *path;
    input_callback *callback;
    void *owner;
    struct io readable;
    bool working;

    /* The job's, while it is working. */
    struct job job;
    int fd;
    ssize_t result; /* a count of bytes, or a negated errno */
    char piece[PIECE_BYTES];
};

static void read_piece(struct job *job)
{
    struct input *input = container_of(job, struct input, job);
    /* O_NONBLOCK keeps a named pipe from waiting for its writer. Stdin's flags are shared with
     * other processes, and must stay as they are. */
    if (input->fd < 0)
        input->fd = input->path ? open(input->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                                : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (input->fd >= 0 && poll(&(struct pollfd){.fd = input->fd, .events = POLLIN}, 1, 0) <= 0)
        input->result = -EAGAIN;
    else if (input->fd < 0 || (input->result = read(input->fd, input->piece, PIECE_BYTES)) < 0)
        input->result = -errno;
}

static void discard(struct job *job)
{
    struct input *input = container_of(job, struct input, job);
    if (input->fd >= 0)
        close(input->fd);
    free(input);
}

static void fail_input(struct input *input, int failure)
{
    struct error error;
    error_set(&error, true, "cannot read it: %s; check the path and its permissions",
              strerror(failure));
    input->callback(input->owner, (struct slice){0}, &error);
}

static void hand_over(struct job *job)
{
    struct input *input = container_of(job, struct input, job);
    input->working = false;
    if (input->result == -EAGAIN || input->result == -EINTR)
        io_start(input->core, &input->readable, IO_READABLE, input->fd, NULL, 0);
    else if (input->result < 0)
        fail_input(input, (int)-input->result);
    else
        input->callback(input->owner, (struct slice){input->piece, input->result}, NULL);
}

void input_read(struct input *input)
{
    if (input->working || input->readable.pending)
        return;
    input->working = true;
    input->job = (struct job){.run = read_piece, .done = hand_over, .discard = discard};
    job_start(input->core, &input->job);
}

static void on_readable(struct io *io, int result)
{
    struct input *input = container_of(io, struct input, readable);
    if (result < 0)
        fail_input(input, -result);
    else
        input_read(input);
}

struct input *input_open(struct core *core, const char *path, input_callback *callback, void *owner)
{
    struct input *input = allocate(sizeof *input);
    input->core = core;
    input->path = path;
    input->callback = callback;
    input->owner = owner;
    input->readable.done = on_readable;
    input->fd = -1;
    return input;
}

void input_close(struct input *input)
{
    io_cancel(input->core, &input->readable);
    if (input->working)
        job_abandon(&input->job);
    else
        discard(&input->job);
}
