/* Table names and values stay data: read by SQL's rules, each comes back as one whole token. The
 * input is a line with a table's name, and then a value. */
#include "io/postgres/sql.h"
#include "tests/fuzz/fuzz.h"

static void take(const char **cursor, char byte)
{
    invariant(*(*cursor)++ == byte);
}

static void take_quoted(const char **cursor, char quote, const char *expected, char follower)
{
    bool escapes = quote == '\'' && **cursor == 'E';
    *cursor += escapes;
    take(cursor, quote);
    for (; *expected; expected++) {
        /* Without the E, a backslash's meaning would depend on the server's settings. */
        bool backslash = *expected == '\\' && quote == '\'';
        invariant(!backslash || escapes);
        if (backslash || *expected == quote)
            take(cursor, *expected);
        take(cursor, *expected);
    }
    take(cursor, quote);
    take(cursor, follower);
}

static void check_sql(const struct table *table, const char *value)
{
    struct buffer out = {0};
    sql_append(&out, ":\"outbox\" :\"outbox_window\" :'schema' :'table' :'outbox' $1 $2", table,
               SQL_VALUES(value, NULL));
    char *sql = buffer_take_text(&out);
    char *suffixed = text_format("%s_window", table->name);
    const char *cursor = sql;
    take_quoted(&cursor, '"', table->schema, '.');
    take_quoted(&cursor, '"', table->name, ' ');
    take_quoted(&cursor, '"', table->schema, '.');
    take_quoted(&cursor, '"', suffixed, ' ');
    take_quoted(&cursor, '\'', table->schema, ' ');
    take_quoted(&cursor, '\'', table->name, ' ');
    take_quoted(&cursor, '\'', table->display, ' ');
    take_quoted(&cursor, '\'', value, ' ');
    invariant(same_text(cursor, "NULL"));
    invariant(strlen(suffixed) <= IDENTIFIER_BYTES_MAX);
    free(suffixed);
    free(sql);
}

static void check_array(const char *value)
{
    struct buffer array = {0};
    sql_array_add(&array, value);
    sql_array_add(&array, NULL);
    const char *cursor = sql_array_text(&array);
    take(&cursor, '{');
    take(&cursor, '"');
    for (; *value; value++) {
        if (*value == '"' || *value == '\\')
            take(&cursor, '\\');
        take(&cursor, *value);
    }
    invariant(same_text(cursor, "\",NULL}"));
    buffer_free(&array);
}

void fuzz(struct slice input)
{
    struct table table, again;
    struct error error;
    if (!table_parse(&table, fuzz_text(fuzz_line(&input)), &error))
        return;
    /* Names are also put inside dollar-quoted function bodies. */
    invariant(!strchr(table.display, '$'));
    invariant(table_parse(&again, table.display, &error));
    invariant(same_text(table.schema, again.schema) && same_text(table.name, again.name));
    check_sql(&table, fuzz_text(input));
    check_array(fuzz_text(input));
}
