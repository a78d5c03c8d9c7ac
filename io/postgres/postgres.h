/* The PostgreSQL outbox: a source, and the commands that look after its tables. */
#pragma once

#include "engine/source.h"

extern const struct source_type postgres_source;

/* These take a configured source, and block. */

/* Drops a pipeline's position, so that clean-up no longer waits for it, and its slot. */
bool postgres_forget(const struct source_config *config, const char *pipeline, struct error *error);
/* The outbox's name, as a user would type it. */
const char *postgres_table_name(const struct source_config *config);
bool postgres_same_outbox(const struct source_config *a, const struct source_config *b);
