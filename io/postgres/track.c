#include "io/postgres/track.h"

#include <inttypes.h>
#include <time.h>

#include "io/postgres/postgres.h"
#include "io/postgres/schema.h"

enum {
    REPORT_INTERVAL_S = 10,
};

/* The build makes this from the file in sql/. */
extern const char track_sql[];

char *track_script(const struct source_config *config, const struct track_request *request)
{
    const struct table *outbox = &postgres_options_of(config)->table;
    struct buffer sql = {0};
    sql_append(&sql, track_sql, outbox, NULL);
    sql_append(&sql,
               request->remove
                   ? "\nSELECT :\"outbox_untrack\"($1, patience => $7);\n"
                   : "\nSELECT :\"outbox_track\"($1, entity_type => $2, topic => $3, key => $4,\n"
                     "    columns => $5, exclude => $6, patience => $7);\n",
               outbox,
               SQL_VALUES(request->table, request->entity_type, request->topic, request->key,
                          request->columns, request->exclude, sql_interval(request->wait_us).text));
    return buffer_take_text(&sql);
}

static char *describe(const struct source_config *config, const struct track_request *request,
                      const char *answer)
{
    if (request->remove)
        return text_format("%s %s tracked", request->table,
                           *answer == 't' ? "is no longer" : "was not");
    return text_format("%s is tracked into %s, with topic %s", request->table,
                       postgres_table_name(config), answer);
}

char *track_apply(const struct source_config *config, const struct track_request *request,
                  struct error *error)
{
    char *script = track_script(config, request);
    PGconn *connection = schema_connect(config, error);
    PGresult *result =
        connection ? session_query(connection, config, "$!1", SQL_VALUES(script), error) : NULL;
    char *outcome = result ? describe(config, request, PQgetvalue(result, 0, 0)) : NULL;
    if (!outcome)
        error_prefix(error, "%s", config->label);
    PQclear(result);
    PQfinish(connection);
    free(script);
    return outcome;
}

enum step_column {
    STEP_AFTER,
    STEP_LAST,
    STEP_WRITTEN,
    STEP_DONE,
};

static const char *step_value(const PGresult *step, enum step_column column)
{
    return step && !PQgetisnull(step, 0, column) ? PQgetvalue(step, 0, column) : NULL;
}

/* Replaces the step by the next. */
static bool take_step(PGconn *connection, const struct source_config *config, const char *table,
                      PGresult **step, struct error *error)
{
    PGresult *next = session_query(
        connection, config, "SELECT * FROM :\"outbox_backfill\"($1, $2, $3)",
        SQL_VALUES(table, step_value(*step, STEP_AFTER), step_value(*step, STEP_LAST)), error);
    PQclear(*step);
    *step = next;
    return next;
}

bool track_backfill(const struct source_config *config, const char *table, int64_t *count,
                    struct error *error)
{
    PGconn *connection = session_connect(config, error);
    PGresult *step = NULL;
    time_t reported = time(NULL);
    bool done = false;
    *count = 0;
    while (connection && !done && take_step(connection, config, table, &step, error)) {
        int64_t written = strtoll(step_value(step, STEP_WRITTEN), NULL, 10);
        *count += written;
        done = *step_value(step, STEP_DONE) == 't';
        if (!done && time(NULL) - reported >= REPORT_INTERVAL_S) {
            log_info(&(struct log){0}, "backfilled %" PRId64 " rows so far%s", *count,
                     written ? "" : "; waiting for a row that a transaction has locked");
            reported = time(NULL);
        }
    }
    PQclear(step);
    PQfinish(connection);
    return done ||
           fail_within(error, "%s: backfill stopped after %" PRId64 " rows", config->label, *count);
}
