#include "io/postgres/sql.h"

#include <ctype.h>
#include <stdio.h>

#include "base/memory.h"

#define NAME_HINT "write NAME or SCHEMA.NAME, with double quotes around unusual names"

/* Takes one identifier, and leaves the cursor after it. */
static bool parse_identifier(char *out, const char **cursor, struct error *error)
{
    const char *in = *cursor;
    bool quoted = *in == '"';
    size_t size = 0;
    for (in += quoted; *in && (quoted ? in[0] != '"' || in[1] == '"' : *in != '.'); in++) {
        unsigned char byte = *in;
        /* A dollar sign could end the quoting of a function's body. */
        if (byte == '$' || iscntrl(byte))
            return fail(error, "a table's name cannot contain $ or control characters");
        if (!quoted && !isalnum(byte) && byte != '_' && byte < 0x80)
            return fail(error, NAME_HINT);
        if (size == IDENTIFIER_BYTES_MAX)
            return fail(error, "a name is longer than %d bytes", IDENTIFIER_BYTES_MAX);
        out[size++] = (char)(quoted ? byte : tolower(byte));
        in += byte == '"';
    }
    if (size == 0 || (quoted && *in++ != '"'))
        return fail(error, NAME_HINT);
    out[size] = '\0';
    *cursor = in;
    return true;
}

static void append_quoted_slice(struct buffer *out, struct slice text, char quote)
{
    /* E'' reads the same whatever standard_conforming_strings is. */
    bool escapes = quote == '\'' && memchr(text.data, '\\', text.size);
    char *start = buffer_reserve(out, 2 * text.size + 3);
    char *end = start;
    if (escapes)
        *end++ = 'E';
    *end++ = quote;
    for (const char *letter = text.data; letter < text.data + text.size; letter++) {
        if (*letter == quote || (escapes && *letter == '\\'))
            *end++ = *letter;
        *end++ = *letter;
    }
    *end++ = quote;
    out->size += end - start;
}

static void append_quoted(struct buffer *out, const char *text, char quote)
{
    append_quoted_slice(out, (struct slice){text, strlen(text)}, quote);
}

void sql_append_literal(struct buffer *out, struct slice text)
{
    if (text.data)
        append_quoted_slice(out, text, '\'');
    else
        buffer_append(out, SLICE("NULL"));
}

static void append_identifier(struct buffer *out, const char *name, bool always_quote)
{
    if (always_quote || name[strspn(name, "abcdefghijklmnopqrstuvwxyz_0123456789")])
        append_quoted(out, name, '"');
    else
        buffer_append(out, slice_of(name));
}

static char *qualify(const struct table *table, struct slice suffix, bool always_quote)
{
    char name[2 * IDENTIFIER_BYTES_MAX];
    snprintf(name, sizeof name, "%s%.*s", table->name, (int)suffix.size, suffix.data);
    struct buffer out = {0};
    append_identifier(&out, table->schema, always_quote);
    buffer_append(&out, SLICE("."));
    append_identifier(&out, name, always_quote);
    return buffer_take_text(&out);
}

bool table_parse(struct table *table, const char *text, struct error *error)
{
    *table = (struct table){.schema = "public"};
    if (!parse_identifier(table->name, &text, error))
        return false;
    if (*text == '.') {
        text++;
        memcpy(table->schema, table->name, sizeof table->schema);
        if (!parse_identifier(table->name, &text, error))
            return false;
    }
    if (*text)
        return fail(error, NAME_HINT);
    char *display = qualify(table, SLICE(""), false);
    snprintf(table->display, sizeof table->display, "%s", display);
    free(display);
    return true;
}

static void append_name(struct buffer *out, struct slice name, char quote,
                        const struct table *table)
{
    if (slice_equal(name, SLICE("schema"))) {
        append_quoted(out, table->schema, quote);
    } else if (slice_equal(name, SLICE("table"))) {
        append_quoted(out, table->name, quote);
    } else {
        size_t prefix = strlen("outbox");
        invariant(strncmp(name.data, "outbox", prefix) == 0);
        char *text =
            qualify(table, (struct slice){name.data + prefix, name.size - prefix}, quote == '"');
        if (quote == '"')
            buffer_append(out, slice_of(text));
        else
            append_quoted(out, text, quote);
        free(text);
    }
}

void sql_append(struct buffer *out, const char *sql, const struct table *table,
                const char *const *values)
{
    while (*sql) {
        if (sql[0] == '$' && isdigit((unsigned char)sql[1])) {
            sql_append_literal(out, slice_of(values[sql[1] - '1']));
            sql += 2;
        } else if (sql[0] == '$' && sql[1] == '!') {
            buffer_append(out, slice_of(values[sql[2] - '1']));
            sql += 3;
        } else if (sql[0] == ':' && (sql[1] == '"' || sql[1] == '\'') &&
                   islower((unsigned char)sql[2])) {
            const char *end = strchr(sql + 2, sql[1]);
            append_name(out, (struct slice){sql + 2, end - sql - 2}, sql[1], table);
            sql = end + 1;
        } else {
            size_t size = 1 + strcspn(sql + 1, "$:");
            buffer_append(out, (struct slice){sql, size});
            sql += size;
        }
    }
}

void sql_array_add(struct buffer *array, const char *text)
{
    sql_array_add_slice(array, slice_of(text));
}

void sql_array_add_slice(struct buffer *array, struct slice text)
{
    buffer_append(array, array->size ? SLICE(",") : SLICE("{"));
    if (!text.data) {
        buffer_append(array, SLICE("NULL"));
        return;
    }
    char *start = buffer_reserve(array, 2 * text.size + 2);
    char *out = start;
    *out++ = '"';
    for (const char *letter = text.data; letter < text.data + text.size; letter++) {
        if (*letter == '"' || *letter == '\\')
            *out++ = '\\';
        *out++ = *letter;
    }
    *out++ = '"';
    array->size += out - start;
}

const char *sql_array_text(struct buffer *array)
{
    buffer_format(array, array->size ? "}" : "{}");
    return array->data;
}

struct sql_number sql_integer(long long value)
{
    struct sql_number number;
    snprintf(number.text, sizeof number.text, "%lld", value);
    return number;
}

struct sql_number sql_interval(long long duration_us)
{
    /* In these units each field fits the 32 bits that older servers allow. */
    struct sql_number number;
    snprintf(number.text, sizeof number.text, "%d hours %d ms", (int)(duration_us / 3600000000),
             (int)(duration_us % 3600000000 / 1000));
    return number;
}
