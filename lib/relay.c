#include "lib/relay.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "io/runtime/cpus.h"
#include "io/runtime/runtime.h"

struct relay {
    struct runtime *runtime;
    struct pipeline **pipelines;
    size_t pipeline_count;
    atomic_size_t running;
    int finished_fd;
};

static size_t choose_thread_count(const struct config *config)
{
    if (config->threads)
        return config->threads;
    size_t wanted = 0;
    for (size_t i = 0; i < config->pipeline_count; i++)
        wanted += pipeline_cores_wanted(&config->pipelines[i]);
    /* One CPU is left to librdkafka's threads and the kernel's network work. */
    size_t cpus = cpus_available();
    return MIN(wanted, MAX(cpus - 1, 1));
}

static void on_finished(void *context)
{
    struct relay *relay = context;
    if (atomic_fetch_sub(&relay->running, 1) == 1)
        invariant(eventfd_write(relay->finished_fd, 1) == 0);
}

struct relay *relay_start(const struct config *config, struct error *error)
{
    struct runtime *runtime = runtime_start(choose_thread_count(config), config->reactor, error);
    if (!runtime)
        return NULL;
    struct relay *relay = allocate(sizeof *relay);
    relay->runtime = runtime;
    relay->pipeline_count = config->pipeline_count;
    relay->pipelines = allocate(config->pipeline_count * sizeof *relay->pipelines);
    relay->finished_fd = eventfd(0, EFD_CLOEXEC);
    invariant(relay->finished_fd >= 0);
    atomic_init(&relay->running, config->pipeline_count);

    struct pipeline_host host = {
        .cores = runtime->cores,
        .core_count = runtime->core_count,
        .finished = on_finished,
        .context = relay,
    };
    for (size_t i = 0; i < config->pipeline_count; i++) {
        relay->pipelines[i] = pipeline_start(&config->pipelines[i], &host);
        host.first_core += pipeline_cores_wanted(&config->pipelines[i]);
    }
    return relay;
}

void relay_stop(struct relay *relay)
{
    for (size_t i = 0; i < relay->pipeline_count; i++)
        pipeline_stop(relay->pipelines[i]);
}

int relay_finished_fd(const struct relay *relay)
{
    return relay->finished_fd;
}

struct pipeline_status relay_status(const struct relay *relay)
{
    struct pipeline_status total = {0};
    for (size_t i = 0; i < relay->pipeline_count; i++) {
        struct pipeline_status status = pipeline_status(relay->pipelines[i]);
        total.result = MAX(total.result, status.result);
        total.delivered += status.delivered;
        total.parked += status.parked;
        total.duplicates += status.duplicates;
        total.dead_letters += status.dead_letters;
        total.skipped += status.skipped;
        total.expected += MAX(status.expected, status.delivered);
    }
    return total;
}

bool relay_free(struct relay *relay)
{
    if (!runtime_stop(relay->runtime))
        return false;
    for (size_t i = 0; i < relay->pipeline_count; i++)
        pipeline_free(relay->pipelines[i]);
    close(relay->finished_fd);
    free(relay->pipelines);
    free(relay);
    return true;
}
