#include "io/runtime/cpus.h"

#include <sched.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/units.h"

static char *read_text(const char *path)
{
    struct buffer text = {0};
    if (!buffer_read_file(&text, path, 8 * KIB))
        text.size = 0;
    return buffer_take_text(&text);
}

/* cpu.max holds "QUOTA PERIOD", or "max PERIOD". */
static size_t apply_quota(const char *group, size_t count)
{
    char *path = text_format("/sys/fs/cgroup%s/cpu.max", group);
    char *text = read_text(path);
    char *rest;
    size_t quota = strtoul(text, &rest, 10);
    size_t period = strtoul(rest, NULL, 10);
    free(text);
    free(path);
    return quota && period ? MIN(count, (quota + period - 1) / period) : count;
}

size_t cpus_available(void)
{
    cpu_set_t set;
    size_t count = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set)
                                                               : sysconf(_SC_NPROCESSORS_ONLN);
    /* The quota of any ancestor applies too. */
    char *groups = read_text("/proc/self/cgroup");
    char *group = strstr(groups, "0::/");
    if (group) {
        group += strlen("0::");
        for (char *end = strchrnul(group, '\n'); end; end = strrchr(group, '/')) {
            *end = '\0';
            count = apply_quota(group, count);
        }
    }
    free(groups);
    return MAX(count, 1);
}
