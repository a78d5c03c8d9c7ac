/* Blocking use of libpq: logging in, and the occasional query that is off the path of events. */
#pragma once

#include <libpq-fe.h>

#include "io/postgres/options.h"

/* Checks a URL without connecting. Returns a name for it that has no secret, or null. */
char *session_label(const char *url, struct error *error);

/* Logs in to the primary. Secret files are read afresh each time. */
PGconn *session_connect(const struct source_config *config, struct error *error);

/* The same by direct_url, if there is one, for what a connection pooler does not pass. */
PGconn *session_connect_directly(const struct source_config *config, bool replication,
                                 struct error *error);

/* Runs SQL, as for sql_append, in one READ COMMITTED transaction. Returns the last statement's
 * result for the caller to clear, or null. */
PGresult *session_query(PGconn *connection, const struct source_config *config, const char *sql,
                        const char *const *values, struct error *error);

/* The same, for SQL whose result does not matter. */
bool session_run(PGconn *connection, const struct source_config *config, const char *sql,
                 const char *const *values, struct error *error);
/* For a statement that cannot be part of a transaction. It is taken as it is. */
bool session_run_alone(PGconn *connection, const char *sql, struct error *error);

static inline bool session_is_true(const PGresult *result, int row, int column)
{
    return *PQgetvalue(result, row, column) == 't';
}

/* The codes that the functions in sql/ raise. */
#define SQLSTATE_CLAIM_LOST "BT001"
#define SQLSTATE_HOPELESS "BT002"

/* Put before every query that reads a table. A stricter default level could make an application's
 * own serializable transactions fail because of baton's reads. */
#define SESSION_ISOLATION "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;"

/* Describes an error that the server sent. Any part may be null. */
void session_describe(const char *sqlstate, const char *message, const char *hint,
                      struct error *error);
void session_describe_result(const PGresult *result, const PGconn *connection, struct error *error);
