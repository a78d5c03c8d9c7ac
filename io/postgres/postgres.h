/* The PostgreSQL outbox: a source, and the commands that look after its tables. */
#pragma once

#include "engine/source.h"

extern const struct source_type postgres_source;

/* These take a configured source, and block. */

/* Creates whatever is missing. */
bool postgres_init(const struct source_config *config, struct error *error);
/* The SQL that postgres_init runs, for the caller to free. It needs no server and no URL. */
char *postgres_init_sql(const struct source_config *config);
/* Drops a pipeline's position, so that clean-up no longer waits for it. */
bool postgres_forget(const struct source_config *config, const char *pipeline, struct error *error);
/* The outbox's name, as a user would type it. */
const char *postgres_table_name(const struct source_config *config);
bool postgres_same_outbox(const struct source_config *a, const struct source_config *b);
