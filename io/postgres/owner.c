#include "io/postgres/owner.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/memory.h"

char *owner_name(void)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    struct buffer name = {0};
    buffer_format(&name, "%s:%d ", host, (int)getpid());
    struct stat namespace;
    if (stat("/proc/self/ns/pid", &namespace) == 0 &&
        buffer_read_file(&name, "/proc/sys/kernel/random/boot_id", 64)) {
        name.size--; /* its line feed */
        buffer_format(&name, "/%lu", (unsigned long)namespace.st_ino);
    } else {
        buffer_format(&name, "unknown/%d", (int)getpid());
    }
    return buffer_take_text(&name);
}

bool owner_is_dead(const char *holder, const char *own_name)
{
    const char *colon = strrchr(holder, ':');
    if (!colon || strncmp(holder, own_name, colon - holder + 1) != 0)
        return false;
    char *space;
    long pid = strtol(colon + 1, &space, 10);
    return pid > 0 && pid <= INT_MAX && strcmp(space, strrchr(own_name, ' ')) == 0 &&
           kill((pid_t)pid, 0) != 0 && errno == ESRCH;
}
