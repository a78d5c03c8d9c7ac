#pragma once

#include "io/postgres/session.h"

/* All of these block. */

/* Makes sure that the outbox and baton's tables exist, in the version that this baton reads. */
bool schema_check(PGconn *connection, const struct source_config *config, struct error *error);
/* Logs in and checks. */
PGconn *schema_connect(const struct source_config *config, struct error *error);
/* The same, and adapts the outbox if it was restored into this database, which can take long. */
PGconn *schema_connect_to_relay(const struct source_config *config, struct error *error);
/* For work on pipelines and parked events, which needs neither the layout nor the table itself. */
PGconn *schema_connect_to_store(const struct source_config *config, struct error *error);
