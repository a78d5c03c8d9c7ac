#include "io/runtime/reconnect.h"

#include "base/units.h"
#include "engine/pipeline.h"
#include "io/runtime/job.h"

/* A connection that fails sooner than this does not reset the back-off. */
#define STABLE_US (10 * SECOND)

struct attempt {
    struct job job;
    struct reconnect *reconnect;
    const struct connector *connector;
    const void *config;
    struct history history;
    void *connection;
    struct error error;
};

static void run_attempt(struct job *job)
{
    struct attempt *attempt = container_of(job, struct attempt, job);
    attempt->connection =
        attempt->connector->connect(attempt->config, attempt->history, &attempt->error);
}

static void discard_attempt(struct job *job)
{
    struct attempt *attempt = container_of(job, struct attempt, job);
    if (attempt->connection)
        attempt->connector->discard(attempt->connection);
    free(attempt);
}

static void finish_attempt(struct job *job)
{
    struct attempt *attempt = container_of(job, struct attempt, job);
    struct reconnect *reconnect = attempt->reconnect;
    reconnect->attempt = NULL;
    timer_cancel(&reconnect->timer);
    if (attempt->connection)
        reconnect->connector->connected(reconnect, attempt->connection);
    else
        reconnect_failed(reconnect, &attempt->error);
    free(attempt);
}

void reconnect_now(struct reconnect *reconnect)
{
    struct attempt *attempt = reconnect->attempt = allocate(sizeof *attempt);
    attempt->job =
        (struct job){.run = run_attempt, .done = finish_attempt, .discard = discard_attempt};
    attempt->reconnect = reconnect;
    attempt->connector = reconnect->connector;
    attempt->config = reconnect->config;
    attempt->history = reconnect->history;
    job_start(reconnect->core, &attempt->job);
    timer_set(reconnect->core, &reconnect->timer, reconnect->attempt_timeout_us);
}

static void abandon_attempt(struct reconnect *reconnect)
{
    timer_cancel(&reconnect->timer);
    if (reconnect->attempt)
        job_abandon(&reconnect->attempt->job);
    reconnect->attempt = NULL;
}

static void give_up(struct reconnect *reconnect, struct error error)
{
    reconnect_stop(reconnect);
    error_prefix(&error, "%s", reconnect->label);
    reconnect->gave_up(reconnect->owner, &error);
}

static void on_deadline(struct timer *timer)
{
    struct reconnect *reconnect = container_of(timer, struct reconnect, deadline);
    struct error error;
    error_set(&error, true, "gave up at the wait_timeout: %s",
              *reconnect->last_error.text ? reconnect->last_error.text : "there was no answer");
    give_up(reconnect, error);
}

static void on_timer(struct timer *timer)
{
    struct reconnect *reconnect = container_of(timer, struct reconnect, timer);
    if (!reconnect->attempt) {
        reconnect_now(reconnect);
        return;
    }
    abandon_attempt(reconnect);
    struct error error;
    error_set(&error, false, "connecting timed out; check the address and the network");
    reconnect_failed(reconnect, &error);
}

void reconnect_start(struct reconnect *reconnect)
{
    reconnect->backoff = (struct backoff){
        .first_us = 100 * MILLISECOND,
        .ceiling_us = 5 * SECOND,
        .seed = rand_r(&reconnect->core->seed),
    };
    reconnect->timer.fire = on_timer;
    reconnect->deadline.fire = on_deadline;
    if (reconnect->wait_timeout_us)
        timer_set(reconnect->core, &reconnect->deadline, reconnect->wait_timeout_us);
    reconnect_now(reconnect);
}

static void fail_writer(void *writer, const struct error *error)
{
    writer_fail(writer, error);
}

struct reconnect reconnect_for_sink(struct writer *writer)
{
    const struct sink_config *config = writer_config(writer);
    return (struct reconnect){
        .config = config,
        .wait_interval_us = config->wait ? config->wait_interval_us : 0,
        .wait_timeout_us = config->wait ? config->wait_timeout_us : 0,
        .core = writer_core(writer),
        .log = writer_log(writer),
        .label = config->label,
        .quiet = !writer_is_first_shard(writer),
        .gave_up = fail_writer,
        .owner = writer,
    };
}

void reconnect_start_sink(struct reconnect *reconnect, const struct connector *connector,
                          struct writer *writer, int64_t attempt_timeout_us)
{
    *reconnect = reconnect_for_sink(writer);
    reconnect->connector = connector;
    reconnect->attempt_timeout_us = attempt_timeout_us;
    reconnect_start(reconnect);
}

bool source_wait_check(const struct source_wait *wait, const struct setting *url,
                       struct error *error)
{
    return wait->enabled || !wait->timeout_us ||
           setting_fail(url, error, "source_wait_timeout needs source_wait to be true");
}

static void fail_reader(void *reader, const struct error *error)
{
    reader_fail(reader, error);
}

struct reconnect reconnect_for_source(struct reader *reader, const struct source_wait *wait)
{
    const struct source_config *config = &reader_config(reader)->source;
    return (struct reconnect){
        .config = config,
        .wait_interval_us = wait->enabled ? wait->interval_us : 0,
        .wait_timeout_us = wait->timeout_us,
        .core = reader_core(reader),
        .log = reader_log(reader),
        .label = config->label,
        .gave_up = fail_reader,
        .owner = reader,
    };
}

void reconnect_worked(struct reconnect *reconnect)
{
    if (reconnect->worked_since_us)
        return;
    reconnect->worked_since_us = core_now_us(reconnect->core);
    reconnect->history.has_worked = true;
    timer_cancel(&reconnect->deadline);
    if (reconnect->troubled)
        log_info(reconnect->log, "%s: connected", reconnect->label);
    reconnect->troubled = false;
}

void reconnect_failed(struct reconnect *reconnect, const struct error *error)
{
    if (!reconnect->history.has_worked && (error->permanent || reconnect->impatient)) {
        give_up(reconnect, *error);
        return;
    }
    int64_t now_us = core_now_us(reconnect->core);
    if (reconnect->worked_since_us && now_us - reconnect->worked_since_us > STABLE_US) {
        backoff_reset(&reconnect->backoff);
        reconnect->log_limit = (struct log_limit){0};
    }
    reconnect->worked_since_us = 0;
    /* A new cause is news, as when a server comes back but refuses the login. */
    bool news = strcmp(error->text, reconnect->last_error.text) != 0;
    if (!(reconnect->quiet && !reconnect->history.has_worked) &&
        (log_limit_allows(&reconnect->log_limit, now_us, LOG_REPEAT_US) || news)) {
        log_warning(reconnect->log, "%s: %s (will retry)", reconnect->label, error->text);
        reconnect->troubled = true;
    }
    reconnect->last_error = *error;
    reconnect->history.failures++;
    bool waiting = !reconnect->history.has_worked && reconnect->wait_interval_us;
    timer_set(reconnect->core, &reconnect->timer,
              waiting ? reconnect->wait_interval_us : backoff_next_us(&reconnect->backoff));
}

void reconnect_stop(struct reconnect *reconnect)
{
    timer_cancel(&reconnect->deadline);
    abandon_attempt(reconnect);
}
