#include "io/postgres/cleaner.h"

#include "engine/pipeline.h"
#include "io/postgres/session.h"
#include "io/runtime/job.h"

/* A call that hangs, as on a frozen link, is left behind after this long. */
#define CALL_TIMEOUT_US (10 * MINUTE)

struct cleaning {
    struct job job;
    struct cleaner *cleaner;
    const struct source_config *config;
    bool ok;
    struct error error;
};

static void clean(struct job *job)
{
    struct cleaning *cleaning = container_of(job, struct cleaning, job);
    PGconn *connection = session_connect(cleaning->config, &cleaning->error);
    for (bool more = connection; more;) {
        PGresult *result = session_query(connection, cleaning->config, "SELECT :\"outbox_clean\"()",
                                         NULL, &cleaning->error);
        cleaning->ok = result;
        more = result && *PQgetvalue(result, 0, 0) == 't';
        PQclear(result);
    }
    PQfinish(connection);
}

static void discard(struct job *job)
{
    free(container_of(job, struct cleaning, job));
}

static void on_cleaned(struct job *job)
{
    struct cleaning *cleaning = container_of(job, struct cleaning, job);
    struct cleaner *cleaner = cleaning->cleaner;
    if (!cleaning->ok &&
        log_limit_allows(&cleaner->log_limit, core_now_us(job->core), LOG_REPEAT_US))
        log_warning(reader_log(cleaner->reader), "clean-up failed: %s (will retry)",
                    cleaning->error.text);
    cleaner->cleaning = NULL;
    timer_set(job->core, &cleaner->timer, backoff_next_us(&cleaner->interval));
    discard(job);
}

static void start_cleaning(struct timer *timer)
{
    struct cleaner *cleaner = container_of(timer, struct cleaner, timer);
    struct core *core = reader_core(cleaner->reader);
    cleaner_stop(cleaner);
    cleaner->cleaning = allocate(sizeof *cleaner->cleaning);
    *cleaner->cleaning = (struct cleaning){
        .job = {.run = clean, .done = on_cleaned, .discard = discard},
        .cleaner = cleaner,
        .config = &reader_config(cleaner->reader)->source,
    };
    job_start(core, &cleaner->cleaning->job);
    timer_set(core, timer, CALL_TIMEOUT_US);
}

void cleaner_start(struct cleaner *cleaner, struct reader *reader)
{
    const struct pipeline_config *config = reader_config(reader);
    struct core *core = reader_core(reader);
    int64_t interval_us = postgres_options_of(&config->source)->retention_us / 12;
    interval_us = MIN(MAX(interval_us, 500 * MILLISECOND), MINUTE);
    *cleaner = (struct cleaner){
        .reader = reader,
        .interval = {.first_us = MIN(interval_us, 5 * SECOND),
                     .ceiling_us = interval_us,
                     .seed = rand_r(&core->seed)},
        .timer.fire = start_cleaning,
    };
    /* A drain may be over in a moment, and may be all that ever runs. */
    if (config->drain)
        start_cleaning(&cleaner->timer);
    else
        timer_set(core, &cleaner->timer, backoff_next_us(&cleaner->interval));
}

void cleaner_stop(struct cleaner *cleaner)
{
    timer_cancel(&cleaner->timer);
    if (cleaner->cleaning)
        job_abandon(&cleaner->cleaning->job);
    cleaner->cleaning = NULL;
}
