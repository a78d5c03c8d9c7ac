#include "io/postgres/cleaner.h"

#include "engine/pipeline.h"
#include "io/postgres/shape.h"
#include "io/runtime/job.h"

/* A call that hangs, as on a frozen link, is left behind after this long. */
#define CALL_TIMEOUT_US (10 * MINUTE)

struct cleaning {
    struct job job;
    struct cleaner *cleaner;
    const struct pipeline_config *config;
    bool ok;
    bool hopeless;
    struct error error;
};

/* The condition is checked again under the lock, in case a row was set back to pending. */
static const char delete_sql[] =
    "SELECT set_config('synchronous_commit', 'off', true);"
    "WITH baton_gone AS (DELETE FROM :\"outbox\" o WHERE $!1 = ANY (ARRAY("
    "  SELECT $!1 FROM :\"outbox\" o WHERE $!2 AND NOT $!3 AND $!4 < now() - $5::interval"
    "  LIMIT 5000 FOR UPDATE SKIP LOCKED"
    ")) RETURNING 1) SELECT count(*) = 5000 FROM baton_gone";

/* Each call is a short transaction, and says whether there is more to do. */
static bool repeat(struct cleaning *cleaning, PGconn *connection, const char *sql,
                   const char *const *values)
{
    for (bool more = true; more;) {
        PGresult *result =
            session_query(connection, &cleaning->config->source, sql, values, &cleaning->error);
        if (!result)
            return false;
        more = session_is_true(result, 0, 0);
        PQclear(result);
    }
    return true;
}

static bool delete_delivered(struct cleaning *cleaning, PGconn *connection)
{
    const struct source_config *config = &cleaning->config->source;
    struct shape *shape = shape_read(connection, config, &cleaning->error);
    bool ok =
        shape && repeat(cleaning, connection, delete_sql,
                        SQL_VALUES(shape->id, shape->delivered, shape->pending, shape->delivered_at,
                                   sql_interval(postgres_options_of(config)->retention_us).text));
    shape_free(shape);
    return ok;
}

/* A stream goes on in silence when its table leaves the publication, and the slot passes its rows.
 */
static bool check_slot(struct cleaning *cleaning, PGconn *connection)
{
    const struct source_config *config = &cleaning->config->source;
    PGresult *result = session_query(
        connection, config,
        "SELECT baton.slot_trouble(p, $2) FROM baton.pipelines p "
        "WHERE outbox = :'outbox' AND name = $1",
        SQL_VALUES(cleaning->config->name, sql_boolean(postgres_options_of(config)->has_table)),
        &cleaning->error);
    cleaning->hopeless = PQntuples(result) && !PQgetisnull(result, 0, 0);
    bool ok = cleaning->hopeless
                  ? fail(&cleaning->error, "%s: %s", config->label, PQgetvalue(result, 0, 0))
                  : result != NULL;
    PQclear(result);
    return ok;
}

static bool has_partitions(const struct postgres_options *options)
{
    return options->layout == LAYOUT_BATON && options->has_table && options->mode != MODE_DELETE;
}

static void clean(struct job *job)
{
    struct cleaning *cleaning = container_of(job, struct cleaning, job);
    const struct postgres_options *options = postgres_options_of(&cleaning->config->source);
    PGconn *connection = session_connect(&cleaning->config->source, &cleaning->error);
    cleaning->ok = connection && (options->mode != MODE_WAL || check_slot(cleaning, connection)) &&
                   (!has_partitions(options) ||
                    repeat(cleaning, connection, "SELECT :\"outbox_clean\"()", NULL)) &&
                   (!options->clean || delete_delivered(cleaning, connection)) &&
                   (options->mode != MODE_WAL ||
                    repeat(cleaning, connection, "SELECT baton.clean_backlog(:'outbox', $1)",
                           SQL_VALUES(cleaning->config->name)));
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
    if (!cleaning->ok && !cleaning->hopeless &&
        log_limit_allows(&cleaner->log_limit, core_now_us(job->core), LOG_REPEAT_US))
        log_warning(reader_log(cleaner->reader), "clean-up failed: %s (will retry)",
                    cleaning->error.text);
    cleaner->cleaning = NULL;
    timer_set(job->core, &cleaner->timer, backoff_next_us(&cleaner->interval));
    if (cleaning->hopeless)
        reader_fail(cleaner->reader, &cleaning->error);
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
        .config = reader_config(cleaner->reader),
    };
    job_start(core, &cleaner->cleaning->job);
    timer_set(core, timer, CALL_TIMEOUT_US);
}

void cleaner_start(struct cleaner *cleaner, struct reader *reader)
{
    const struct pipeline_config *config = reader_config(reader);
    struct core *core = reader_core(reader);
    const struct postgres_options *options = postgres_options_of(&config->source);
    if (postgres_consumes_rows(options) && !options->clean)
        return;
    int64_t interval_us = options->retention_us / 12;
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
