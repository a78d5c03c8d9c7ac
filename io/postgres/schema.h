#pragma once

#include "io/postgres/session.h"

/* Logs in, and makes sure that the outbox exists in the version that this baton reads. It blocks.
 */
PGconn *schema_connect(const struct source_config *config, struct error *error);
/* The same, and adapts the outbox if it was restored into this database, which can take long. */
PGconn *schema_connect_to_relay(const struct source_config *config, struct error *error);
