/* Filters of replay and parked: text stays inside its literal, and an id range keeps its ends. */
#include <stdio.h>

#include "io/postgres/filter.h"
#include "tests/fuzz/fuzz.h"

static char *condition(struct event_filter filter)
{
    struct error error;
    /* Only times need a connection. */
    char *sql = filter_sql(&filter, NULL, NULL, &error);
    char *copy = sql ? fuzz_text(slice_of(sql)) : NULL;
    free(sql);
    return copy;
}

static char *without_literals(const char *text)
{
    struct setting setting = {.origin = "origin", .value = (char *)text};
    char *sql =
        condition((struct event_filter){.key = &setting, .topic = &setting, .reason = &setting});
    invariant(sql);
    char *out = sql;
    for (const char *in = sql; *in; in++) {
        bool escapes = in[0] == 'E' && in[1] == '\'';
        if (*in != '\'' && !escapes) {
            *out++ = *in;
            continue;
        }
        for (in += 1 + escapes; *in != '\''; in++) {
            in += escapes && *in == '\\';
            invariant(*in);
        }
    }
    *out = '\0';
    return sql;
}

static void check_id(const char *text)
{
    struct setting setting = {.origin = "origin", .value = (char *)text};
    const char *sql = condition((struct event_filter){.id = &setting});
    if (!sql || strstr(sql, "message_id"))
        return;
    const char *dots = strstr(text, "..");
    unsigned long long first = strtoull(text, NULL, 10);
    unsigned long long last = !dots ? first : dots[2] ? strtoull(dots + 2, NULL, 10) : INT64_MAX;
    char expected[80];
    snprintf(expected, sizeof expected, "true AND o.id BETWEEN %llu AND %llu", first, last);
    invariant(first <= last && same_text(sql, expected));
}

void fuzz(struct slice input)
{
    const char *text = fuzz_text(input);
    invariant(same_text(without_literals(text), without_literals("plain")));
    check_id(text);
}
