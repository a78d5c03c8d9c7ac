#include "io/runtime/runtime.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/units.h"
#include "io/runtime/backend.h"
#include "io/runtime/job.h"

#define JOBS_WAIT_US (500 * MILLISECOND)

struct runtime *runtime_of(const struct core *core)
{
    return backend_of(core)->runtime;
}

static struct backend *open_backend(enum runtime_reactor *reactor, const struct log *log,
                                    struct error *error)
{
    struct backend *backend = *reactor == RUNTIME_EPOLL ? NULL : uring_open();
    if (backend)
        return backend;
    if (*reactor == RUNTIME_IO_URING) {
        error_set(error, true, "io_uring is not available: %s; use the reactor auto or epoll",
                  strerror(errno));
        return NULL;
    }
    if (*reactor == RUNTIME_AUTOMATIC)
        log_info(log, "io_uring is not available (%s); using epoll", strerror(errno));
    *reactor = RUNTIME_EPOLL;
    backend = epoll_open();
    if (!backend)
        error_set(error, true, "cannot set up epoll: %s; check the limit on open files",
                  strerror(errno));
    return backend;
}

static void *run_core(void *argument)
{
    struct core *core = argument;
    char name[16];
    snprintf(name, sizeof name, "baton-core-%u", (unsigned char)core->index);
    pthread_setname_np(pthread_self(), name);
    /* Codecs read and write numbers, whatever an embedding program takes for a decimal point. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    locale_t before = uselocale(plain);
    core_run(core);
    uselocale(before);
    freelocale(plain);
    return NULL;
}

static void free_cores(struct runtime *runtime)
{
    for (size_t i = 0; i < runtime->core_count; i++) {
        backend_close(backend_of(&runtime->cores[i]));
        core_free(&runtime->cores[i]);
    }
    free(runtime->cores);
    free(runtime->threads);
    free(runtime);
}

struct runtime *runtime_start(size_t core_count, enum runtime_reactor reactor,
                              const struct log *log, struct error *error)
{
    struct runtime *runtime = allocate(sizeof *runtime);
    runtime->cores = allocate_aligned(core_count * sizeof *runtime->cores);
    runtime->threads = allocate(core_count * sizeof *runtime->threads);
    for (size_t i = 0; i < core_count; i++) {
        struct backend *backend = open_backend(&reactor, log, error);
        if (!backend) {
            free_cores(runtime);
            return NULL;
        }
        backend->runtime = runtime;
        backend->core = &runtime->cores[runtime->core_count++];
        unsigned seed;
        invariant(getentropy(&seed, sizeof seed) == 0);
        core_init(backend->core, &backend->reactor, i, core_count, seed);
    }
    runtime->jobs = job_pool_create();
    for (size_t i = 0; i < core_count; i++)
        invariant(pthread_create(&runtime->threads[i], NULL, run_core, &runtime->cores[i]) == 0);
    return runtime;
}

bool runtime_stop(struct runtime *runtime)
{
    for (size_t i = 0; i < runtime->core_count; i++)
        core_stop(&runtime->cores[i]);
    for (size_t i = 0; i < runtime->core_count; i++)
        pthread_join(runtime->threads[i], NULL);
    bool idle = job_pool_destroy(runtime->jobs, JOBS_WAIT_US);
    free_cores(runtime);
    return idle;
}
