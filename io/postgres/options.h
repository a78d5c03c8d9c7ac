#pragma once

#include "engine/source.h"
#include "io/postgres/sql.h"

enum postgres_start {
    START_OLDEST,
    START_NOW,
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
};

static inline const struct postgres_options *postgres_options_of(const struct source_config *config)
{
    return config->options;
}
