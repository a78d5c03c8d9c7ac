#include "io/postgres/postgres.h"

#include "base/url.h"
#include "io/postgres/options.h"
#include "io/postgres/pending.h"
#include "io/postgres/rules.h"
#include "io/postgres/session.h"
#include "io/postgres/store.h"
#include "io/postgres/wal.h"
#include "io/postgres/window.h"

#define FIELD(name) offsetof(struct postgres_options, name)

static const struct option_spec postgres_options[] = {
    {.name = "table",
     .kind = OPTION_TEXT,
     .offset = FIELD(table_setting),
     .help = "the outbox table, or none for WAL messages alone (default baton.outbox)"},
    {.name = "password",
     .kind = OPTION_TEXT,
     .offset = FIELD(password),
     .help = "the database password, best given as ${file:PATH} or ${VARIABLE}"},
    {.name = "layout",
     .kind = OPTION_CHOICE,
     .offset = FIELD(layout),
     .choices = "baton|custom|raytree|brighter|trendyol|debezium",
     .fallback = "baton",
     .help = "the table's columns"},
    {.name = "mode",
     .kind = OPTION_CHOICE,
     .offset = FIELD(mode),
     .choices = MODE_NAMES,
     .fallback = "window",
     .help = "how the table is read; a layout brings its own default"},
    {.name = "columns", .kind = OPTION_TREE, .offset = FIELD(columns)},
    {.name = "create", .kind = OPTION_TEXT, .offset = FIELD(create)},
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
    {.name = "clean",
     .kind = OPTION_SWITCH,
     .offset = FIELD(clean),
     .fallback = "false",
     .help = "in mode mark, delete delivered rows after the retention"},
    {.name = "min_age",
     .kind = OPTION_DURATION,
     .offset = FIELD(min_age_us),
     .fallback = "0s",
     .min = "0s",
     .max = "365d",
     .help = "in modes mark and delete, how old a row must be"},
    {.name = "batch_size",
     .kind = OPTION_COUNT,
     .offset = FIELD(batch_size),
     .fallback = "10000",
     .min = "1",
     .max = "100000",
     .help = "the most rows to read at once"},
    {.name = "poll_interval",
     .kind = OPTION_DURATION,
     .offset = FIELD(poll_interval_us),
     .fallback = "40ms",
     .min = "1ms",
     .max = "1h",
     .help = "the longest pause between polls of an idle outbox"},
    {.name = "notify",
     .kind = OPTION_TEXT,
     .offset = FIELD(notify),
     .help = "a channel on which writers wake the relay; it slows their commits"},
    {.name = "fallback_interval",
     .kind = OPTION_DURATION,
     .offset = FIELD(fallback_interval_us),
     .fallback = "5s",
     .min = "1ms",
     .max = "1h",
     .help = "the pause between polls while baton listens on that channel"},
    {.name = "direct_url",
     .kind = OPTION_TEXT,
     .offset = FIELD(direct_url),
     .help = "a URL that bypasses the connection pooler, for notify and mode wal"},
    {.name = "slot",
     .kind = OPTION_TEXT,
     .offset = FIELD(slot),
     .help = "in mode wal, the replication slot (default: one of baton's own)"},
    {.name = "publication",
     .kind = OPTION_TEXT,
     .offset = FIELD(publication),
     .help = "its publication (default: one of baton's own, or that of an existing slot)"},
    {.name = "existing_rows",
     .kind = OPTION_CHOICE,
     .offset = FIELD(existing_rows),
     .choices = EXISTING_ROWS_NAMES,
     .fallback = "auto",
     .help = "rows older than the slot; auto sends them unless the slot has been read"},
    {.name = "messages",
     .kind = OPTION_TEXT,
     .offset = FIELD(messages),
     .help = "in mode wal, the prefix of pg_logical_emit_message events"},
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

/* Outside windows, baton's own layout is a mapping like any other. */
static struct setting *make_own_columns(void)
{
    static const char *const columns[][2] = {
        {"id", "id"},
        {"message_id", "message_id"},
        {"topic", "topic"},
        {"key", "key"},
        {"type", "type"},
        {"time", "created_at"},
        {"headers_from", "headers"},
        {"payload", "payload"},
        {"payload_bytes", "payload_bytes"},
    };
    struct setting *map = setting_add(NULL, SETTING_MAP, "columns", "--layout baton");
    struct error error;
    for (size_t i = 0; i < count_of(columns); i++)
        invariant(setting_assign(setting_add(map, SETTING_VALUE, columns[i][0], map->origin),
                                 columns[i][1], &error));
    return map;
}

static bool read_table(struct postgres_options *options, struct error *error)
{
    const struct setting *table = options->table_setting;
    const char *name = table ? table->value : "baton.outbox";
    if (!table_parse(&options->table, name, error))
        return table && setting_blame(table, error);
    options->has_table = strcasecmp(name, "none") != 0;
    /* Two outboxes must not both send the same messages. */
    bool first = !options->has_table || strcmp(options->table.display, "baton.outbox") == 0;
    options->message_prefix = options->messages ? options->messages->value : first ? "baton" : "";
    if (options->mode != MODE_WAL || !*options->message_prefix)
        options->message_prefix = NULL;
    return true;
}

static bool read_mapping(struct postgres_options *options, struct error *error)
{
    if (options->columns && options->layout == LAYOUT_BATON)
        options->layout = LAYOUT_CUSTOM;
    if (options->layout == LAYOUT_BATON && options->mode != MODE_WINDOW)
        options->columns = options->own_columns = make_own_columns();
    return !options->columns || (options->mapping = mapping_parse(options->columns, error));
}

static bool read_url(const struct setting *url, char **label, struct error *error)
{
    return !url || (*label = session_label(url->value, error)) || setting_blame(url, error);
}

static bool postgres_configure(struct source_config *config, struct error *error)
{
    static const struct source_mode *const modes[] = {
        [MODE_WINDOW] = &window_mode,
        [MODE_MARK] = &pending_mode,
        [MODE_DELETE] = &pending_mode,
        [MODE_WAL] = &wal_mode,
    };
    struct postgres_options *options = config->options;
    config->mode = modes[options->mode];
    config->store = &postgres_store;
    slice_put(options->mode_name, option_choice(MODE_NAMES, options->mode));
    return read_table(options, error) && read_mapping(options, error) &&
           rules_check(options, error) && read_url(config->url, &config->label, error) &&
           read_url(options->direct_url, &options->direct_label, error);
}

static void postgres_unconfigure(struct source_config *config)
{
    struct postgres_options *options = config->options;
    mapping_free(options->mapping);
    setting_free(options->own_columns);
    free(options->direct_label);
}

const char *postgres_table_name(const struct source_config *config)
{
    const struct postgres_options *options = postgres_options_of(config);
    return options->has_table ? options->table.display : "none";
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
    .unconfigure = postgres_unconfigure,
};
