/* Creating, checking and retiring what baton keeps in the database. */
#include "io/postgres/schema.h"

#include "io/postgres/postgres.h"

enum {
    SCHEMA_VERSION = 1,
};

/* The build makes these from the files in sql/. */
extern const char shared_sql[];
extern const char outbox_sql[];

static bool is_true(const PGresult *result, int column)
{
    return *PQgetvalue(result, 0, column) == 't';
}

/* A restore builds each table's primary key, and the triggers, only once its rows are in. */
#define COMPLETE_SQL                                                                               \
    "(SELECT count(*) = 6 FROM pg_index WHERE indisprimary AND indisvalid AND indrelid = ANY "     \
    "(ARRAY["                                                                                      \
    "  to_regclass(:'outbox'), to_regclass('baton.pipelines'), to_regclass('baton.positions'),"    \
    "  to_regclass('baton.parts'), to_regclass('baton.parked'), "                                  \
    "to_regclass('baton.parked_keys')]::oid[])) AND "                                              \
    "(SELECT count(*) >= 3 FROM pg_trigger WHERE tgrelid = to_regclass('baton.parked') AND NOT "   \
    "tgisinternal)"

static bool check_version(PGconn *connection, const struct source_config *config,
                          struct error *error)
{
    PGresult *result = session_query(connection, config,
                                     "SELECT count(*) = 2, max(version) > $1, " COMPLETE_SQL
                                     " FROM baton.versions "
                                     "WHERE subject IN ('baton', :'outbox')",
                                     SQL_VALUES(sql_integer(SCHEMA_VERSION).text), error);
    if (!result)
        return false;
    bool ours = is_true(result, 0);
    bool newer = is_true(result, 1);
    bool complete = is_true(result, 2);
    PQclear(result);
    if (newer)
        return fail(error, "a newer baton has migrated the tables; upgrade this one");
    if (ours && !complete)
        return fail_for_now(error, "baton's tables lack keys or triggers, as during a restore");
    return ours || fail(error, "table %s was not made by baton; check --table, or run `baton init`",
                        postgres_table_name(config));
}

static bool check(PGconn *connection, const struct source_config *config, struct error *error)
{
    PGresult *result = session_query(connection, config,
                                     "SELECT pg_is_in_recovery(), to_regclass(:'outbox') IS NULL, "
                                     "to_regclass('baton.versions') IS NULL",
                                     NULL, error);
    if (!result)
        return false;
    bool standby = is_true(result, 0);
    bool no_table = is_true(result, 1);
    bool no_versions = is_true(result, 2);
    PQclear(result);
    if (standby)
        return fail(error,
                    "the server is a standby, where events could be missed; use the primary");
    if (no_table)
        return fail(error, "table %s does not exist; create it with `baton init`",
                    postgres_table_name(config));
    if (no_versions)
        return fail(error, "this database has none of baton's tables; run `baton init`");
    return check_version(connection, config, error);
}

PGconn *schema_connect(const struct source_config *config, struct error *error)
{
    PGconn *connection = session_connect(config, error);
    if (connection && !check(connection, config, error)) {
        PQfinish(connection);
        return NULL;
    }
    return connection;
}

PGconn *schema_connect_to_relay(const struct source_config *config, struct error *error)
{
    PGconn *connection = schema_connect(config, error);
    PGresult *result =
        connection ? session_query(connection, config, "SELECT :\"outbox_rebase\"()", NULL, error)
                   : NULL;
    if (!result) {
        PQfinish(connection);
        return NULL;
    }
    if (is_true(result, 0))
        log_info(&(struct log){0},
                 "%s: the database was restored or migrated; positions in %s now go by its "
                 "transaction ids",
                 config->label, postgres_table_name(config));
    PQclear(result);
    return connection;
}

static bool run(PGconn *connection, const struct source_config *config, const char *sql,
                struct error *error)
{
    PGresult *result = session_query(connection, config, sql, NULL, error);
    PQclear(result);
    return result;
}

bool postgres_init(const struct source_config *config, struct error *error)
{
    PGconn *connection = session_connect(config, error);
    bool ok = connection && run(connection, config, shared_sql, error) &&
              run(connection, config, outbox_sql, error) && check(connection, config, error);
    PQfinish(connection);
    return ok || fail_within(error, "%s", config->label);
}

char *postgres_init_sql(const struct source_config *config)
{
    const struct table *table = &postgres_options_of(config)->table;
    struct buffer sql = {0};
    sql_append(&sql, shared_sql, table, NULL);
    buffer_append(&sql, SLICE("\n"));
    sql_append(&sql, outbox_sql, table, NULL);
    return buffer_take_text(&sql);
}

/* The row lock keeps a relay from claiming the pipeline between the check and the removal. */
static const char forget_sql[] =
    "WITH known AS ("
    "  SELECT p.id, p.parked_count, CASE WHEN s.lease_until > now() THEN s.owner END AS holder"
    "  FROM baton.pipelines p JOIN baton.positions s ON s.pipeline_id = p.id"
    "  WHERE p.outbox = :'outbox' AND p.name = $1 FOR UPDATE OF s"
    "), gone AS ("
    "  DELETE FROM baton.pipelines WHERE id IN (SELECT id FROM known WHERE holder IS NULL"
    "    AND parked_count = 0)"
    ") SELECT EXISTS (SELECT FROM known), (SELECT split_part(max(holder), ' ', 1) FROM known),"
    "  (SELECT coalesce(string_agg(name, ', ' ORDER BY name), 'none') FROM baton.pipelines"
    "   WHERE outbox = :'outbox'), (SELECT nullif(parked_count, 0) FROM known)";

bool postgres_forget(const struct source_config *config, const char *pipeline, struct error *error)
{
    PGconn *connection = schema_connect(config, error);
    PGresult *result =
        connection ? session_query(connection, config, forget_sql, SQL_VALUES(pipeline), error)
                   : NULL;
    bool ok = result;
    if (ok && !is_true(result, 0))
        ok = fail(error, "table %s has no pipeline %s; it has: %s", postgres_table_name(config),
                  pipeline, PQgetvalue(result, 0, 2));
    else if (ok && !PQgetisnull(result, 0, 1))
        ok = fail(error, "pipeline %s is running on %s; stop it first, or wait out its lease",
                  pipeline, PQgetvalue(result, 0, 1));
    else if (ok && !PQgetisnull(result, 0, 3))
        ok = fail(error,
                  "pipeline %s has %s parked events; deliver them, or run `baton parked discard`",
                  pipeline, PQgetvalue(result, 0, 3));
    PQclear(result);
    PQfinish(connection);
    return ok || fail_within(error, "%s", config->label);
}
