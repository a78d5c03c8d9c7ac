#include "io/postgres/filter.h"

#include <ctype.h>
#include <errno.h>
#include <uuid/uuid.h>

static bool take_id(const char **cursor, long long *id)
{
    if (!isdigit((unsigned char)**cursor))
        return false;
    char *end;
    errno = 0;
    *id = strtoll(*cursor, &end, 10);
    *cursor = errno ? *cursor : end;
    return !errno;
}

static bool add_id(struct buffer *sql, const struct setting *setting, struct error *error)
{
    const char *text = setting->value;
    if (uuid_parse(text, (uuid_t){0}) == 0) {
        sql_append(sql, " AND lower(o.message_id::text) = lower($1)", NULL, SQL_VALUES(text));
        return true;
    }
    long long first = 0;
    long long last = INT64_MAX;
    bool ok = take_id(&text, &first);
    if (strncmp(text, "..", 2) == 0) {
        text += 2;
        ok |= take_id(&text, &last);
    } else {
        last = first;
    }
    if (!ok || *text || first > last)
        return setting_fail(setting, error,
                            "expected an id, a range such as 100..200, or a message id");
    buffer_format(sql, " AND o.id BETWEEN %lld AND %lld", first, last);
    return true;
}

static void add_topic(struct buffer *sql, const char *pattern)
{
    struct buffer like = {0};
    for (; *pattern; pattern++)
        buffer_format(&like, strchr("%_\\", *pattern) ? "\\%c" : "%c",
                      *pattern == '*' ? '%' : *pattern);
    char *text = buffer_take_text(&like);
    sql_append(sql, " AND o.topic LIKE $1", NULL, SQL_VALUES(text));
    free(text);
}

static bool add_time(struct buffer *sql, const char *condition, const struct setting *setting,
                     PGconn *connection, const struct source_config *config, struct error *error)
{
    if (!setting)
        return true;
    int64_t ago_us;
    PGresult *result =
        option_parse_duration(setting->value, &ago_us)
            ? session_query(connection, config, "SELECT to_json(now() - $1::interval) #>> '{}'",
                            SQL_VALUES(sql_interval(ago_us).text), error)
            : session_query(connection, config, "SELECT to_json($1::timestamptz) #>> '{}'",
                            SQL_VALUES(setting->value), error);
    if (!result)
        return error->permanent &&
               setting_fail(setting, error,
                            "expected a time such as 2027-01-31T12:00Z, or a duration such as 2h");
    sql_append(sql, condition, NULL, SQL_VALUES(PQgetvalue(result, 0, 0)));
    PQclear(result);
    return true;
}

char *filter_sql(const struct event_filter *filter, PGconn *connection,
                 const struct source_config *config, struct error *error)
{
    struct buffer sql = {0};
    buffer_append(&sql, SLICE("true"));
    if (filter->key)
        sql_append(&sql, " AND o.key = $1", NULL, SQL_VALUES(filter->key->value));
    if (filter->topic)
        add_topic(&sql, filter->topic->value);
    if (filter->reason)
        sql_append(&sql, " AND strpos(lower(" REASON_SQL "), lower($1)) > 0", NULL,
                   SQL_VALUES(filter->reason->value));
    if ((!filter->id || add_id(&sql, filter->id, error)) &&
        add_time(&sql, " AND o.created_at >= $1", filter->since, connection, config, error) &&
        add_time(&sql, " AND o.created_at < $1", filter->until, connection, config, error))
        return buffer_take_text(&sql);
    buffer_free(&sql);
    return NULL;
}
