#include "io/postgres/postgres.h"

#include "base/url.h"
#include "io/postgres/options.h"
#include "io/postgres/session.h"
#include "io/postgres/store.h"
#include "io/postgres/window.h"

#define FIELD(name) offsetof(struct postgres_options, name)

static const struct option_spec postgres_options[] = {
    {.name = "table",
     .kind = OPTION_TEXT,
     .offset = FIELD(table_setting),
     .help = "the outbox table (default baton.outbox)"},
    {.name = "password",
     .kind = OPTION_TEXT,
     .offset = FIELD(password),
     .help = "the database password, best given as ${file:PATH} or ${VARIABLE}"},
    {.name = "layout",
     .kind = OPTION_CHOICE,
     .offset = FIELD(layout),
     .choices = "baton",
     .fallback = "baton",
     .help = "the table's columns"},
    {.name = "mode",
     .kind = OPTION_CHOICE,
     .offset = FIELD(mode),
     .choices = "window",
     .fallback = "window",
     .help = "how the table is read"},
    {.name = "start",
     .kind = OPTION_CHOICE,
     .offset = FIELD(start),
     .choices = "oldest|now",
     .fallback = "oldest",
     .help = "where a new pipeline begins"},
    {.name = "retention",
     .kind = OPTION_DURATION,
     .offset = FIELD(retention_us),
     .fallback = "24h",
     .min = "0s",
     .max = "36500d",
     .help = "how long delivered events are kept"},
    {.name = "poll_interval",
     .kind = OPTION_DURATION,
     .offset = FIELD(poll_interval_us),
     .fallback = "40ms",
     .min = "1ms",
     .max = "1h",
     .help = "the longest pause between polls of an idle outbox"},
    {.name = "timeout",
     .kind = OPTION_DURATION,
     .offset = FIELD(timeout_us),
     .fallback = "30s",
     .min = "1s",
     .max = "1h",
     .help = "how long the database may stay silent before baton reconnects"},
    {0},
};

static bool postgres_accepts(const char *url)
{
    /* libpq also takes "host=... dbname=...". */
    return url_has_scheme(url, "postgres") || url_has_scheme(url, "postgresql") ||
           url[strcspn(url, ":=")] == '=';
}

static bool postgres_configure(struct source_config *config, struct error *error)
{
    struct postgres_options *options = config->options;
    config->store = &postgres_store;
    const struct setting *table = options->table_setting;
    if (!table_parse(&options->table, table ? table->value : "baton.outbox", error))
        return table && setting_blame(table, error);
    if (!config->url)
        return true;
    config->label = session_label(config->url->value, error);
    return config->label || setting_blame(config->url, error);
}

const char *postgres_table_name(const struct source_config *config)
{
    return postgres_options_of(config)->table.display;
}

bool postgres_same_outbox(const struct source_config *a, const struct source_config *b)
{
    return strcmp(postgres_table_name(a), postgres_table_name(b)) == 0 &&
           strcmp(a->url ? a->url->value : "", b->url ? b->url->value : "") == 0;
}

const struct source_type postgres_source = {
    .url_form = "postgres://USER:PASSWORD@HOST:PORT/DATABASE",
    .accepts = postgres_accepts,
    .options = postgres_options,
    .options_size = sizeof(struct postgres_options),
    .configure = postgres_configure,
    .open = window_open,
    .start = window_start,
    .resume = window_resume,
    .halt = window_halt,
    .position = window_position,
    .close = window_close,
};
