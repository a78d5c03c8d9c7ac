/* Checking and retiring what baton keeps in the database. */
#include "io/postgres/schema.h"

#include "io/postgres/postgres.h"

enum {
    SCHEMA_VERSION = 1,
};

/* A restore builds each table's primary key, and the triggers, only once its rows are in. */
#define COMPLETE_SQL                                                                               \
    "(SELECT count(*) = 5 + $2::boolean::integer FROM pg_index WHERE indisprimary AND indisvalid"  \
    " AND indrelid = ANY (ARRAY[CASE WHEN $2 THEN to_regclass(:'outbox') END,"                     \
    "  to_regclass('baton.pipelines'), to_regclass('baton.positions'), "                           \
    "to_regclass('baton.parts'),"                                                                  \
    "  to_regclass('baton.parked'), to_regclass('baton.parked_keys')]::oid[])) AND "               \
    "(SELECT count(*) >= 3 FROM pg_trigger WHERE tgrelid = to_regclass('baton.parked')"            \
    " AND NOT tgisinternal)"

enum need {
    NEEDS_STORE,
    NEEDS_TABLE,
    NEEDS_OWN_TABLE, /* one that baton made */
};

static bool check_version(PGconn *connection, const struct source_config *config, bool own,
                          struct error *error)
{
    PGresult *result =
        session_query(connection, config,
                      "SELECT count(*) = 2, max(version) > $1, " COMPLETE_SQL
                      " FROM baton.versions WHERE subject IN ('baton', :'outbox')",
                      SQL_VALUES(sql_integer(SCHEMA_VERSION).text, sql_boolean(own)), error);
    if (!result)
        return false;
    bool known = !own || session_is_true(result, 0, 0);
    bool newer = session_is_true(result, 0, 1);
    bool complete = session_is_true(result, 0, 2);
    PQclear(result);
    if (newer)
        return fail(error, "a newer baton has migrated the tables; upgrade this one");
    if (known && !complete)
        return fail_for_now(error, "baton's tables lack keys or triggers, as during a restore");
    return known ||
           fail(error,
                "table %s was not made by baton; check --table and --layout, or run `baton init`",
                postgres_table_name(config));
}

static bool check(PGconn *connection, const struct source_config *config, enum need need,
                  struct error *error)
{
    PGresult *result = session_query(connection, config,
                                     "SELECT pg_is_in_recovery(), to_regclass(:'outbox') IS NULL, "
                                     "to_regclass('baton.versions') IS NULL",
                                     NULL, error);
    if (!result)
        return false;
    bool standby = session_is_true(result, 0, 0);
    bool no_table = session_is_true(result, 0, 1);
    bool no_versions = session_is_true(result, 0, 2);
    PQclear(result);
    if (standby)
        return fail(error,
                    "the server is a standby, where events could be missed; use the primary");
    if (no_table && need != NEEDS_STORE)
        return fail(error, "table %s does not exist; check --table, or create it with `baton init`",
                    postgres_table_name(config));
    if (no_versions)
        return fail(error, "this database has none of baton's tables; run `baton init`");
    return check_version(connection, config, need == NEEDS_OWN_TABLE, error);
}

static enum need need_of(const struct source_config *config)
{
    const struct postgres_options *options = postgres_options_of(config);
    return !options->has_table               ? NEEDS_STORE
           : options->layout == LAYOUT_BATON ? NEEDS_OWN_TABLE
                                             : NEEDS_TABLE;
}

bool schema_check(PGconn *connection, const struct source_config *config, struct error *error)
{
    return check(connection, config, need_of(config), error);
}

PGconn *schema_connect(const struct source_config *config, struct error *error)
{
    PGconn *connection = session_connect(config, error);
    if (connection && !schema_check(connection, config, error)) {
        PQfinish(connection);
        return NULL;
    }
    return connection;
}

/* A table that neither exists nor has a pipeline is most likely a typing mistake. */
static bool check_known(PGconn *connection, const struct source_config *config, struct error *error)
{
    PGresult *result = session_query(
        connection, config, "SELECT FROM baton.pipelines WHERE outbox = :'outbox'", NULL, error);
    bool ok = result && (PQntuples(result) ||
                         check(connection, config, MIN(need_of(config), NEEDS_TABLE), error));
    PQclear(result);
    return ok;
}

PGconn *schema_connect_to_store(const struct source_config *config, struct error *error)
{
    PGconn *connection = session_connect(config, error);
    if (connection && !(check(connection, config, NEEDS_STORE, error) &&
                        check_known(connection, config, error))) {
        PQfinish(connection);
        return NULL;
    }
    return connection;
}

PGconn *schema_connect_to_relay(const struct source_config *config, struct error *error)
{
    PGconn *connection = schema_connect(config, error);
    if (postgres_options_of(config)->mode != MODE_WINDOW)
        return connection;
    PGresult *result =
        connection ? session_query(connection, config, "SELECT :\"outbox_rebase\"()", NULL, error)
                   : NULL;
    if (!result) {
        PQfinish(connection);
        return NULL;
    }
    if (session_is_true(result, 0, 0))
        log_info(&(struct log){0},
                 "%s: the database was restored or migrated; positions in %s now go by its "
                 "transaction ids",
                 config->label, postgres_table_name(config));
    PQclear(result);
    return connection;
}

/* The row lock keeps a relay from claiming the pipeline between the check and the removal. */
static const char forget_sql[] =
    "WITH known AS ("
    "  SELECT p.id, p.parked_count, CASE WHEN s.lease_until > now() THEN s.owner END AS holder"
    "  FROM baton.pipelines p LEFT JOIN LATERAL ("
    "    SELECT * FROM baton.positions WHERE pipeline_id = p.id FOR UPDATE) s ON true"
    "  WHERE p.outbox = :'outbox' AND p.name = $1"
    "), gone AS ("
    "  DELETE FROM baton.pipelines WHERE id IN (SELECT id FROM known WHERE holder IS NULL"
    "    AND parked_count = 0)"
    ") SELECT EXISTS (SELECT FROM known), (SELECT split_part(max(holder), ' ', 1) FROM known),"
    "  (SELECT coalesce(string_agg(name, ', ' ORDER BY name), 'none') FROM baton.pipelines"
    "   WHERE outbox = :'outbox'), (SELECT nullif(parked_count, 0) FROM known)";

bool postgres_forget(const struct source_config *config, const char *pipeline, struct error *error)
{
    PGconn *connection = schema_connect_to_store(config, error);
    PGresult *result =
        connection ? session_query(connection, config, forget_sql, SQL_VALUES(pipeline), error)
                   : NULL;
    bool ok = result;
    if (ok && !session_is_true(result, 0, 0))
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
