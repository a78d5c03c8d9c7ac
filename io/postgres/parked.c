#include "io/postgres/parked.h"

#include "io/postgres/postgres.h"
#include "io/postgres/schema.h"

/* Each statement works on one page of one pipeline, so that it holds no lock for long. It takes the
 * pipeline's id as $1, the last id done as $2 and the condition as $3. */
#define PAGE_SQL(limit)                                                                            \
    "(SELECT * FROM baton.parked o WHERE o.pipeline_id = $1 AND o.id > $2 AND $!3 ORDER BY o.id "  \
    "LIMIT " limit ")"
#define LIST_SQL(text, limit)                                                                      \
    "SELECT o.id, " text " FROM " PAGE_SQL(                                                        \
        limit) " o JOIN baton.pipelines p ON p.id = o.pipeline_id "                                \
               "LEFT JOIN baton.parked_keys k USING (pipeline_id, order_hash) ORDER BY o.id"

#define SUMMARY_FIELDS                                                                             \
    "p.name AS pipeline, o.id, o.origin, o.message_id, o.topic, o.key, o.type, o.size, "           \
    "o.created_at, "                                                                               \
    "o.parked_at, " REASON_SQL                                                                     \
    " AS reason, o.reason IS NULL AS held, k.failures, greatest(k.retry_at, now()) AS retry_at"
#define WHOLE_FIELDS                                                                               \
    SUMMARY_FIELDS ", o.headers, o.payload, translate(encode(o.payload_bytes, 'base64'), "         \
                   "chr(10), '') AS payload_base64"
#define JSON_OF(fields) "(SELECT to_json(f) FROM (SELECT " fields ") f)"
#define PRINTABLE(text) "regexp_replace(" text ", '[[:cntrl:]]', '?', 'g')"

static const char *const list_sql[] = {
    [PARKED_SUMMARY] = LIST_SQL(
        PRINTABLE("format('%-12s %10s  %-20s  %-20s  %s  %s', p.name, o.id, left(o.topic, 60), "
                  "coalesce(left(o.key, 60), '-'), to_char(o.parked_at AT TIME ZONE 'UTC', "
                  "'YYYY-MM-DD HH24:MI:SS'), " REASON_SQL ")"),
        "1000"),
    [PARKED_SUMMARY_JSON] = LIST_SQL(JSON_OF(SUMMARY_FIELDS), "1000"),
    [PARKED_WHOLE] = LIST_SQL("(SELECT string_agg(format('%-15s %s', e.key, " PRINTABLE(
                                  "e.value::text") "), chr(10)) "
                                                   "FROM json_each(" JSON_OF(WHOLE_FIELDS) ") e)",
                              "10"),
    [PARKED_WHOLE_JSON] = LIST_SQL(JSON_OF(WHOLE_FIELDS), "10"),
};

#define CHANGE_SQL(change)                                                                         \
    "SELECT FROM baton.pipelines WHERE id = $1 FOR NO KEY UPDATE;"                                 \
    "WITH chosen AS " PAGE_SQL("5000") ", " change

#define MAKE_DUE_SQL                                                                               \
    "due AS (UPDATE baton.parked_keys SET retry_at = '-infinity' "                                 \
    "  WHERE pipeline_id = $1 AND order_hash = ANY (ARRAY(SELECT order_hash FROM chosen)))"

static const char retry_sql[] = CHANGE_SQL(MAKE_DUE_SQL " SELECT id FROM chosen ORDER BY id");
/* The pruning must see the deletion, so it is a statement of its own. A setting carries the page.
 */
static const char discard_sql[] = CHANGE_SQL(
    MAKE_DUE_SQL
    ", gone AS (DELETE FROM baton.parked WHERE pipeline_id = $1 AND id = ANY (ARRAY(SELECT id FROM "
    "chosen)))"
    " SELECT set_config('baton.ids', coalesce(array_agg(id), '{}')::text, true),"
    "   set_config('baton.hashes', coalesce(array_agg(order_hash), '{}')::text, true) FROM chosen;"
    "SELECT baton.prune_keys($1, current_setting('baton.hashes')::bigint[]);"
    "SELECT unnest(current_setting('baton.ids')::bigint[]) ORDER BY 1");

struct walk {
    PGconn *connection;
    const struct source_config *config;
    const char *sql;
    char *condition;
    bool (*show)(const char *text, int64_t index);
    int64_t count;
    bool ended;
};

static bool walk_pipeline(struct walk *walk, const char *pipeline_id, struct error *error)
{
    for (int64_t last_id = INT64_MIN; !walk->ended;) {
        PGresult *page = session_query(
            walk->connection, walk->config, walk->sql,
            SQL_VALUES(pipeline_id, sql_integer(last_id).text, walk->condition), error);
        if (!page)
            return false;
        int rows = PQntuples(page);
        for (int i = 0; i < rows && !walk->ended; i++, walk->count++) {
            last_id = strtoll(PQgetvalue(page, i, 0), NULL, 10);
            walk->ended = walk->show && !walk->show(PQgetvalue(page, i, 1), walk->count);
        }
        PQclear(page);
        if (rows == 0)
            break;
    }
    return true;
}

static bool walk_pipelines(struct walk *walk, const char *name, struct error *error)
{
    PGresult *pipelines = session_query(walk->connection, walk->config,
                                        "SELECT id FROM baton.pipelines WHERE outbox = :'outbox' "
                                        "AND name = coalesce($1, name) ORDER BY name",
                                        SQL_VALUES(name), error);
    bool ok = pipelines && (!name || PQntuples(pipelines) ||
                            fail(error, "table %s has no pipeline %s; check --name",
                                 postgres_table_name(walk->config), name));
    for (int i = 0; ok && i < PQntuples(pipelines); i++)
        ok = walk_pipeline(walk, PQgetvalue(pipelines, i, 0), error);
    PQclear(pipelines);
    return ok;
}

static int64_t run(struct walk walk, const struct parked_request *request, struct error *error)
{
    walk.connection = schema_connect_to_store(walk.config, error);
    walk.condition =
        walk.connection ? filter_sql(&request->filter, walk.connection, walk.config, error) : NULL;
    bool ok = walk.condition && walk_pipelines(&walk, request->pipeline, error);
    free(walk.condition);
    PQfinish(walk.connection);
    if (!ok && !error->misuse)
        error_prefix(error, "%s", walk.config->label);
    return ok ? walk.count : -1;
}

int64_t parked_list(const struct source_config *config, const struct parked_request *request,
                    enum parked_form form, bool (*show)(const char *text, int64_t index),
                    struct error *error)
{
    return run((struct walk){.config = config, .sql = list_sql[form], .show = show}, request,
               error);
}

int64_t parked_retry(const struct source_config *config, const struct parked_request *request,
                     struct error *error)
{
    return run((struct walk){.config = config, .sql = retry_sql}, request, error);
}

int64_t parked_discard(const struct source_config *config, const struct parked_request *request,
                       struct error *error)
{
    return run((struct walk){.config = config, .sql = discard_sql}, request, error);
}
