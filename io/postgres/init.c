#include "io/postgres/init.h"

#include "io/postgres/indexes.h"
#include "io/postgres/postgres.h"
#include "io/postgres/schema.h"
#include "io/postgres/shape.h"

/* The build makes these from the files in sql/. */
extern const char shared_sql[];
extern const char tables_sql[];
extern const char slots_sql[];
extern const char outbox_sql[];

struct init {
    const char *name;
    const struct source_config *config;
    const struct postgres_options *options;
    const struct init_request *request;
    PGconn *connection; /* null for printing */
    FILE *out;
    struct error *error;
};

static bool step(const struct init *init, const char *sql, const char *const *values)
{
    if (init->connection)
        return session_run(init->connection, init->config, sql, values, init->error);
    struct buffer text = {0};
    sql_append(&text, sql, &init->options->table, values);
    fprintf(init->out, "%.*s\n", (int)text.size, text.data);
    buffer_free(&text);
    return true;
}

static bool create_table(const struct init *init)
{
    const struct postgres_options *options = init->options;
    if (!options->has_table)
        return true;
    if (options->layout == LAYOUT_BATON)
        return step(init, outbox_sql, NULL);
    if (!options->create)
        return true;
    char *keys = indexes_reading_keys(options);
    bool ok = step(init, "SELECT baton.create_table(:'outbox', :'schema', $1, $2, $3);",
                   SQL_VALUES(options->create->value, keys,
                              setting_value(options->mapping->fragments[FRAGMENT_PENDING])));
    free(keys);
    return ok;
}

static bool check_table(const struct init *init)
{
    if (!init->connection)
        return true;
    if (!schema_check(init->connection, init->config, init->error))
        return false;
    if (!init->options->mapping || !init->options->has_table)
        return true;
    struct shape *shape = shape_read(init->connection, init->config, init->error);
    bool ok = shape;
    shape_free(shape);
    return ok;
}

static bool offer_indexes(const struct init *init)
{
    if (!init->connection || !postgres_consumes_rows(init->options))
        return true;
    PGresult *missing = indexes_find_missing(init->connection, init->config, init->error);
    bool ok = missing;
    for (int i = 0; ok && i < PQntuples(missing); i++) {
        const char *sql = PQgetvalue(missing, i, 0);
        if (init->request->index)
            ok = session_run_alone(init->connection, sql, init->error);
        if (ok)
            fprintf(init->out, "%s: %s;\n",
                    init->request->index ? "done" : "an index is missing; add --index, or run",
                    sql);
    }
    PQclear(missing);
    return ok;
}

static bool report_slot(const struct init *init)
{
    PGresult *result = session_query(
        init->connection, init->config,
        "SELECT format('pipeline %s reads slot %s with publication %s', name, slot, publication),"
        "  (SELECT count(*) FROM baton.backlog b JOIN baton.positions s USING (pipeline_id)"
        "   WHERE pipeline_id = p.id AND b.place > (s.position ->> 'backlog')::bigint), "
        "sends_backlog "
        "FROM baton.pipelines p WHERE outbox = :'outbox' AND name = $1",
        SQL_VALUES(init->name), init->error);
    if (!result)
        return false;
    fputs(PQgetvalue(result, 0, 0), init->out);
    if (session_is_true(result, 0, 2))
        fprintf(init->out, ", after %s older rows", PQgetvalue(result, 0, 1));
    else if (init->options->has_table)
        fputs(", and skips older rows", init->out);
    fputc('\n', init->out);
    PQclear(result);
    return true;
}

static bool create_slot(const struct init *init)
{
    const struct postgres_options *options = init->options;
    if (options->mode != MODE_WAL)
        return true;
    const char *id = mapping_name(options->mapping, ROLE_ID);
    const char *pending = setting_value(options->mapping->fragments[FRAGMENT_PENDING]);
    char *existing_rows = slice_copy(option_choice(EXISTING_ROWS_NAMES, options->existing_rows));
    if (!init->connection)
        fputs("-- Each of the following statements needs a transaction of its own.\n", init->out);
    bool ok =
        step(init, "SELECT baton.prepare_slot(:'outbox', $1, $2, $3, $4, $5, $6);",
             SQL_VALUES(init->name, sql_boolean(options->has_table), setting_value(options->slot),
                        setting_value(options->publication), existing_rows,
                        sql_boolean(init->request->recover))) &&
        (!options->has_table || step(init, "SELECT baton.check_ids(:'outbox', $1, $2, $3);",
                                     SQL_VALUES(init->name, id, pending))) &&
        step(init, "SELECT baton.create_slot(:'outbox', $1);", SQL_VALUES(init->name)) &&
        (!options->has_table ||
         step(init, "SELECT baton.list_backlog(:'outbox', $1, $2, $3, $4);",
              SQL_VALUES(init->name, id, mapping_name(options->mapping, ROLE_ORDER), pending))) &&
        step(init, "SELECT baton.open_slot(:'outbox', $1, $2);", SQL_VALUES(init->name, id));
    free(existing_rows);
    return ok && (!init->connection || report_slot(init));
}

static bool create_tables(const struct init *init)
{
    return step(init, shared_sql, NULL) && step(init, tables_sql, NULL) &&
           step(init, slots_sql, NULL) && create_table(init);
}

static bool set_up(const struct init *init, bool first)
{
    const struct setting *channel = init->options->notify;
    return (!first || create_tables(init)) && check_table(init) &&
           (!channel ||
            step(init, "SELECT baton.add_notify(:'outbox', $1);", SQL_VALUES(channel->value))) &&
           offer_indexes(init) && create_slot(init);
}

bool postgres_init(const struct pipeline_config *pipeline, const struct init_request *request,
                   bool first, FILE *out, struct error *error)
{
    const struct source_config *config = &pipeline->source;
    struct init init = {pipeline->name, config, postgres_options_of(config), request, NULL, out,
                        error};
    if (request->print)
        return set_up(&init, first);
    init.connection = session_connect(config, error);
    bool ok = init.connection && set_up(&init, first);
    PQfinish(init.connection);
    return ok || fail_within(error, "%s", config->label);
}
