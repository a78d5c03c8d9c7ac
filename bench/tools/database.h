/* libpq, for clients that end on any failure. */
#pragma once

#include <libpq-fe.h>

PGconn *database_connect(const char *url);

/* Returns the result, for the caller to clear, if it is no error. */
PGresult *database_check(PGconn *connection, PGresult *result);
