#include "io/file/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "codecs/json_line.h"

/* A torn line was never acknowledged, so its event is coming again. Any other last line that lacks
 * its line feed is someone's data, and is kept. */
static bool mend_last_line(int fd, const char *path, size_t size)
{
    int reading = open(path, O_RDONLY | O_CLOEXEC);
    if (reading < 0)
        return false;
    char *text = mmap(NULL, size, PROT_READ, MAP_SHARED, reading, 0);
    close(reading);
    if (text == MAP_FAILED)
        return false;
    const char *line_feed = memrchr(text, '\n', size);
    size_t whole = line_feed ? line_feed + 1 - text : 0;
    bool torn = json_line_is_torn((struct slice){text + whole, size - whole});
    munmap(text, size);
    return whole == size || (torn ? ftruncate(fd, (off_t)whole) == 0 : write(fd, "\n", 1) == 1);
}

/* Syncing a new file's data does not make its name durable. */
static bool sync_folder(const char *path)
{
    char *copy = text_copy(path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(copy);
    if (fd < 0)
        return false;
    bool ok = fsync(fd) == 0 || errno == EINVAL;
    close(fd);
    return ok;
}

static bool prepare(struct output *output, const char *path, struct error *error)
{
    struct stat status;
    if (output->fd < 0 || fstat(output->fd, &status) != 0)
        return fail(error, "cannot open it: %s; check the path and its permissions",
                    strerror(errno));
    output->on_disk = S_ISREG(status.st_mode);
    if (!path || !output->on_disk)
        return true;
    if (flock(output->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return fail_for_now(error, "another sink is writing to it; give each its own file");
    if (fstat(output->fd, &status) != 0 ||
        !(status.st_size ? mend_last_line(output->fd, path, status.st_size) : sync_folder(path)))
        return fail(error, "cannot prepare it for appending: %s", strerror(errno));
    return true;
}

bool output_open(struct output *output, const char *path, struct error *error)
{
    output->fd = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666)
                      : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (prepare(output, path, error))
        return true;
    if (output->fd >= 0)
        close(output->fd);
    return false;
}
