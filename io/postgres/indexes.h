/* The indexes that modes mark and delete need, so that no poll reads the whole table. */
#pragma once

#include "io/postgres/session.h"

/* The columns to index, as {names} for the caller to free. Null in other modes. */
char *indexes_reading_keys(const struct postgres_options *options);
/* Blocks. Each row is the statement for an index that is missing. */
PGresult *indexes_find_missing(PGconn *connection, const struct source_config *config,
                               struct error *error);
