#include "lib/relay.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/public.h"
#include "io/runtime/cpus.h"
#include "io/runtime/runtime.h"

struct member {
    struct baton *relay;
    struct pipeline *pipeline;
    const char *name;
    /* Under the relay's lock. */
    enum baton_state state;
    struct error last_error; /* that it has logged */
};

struct baton {
    struct runtime *runtime;
    struct config *adopted;
    struct baton_outbox *outbox;
    struct observers observers;
    int64_t stop_timeout_us;
    struct member *members;
    size_t member_count;
    pthread_t reporting;
    int ended_fd;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t ended_count;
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

/* The last error that a pipeline logs is the reason why it broke, if it did. */
static void write_line(const struct log *log, const char *level, const char *message)
{
    struct member *member = log->context;
    struct baton *relay = member->relay;
    char line[LOG_LINE_BYTES_MAX];
    snprintf(line, sizeof line, "%s%s%s", log->subject ? log->subject : "",
             log->subject ? ": " : "", message);
    if (strcmp(level, "error") == 0) {
        pthread_mutex_lock(&relay->lock);
        error_set(&member->last_error, true, "%s", line);
        pthread_mutex_unlock(&relay->lock);
    }
    if (relay->observers.logger)
        relay->observers.logger(relay->observers.logger_context, level, line);
    else
        log_write(&(struct log){.subject = log->subject}, level, "%s", message);
}

static void on_started(void *context)
{
    struct member *member = context;
    pthread_mutex_lock(&member->relay->lock);
    member->state = MAX(member->state, BATON_RUNNING);
    pthread_cond_broadcast(&member->relay->changed);
    pthread_mutex_unlock(&member->relay->lock);
}

static void on_finished(void *context)
{
    static const enum baton_state states[] = {[PIPELINE_DRAINED] = BATON_DRAINED,
                                              [PIPELINE_STOPPED] = BATON_STOPPED,
                                              [PIPELINE_FAILED] = BATON_BROKEN};
    struct member *member = context;
    struct baton *relay = member->relay;
    pthread_mutex_lock(&relay->lock);
    member->state = states[pipeline_status(member->pipeline).result];
    if (++relay->ended_count == relay->member_count)
        invariant(eventfd_write(relay->ended_fd, 1) == 0);
    pthread_cond_broadcast(&relay->changed);
    pthread_mutex_unlock(&relay->lock);
}

static struct baton_status sum_up(struct baton *relay, const struct member *members, size_t count)
{
    struct baton_status total = {0};
    enum baton_state earliest = BATON_BROKEN, latest = BATON_STARTING;
    pthread_mutex_lock(&relay->lock);
    for (const struct member *member = members; member < members + count; member++) {
        struct pipeline_status status = pipeline_status(member->pipeline);
        earliest = MIN(earliest, member->state);
        latest = MAX(latest, member->state);
        total.delivered += status.delivered;
        total.parked += status.parked;
        total.duplicates += status.duplicates;
        total.dead_letters += status.dead_letters;
        total.skipped += status.skipped;
        total.expected += MAX(status.expected, status.delivered);
    }
    pthread_mutex_unlock(&relay->lock);
    total.state = earliest <= BATON_RUNNING ? earliest : latest;
    return total;
}

struct baton_status baton_get_status(struct baton *baton)
{
    return sum_up(baton, baton->members, baton->member_count);
}

/* It has a thread of its own, so that a slow reporter holds up no event. */
static void *report(void *argument)
{
    struct baton *relay = argument;
    const struct observers *observers = &relay->observers;
    struct pollfd end = {.fd = relay->ended_fd, .events = POLLIN};
    for (bool last = false; !last;) {
        last = poll(&end, 1, MAX(observers->report_interval_ms, 1)) > 0;
        for (size_t i = 0; i < relay->member_count; i++) {
            struct baton_status status = sum_up(relay, &relay->members[i], 1);
            observers->reporter(observers->reporter_context, relay->members[i].name, &status);
        }
    }
    return NULL;
}

static void release(struct baton *relay)
{
    pthread_cond_destroy(&relay->changed);
    pthread_mutex_destroy(&relay->lock);
    if (relay->ended_fd >= 0)
        close(relay->ended_fd);
    free(relay->members);
    free(relay);
}

static bool launch(struct baton *relay, struct config *config, enum baton_mode mode,
                   struct error *error)
{
    if (relay->ended_fd < 0)
        return fail(error, "cannot create an eventfd; check the limit on open files");
    struct pipeline_host host = {
        .log = {.write = write_line, .context = relay->members},
        .started = on_started,
        .finished = on_finished,
    };
    relay->runtime = runtime_start(choose_thread_count(config), config->reactor, &host.log, error);
    if (!relay->runtime)
        return false;
    host.cores = relay->runtime->cores;
    host.core_count = relay->runtime->core_count;
    for (size_t i = 0; i < relay->member_count; i++) {
        struct member *member = host.context = host.log.context = &relay->members[i];
        config->pipelines[i].drain = mode == BATON_DRAIN;
        /* It may end before it is known here. */
        pthread_mutex_lock(&relay->lock);
        member->pipeline = pipeline_start(&config->pipelines[i], &host);
        pthread_mutex_unlock(&relay->lock);
        host.first_core += pipeline_cores_wanted(&config->pipelines[i]);
    }
    if (relay->observers.reporter)
        invariant(pthread_create(&relay->reporting, NULL, report, relay) == 0);
    return true;
}

/* New threads inherit the mask. So the program's signals go to its own threads, and a closed pipe
 * or socket comes back as an error from the write. Faults and profilers still get through. */
static sigset_t block_signals(void)
{
    static const int open[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS, SIGPROF};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < count_of(open); i++)
        sigdelset(&blocked, open[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    return before;
}

struct baton *relay_start(struct config *config, enum baton_mode mode,
                          const struct observers *observers, struct error *error)
{
    struct baton *relay = allocate(sizeof *relay);
    *relay = (struct baton){
        .observers = *observers,
        .stop_timeout_us = config->stop_timeout_us,
        .members = allocate(config->pipeline_count * sizeof *relay->members),
        .member_count = config->pipeline_count,
        .ended_fd = eventfd(0, EFD_CLOEXEC),
    };
    pthread_mutex_init(&relay->lock, NULL);
    pthread_cond_init(&relay->changed, NULL);
    for (size_t i = 0; i < relay->member_count; i++)
        relay->members[i] = (struct member){.relay = relay, .name = config->pipelines[i].name};

    sigset_t before = block_signals();
    bool ok = launch(relay, config, mode, error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (ok)
        return relay;
    release(relay);
    return NULL;
}

void relay_adopt(struct baton *relay, struct config *config, struct baton_outbox *outbox)
{
    relay->adopted = config;
    relay->outbox = outbox;
}

struct baton_outbox *baton_default_outbox(const struct baton *baton)
{
    return baton->outbox;
}

/* The first that is in this state, or null. */
static const struct member *find_in(const struct baton *relay, enum baton_state state)
{
    for (size_t i = 0; i < relay->member_count; i++)
        if (relay->members[i].state == state)
            return &relay->members[i];
    return NULL;
}

static bool is_start_over(const struct baton *relay)
{
    return !find_in(relay, BATON_STARTING) || find_in(relay, BATON_BROKEN);
}

static bool has_ended(const struct baton *relay)
{
    return relay->ended_count == relay->member_count;
}

/* Fails if the time runs out, or a pipeline is broken. Hold the lock. */
static bool await(struct baton *relay, bool (*condition)(const struct baton *), int timeout_ms,
                  struct baton_error *error)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t due_us = now.tv_sec * SECOND + now.tv_nsec / 1000 + timeout_ms * MILLISECOND;
    struct timespec due = {.tv_sec = due_us / SECOND, .tv_nsec = due_us % SECOND * 1000};
    for (int late = 0; !condition(relay) && !late;)
        late = timeout_ms < 0
                   ? pthread_cond_wait(&relay->changed, &relay->lock)
                   : pthread_cond_clockwait(&relay->changed, &relay->lock, CLOCK_MONOTONIC, &due);
    const struct member *broken = find_in(relay, BATON_BROKEN);
    if (broken)
        return public_fail(error, "%s", broken->last_error.text);
    const struct member *starting = find_in(relay, BATON_STARTING);
    const struct member *slow = starting ? starting : find_in(relay, BATON_RUNNING);
    return condition(relay) || public_fail(error, "pipeline %s is still %s after %d ms", slow->name,
                                           starting ? "starting" : "running", timeout_ms);
}

bool baton_wait_ready(struct baton *baton, int timeout_ms, struct baton_error *error)
{
    pthread_mutex_lock(&baton->lock);
    bool ok = await(baton, is_start_over, timeout_ms, error);
    const struct member *stopped = find_in(baton, BATON_STOPPED);
    pthread_mutex_unlock(&baton->lock);
    return ok && (!stopped || public_fail(error, "pipeline %s was stopped", stopped->name));
}

bool baton_wait(struct baton *baton, int timeout_ms, struct baton_error *error)
{
    pthread_mutex_lock(&baton->lock);
    bool ok = await(baton, has_ended, timeout_ms, error);
    pthread_mutex_unlock(&baton->lock);
    return ok;
}

int baton_ended_fd(const struct baton *baton)
{
    return baton->ended_fd;
}

void baton_stop(struct baton *baton)
{
    for (size_t i = 0; i < baton->member_count; i++)
        pipeline_stop(baton->members[i].pipeline);
}

static void free_default_outbox(struct baton *relay)
{
    size_t pending = baton_outbox_status(relay->outbox).pending;
    struct log log = {.write = write_line, .context = relay->members};
    if (pending)
        log_warning(&log,
                    "%zu events in the default outbox were not dispatched, and are lost; wait "
                    "until baton_outbox_status shows none pending before baton_free",
                    pending);
    baton_outbox_free(relay->outbox);
}

bool baton_free(struct baton *baton)
{
    if (!baton)
        return true;
    baton_stop(baton);
    /* The pipelines keep the deadline themselves. This is for a thread that is stuck. */
    baton_wait(baton, (int)((baton->stop_timeout_us + SECOND) / MILLISECOND), NULL);
    if (baton_get_status(baton).state <= BATON_RUNNING)
        return false;
    if (baton->observers.reporter)
        pthread_join(baton->reporting, NULL);
    if (!runtime_stop(baton->runtime))
        return false;
    for (size_t i = 0; i < baton->member_count; i++)
        pipeline_free(baton->members[i].pipeline);
    if (baton->adopted)
        config_free(baton->adopted);
    free(baton->adopted);
    if (baton->outbox)
        free_default_outbox(baton);
    release(baton);
    return true;
}
