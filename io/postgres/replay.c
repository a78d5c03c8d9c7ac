#include "io/postgres/replay.h"

#include <uuid/uuid.h>

#include "engine/bare_store.h"
#include "engine/pipeline.h"
#include "io/postgres/position.h"
#include "io/postgres/postgres.h"
#include "io/postgres/row.h"
#include "io/postgres/schema.h"

/* Derived from the old id, so that an event keeps its new one if it is sent twice in one replay.
 * The overlays make it a well-formed UUID of version 8. */
static const char new_id_columns[] = "id, overlay(overlay(md5(message_id::text || $1) PLACING '8' "
                                     "FROM 13) PLACING '8' FROM 17)::uuid, " OUTBOX_CONTENT;

/* With no pipeline at all, every committed event may be sent. */
static const char pipeline_sql[] =
    "SELECT count(*), string_agg(p.name, ', ' ORDER BY p.name), "
    "  max(p.id) FILTER (WHERE p.name = coalesce($1, 'default') OR p.alone), "
    "  coalesce(max(s.position::text) FILTER (WHERE p.name = coalesce($1, 'default') OR p.alone), "
    "(" POSITION_NOW_SQL ")::text) "
    "FROM (SELECT *, $1::text IS NULL AND count(*) OVER () = 1 AS alone FROM baton.pipelines "
    "      WHERE outbox = :'outbox' AND mode = 'window') p JOIN baton.positions s ON s.pipeline_id "
    "= p.id";

/* Narrows the condition to what the pipeline has delivered, and finds its position. */
static bool narrow(struct buffer *condition, struct position *position, PGconn *connection,
                   const struct source_config *config, const char *name, struct error *error)
{
    PGresult *result = session_query(connection, config, pipeline_sql, SQL_VALUES(name), error);
    if (!result)
        return false;
    bool found = !PQgetisnull(result, 0, 2);
    bool ok = found || (!name && PQgetisnull(result, 0, 1))
                  ? position_parse(position, PQgetvalue(result, 0, 3), error)
                  : fail(error, "choose a pipeline of table %s with --name; it has: %s",
                         postgres_table_name(config),
                         PQgetisnull(result, 0, 1) ? "none" : PQgetvalue(result, 0, 1));
    if (ok)
        sql_append(
            condition,
            " AND (pg_visible_in_snapshot(o.txid, $1) OR o.id <= $2 AND "
            "pg_visible_in_snapshot(o.txid, $3))"
            " AND NOT EXISTS (SELECT FROM baton.parked p WHERE p.pipeline_id = $4 AND p.id = o.id)",
            NULL,
            SQL_VALUES(position->from, sql_integer(position->last_id).text, position->to,
                       found ? PQgetvalue(result, 0, 2) : NULL));
    PQclear(result);
    return ok;
}

static bool count(struct replay *replay, const struct position *live, PGconn *connection,
                  const struct source_config *config, struct error *error)
{
    PGresult *result = session_query(
        connection, config, "SELECT count(*), min(id), max(id) FROM :\"outbox\" o WHERE $!1",
        SQL_VALUES(replay->condition), error);
    if (!result)
        return false;
    replay->count = strtoll(PQgetvalue(result, 0, 0), NULL, 10);
    replay->first_id = strtoll(PQgetvalue(result, 0, 1), NULL, 10);
    replay->last_id = strtoll(PQgetvalue(result, 0, 2), NULL, 10);
    PQclear(result);
    replay->position = position_format(&(struct position){
        .from = "1:1:",
        .to = live->to ? live->to : live->from,
        .to_hi = replay->last_id,
        .last_id = replay->first_id - 1,
    });
    return true;
}

static char *make_columns(bool new_ids)
{
    uuid_t random;
    char salt[UUID_STR_LEN];
    uuid_generate_random(random);
    uuid_unparse(random, salt);
    struct buffer columns = {0};
    sql_append(&columns, new_ids ? new_id_columns : OUTBOX_COLUMNS, NULL, SQL_VALUES(salt));
    return buffer_take_text(&columns);
}

bool replay_plan(struct replay *replay, const struct source_config *config,
                 const struct replay_request *request, struct error *error)
{
    *replay = (struct replay){.columns = make_columns(request->new_ids)};
    if (postgres_options_of(config)->mode != MODE_WINDOW) {
        error_set(error, true,
                  "replay needs mode window; in mode mark, set the rows back to pending instead");
        error->misuse = true;
        return false;
    }
    PGconn *connection =
        (request->dry_run ? schema_connect : schema_connect_to_relay)(config, error);
    char *chosen = connection ? filter_sql(&request->filter, connection, config, error) : NULL;
    struct buffer condition = {0};
    struct position live = {0};
    buffer_append(&condition, slice_of(chosen));
    bool ok = chosen && narrow(&condition, &live, connection, config, request->pipeline, error);
    replay->condition = buffer_take_text(&condition);
    ok = ok && count(replay, &live, connection, config, error);
    position_free(&live);
    free(chosen);
    PQfinish(connection);
    return ok || (!error->misuse && fail_within(error, "%s", config->label));
}

void replay_free(struct replay *replay)
{
    free(replay->position);
    free(replay->columns);
    free(replay->condition);
}

void replay_apply(const struct replay *replay, struct source_config *config)
{
    ((struct postgres_options *)config->options)->replay = replay;
    /* Without a claim to lose, the reader never rewinds. */
    config->store = &bare_store;
    config->first_position = replay->position;
}
