#include "io/postgres/indexes.h"

char *indexes_reading_keys(const struct postgres_options *options)
{
    if (!postgres_consumes_rows(options))
        return NULL;
    const char *id = mapping_name(options->mapping, ROLE_ID);
    const char *order = mapping_name(options->mapping, ROLE_ORDER);
    return order && order != id ? text_format("{%s}, {%s}", order, id) : text_format("{%s}", id);
}

PGresult *indexes_find_missing(PGconn *connection, const struct source_config *config,
                               struct error *error)
{
    const struct postgres_options *options = postgres_options_of(config);
    const struct setting *const *fragments = options->mapping->fragments;
    char *keys = indexes_reading_keys(options);
    PGresult *result = session_query(
        connection, config,
        "SELECT statement FROM (VALUES ($1, $2), "
        "  ('{' || $3 || '}', coalesce($4, 'NOT (' || $2 || chr(10) || ')'))) wanted (keys, "
        "condition), "
        "  baton.missing_index(:'outbox', keys, condition) statement",
        SQL_VALUES(keys, setting_value(fragments[FRAGMENT_PENDING]),
                   options->clean ? mapping_name(options->mapping, ROLE_DELIVERED_AT) : NULL,
                   setting_value(fragments[FRAGMENT_DELIVERED])),
        error);
    free(keys);
    return result;
}
