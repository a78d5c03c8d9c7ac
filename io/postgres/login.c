#include "io/postgres/login.h"

#include "io/postgres/indexes.h"
#include "io/postgres/schema.h"

/* pgoutput spells values by the session's settings. */
#define STREAM_SETTINGS                                                                            \
    "SET datestyle = ISO; SET intervalstyle = postgres; SET bytea_output = hex;"                   \
    "SET extra_float_digits = 3"

void login_discard(void *self)
{
    struct login *login = self;
    PQfinish(login->connection);
    shape_free(login->shape);
    free(login->advice);
    free(login);
}

static struct login *keep_if(bool ok, struct login *login)
{
    if (ok)
        return login;
    login_discard(login);
    return NULL;
}

static struct login *begin(PGconn *connection, const struct source_config *config,
                           struct error *error)
{
    struct login *login = allocate(sizeof *login);
    login->connection = connection;
    PGresult *result =
        connection ? session_query(connection, config, "SELECT pg_backend_pid()", NULL, error)
                   : NULL;
    bool ok = result;
    /* A pooler makes up the process id that it gives at the login. */
    login->pooled = ok && strtol(PQgetvalue(result, 0, 0), NULL, 10) != PQbackendPID(connection);
    PQclear(result);
    return keep_if(ok, login);
}

static struct login *add_shape(struct login *login, const struct source_config *config,
                               struct error *error)
{
    const struct postgres_options *options = postgres_options_of(config);
    if (!login || !options->mapping || !options->has_table)
        return login;
    login->shape = shape_read(login->connection, config, error);
    return keep_if(login->shape, login);
}

void *login_to_read(const void *config, struct history history, struct error *error)
{
    (void)history;
    return add_shape(begin(schema_connect_to_relay(config, error), config, error), config, error);
}

void *login_to_store(const void *config, struct history history, struct error *error)
{
    struct login *login = login_to_read(config, history, error);
    if (!login || history.has_worked || !postgres_consumes_rows(postgres_options_of(config)))
        return login;
    PGresult *missing = indexes_find_missing(login->connection, config, error);
    bool ok = missing;
    if (PQntuples(missing))
        login->advice = text_format(
            "polls will slow down as the table grows; repeat `baton init` with --index, or run: %s",
            PQgetvalue(missing, 0, 0));
    PQclear(missing);
    return keep_if(ok, login);
}

void *login_to_listen(const void *config, struct history history, struct error *error)
{
    (void)history;
    const char *channel = postgres_options_of(config)->notify->value;
    struct login *login = begin(session_connect_directly(config, false, error), config, error);
    if (!login)
        return NULL;
    PGresult *triggers = session_query(login->connection, config,
                                       "SELECT FROM pg_trigger WHERE tgrelid = :'outbox'::regclass "
                                       "AND tgname = 'baton_notify_' || $1",
                                       SQL_VALUES(channel), error);
    bool ok = triggers;
    if (ok && PQntuples(triggers) == 0)
        login->advice = text_format("no trigger notifies channel %s, so events may wait for "
                                    "fallback_interval; repeat `baton init` with --notify %s",
                                    channel, channel);
    PQclear(triggers);
    return keep_if(ok, login);
}

void *login_to_stream(const void *config, struct history history, struct error *error)
{
    (void)history;
    struct login *login = begin(session_connect_directly(config, true, error), config, error);
    if (!login)
        return NULL;
    bool ok = schema_check(login->connection, config, error) &&
              session_run(login->connection, config, STREAM_SETTINGS, NULL, error);
    return add_shape(keep_if(ok, login), config, error);
}
