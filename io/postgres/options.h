#pragma once

#include "codecs/mapping.h"
#include "engine/source.h"
#include "io/postgres/sql.h"

enum postgres_start {
    START_OLDEST,
    START_NOW,
};

/* Any other layout is a preset, which arrives here as settings. */
enum postgres_layout {
    LAYOUT_BATON,
    LAYOUT_CUSTOM,
};

#define MODE_NAMES "window|mark|delete|wal"

#define EXISTING_ROWS_NAMES "auto|send|skip"

enum postgres_mode {
    MODE_WINDOW,
    MODE_MARK,
    MODE_DELETE,
    MODE_WAL,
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
    struct setting *direct_url;
    struct setting *columns;
    struct setting *create;
    struct setting *notify;
    struct setting *slot;
    struct setting *publication;
    struct setting *messages;
    int layout;
    int mode;
    int start;
    int existing_rows;
    bool clean;
    int64_t retention_us;
    int64_t min_age_us;
    int64_t batch_size;
    int64_t poll_interval_us;
    int64_t fallback_interval_us;
    int64_t timeout_us;

    struct table table;
    bool has_table; /* otherwise there are only messages in the WAL */
    char mode_name[8];
    char *direct_label;
    const char *message_prefix;  /* null for no messages */
    struct setting *own_columns; /* the mapping of baton's layout, outside windows */
    struct mapping *mapping;     /* null for windows */
    const struct replay *replay; /* null for a live pipeline */
};

static inline const struct postgres_options *postgres_options_of(const struct source_config *config)
{
    return config->options;
}

/* In these modes a row says whether it is delivered, and there is no position. */
static inline bool postgres_consumes_rows(const struct postgres_options *options)
{
    return options->mode == MODE_MARK || options->mode == MODE_DELETE;
}
