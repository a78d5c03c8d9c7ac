#pragma once

#include "engine/source.h"
#include "io/postgres/sql.h"

enum postgres_start {
    START_OLDEST,
    START_NOW,
};

/* Narrows a source to some of the events that were delivered before. See replay.c. */
struct replay {
    char *position;
    char *columns;   /* SQL */
    char *condition; /* SQL, on the outbox as o */
    int64_t count;
    int64_t first_id;
    int64_t last_id;
};

struct postgres_options {
    struct setting *table_setting;
    struct setting *password;
    int layout;
    int mode;
    int start;
    int64_t retention_us;
    int64_t poll_interval_us;
    int64_t timeout_us;

    struct table table;
    const struct replay *replay; /* null for a live pipeline */
};

static inline const struct postgres_options *postgres_options_of(const struct source_config *config)
{
    return config->options;
}
