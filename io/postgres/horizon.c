#include "io/postgres/horizon.h"

#include "io/postgres/row.h"

enum probe_column {
    PROBE_TOP,
    PROBE_WRITERS,
    PROBE_BLOCKED,
    PROBE_COLUMNS,
};

/* The snapshot is taken before the locks are read. A prepared transaction has changed its name, so
 * any of them may be a writer. */
static const char probe_sql[] = SESSION_ISOLATION "SELECT baton.begin_page(NULL);" LINK_COPY(
    "SELECT (SELECT max($!1) FROM :\"outbox\" o WHERE $!1 > $2::bigint)::bigint,"
    "  array_agg(virtualtransaction)::text,"
    "  count(*) FILTER (WHERE pid IS NULL OR virtualtransaction = ANY ($3::text[])) "
    "FROM pg_locks WHERE relation IN ($4, :'outbox'::regclass) AND mode = 'RowExclusiveLock'"
    "  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())");

static void forget_next(struct horizon *horizon)
{
    free(horizon->writers);
    horizon->writers = NULL;
}

void horizon_reset(struct horizon *horizon)
{
    forget_next(horizon);
    horizon->id = horizon->seen = NO_ID;
}

void horizon_request(struct horizon *horizon, struct link *link, bool afresh)
{
    horizon->afresh = afresh;
    link_query(link, probe_sql,
               SQL_VALUES(link->shape->id, sql_integer(afresh ? NO_ID : horizon->id).text,
                          horizon->writers, link->shape->sequence));
}

void horizon_take(struct horizon *horizon, struct slice row)
{
    struct slice fields[PROBE_COLUMNS];
    if (!row_split(row, fields, PROBE_COLUMNS))
        return;
    if (horizon->writers && row_integer(fields[PROBE_BLOCKED]) == 0) {
        horizon->id = horizon->next_id;
        forget_next(horizon);
    }
    int64_t top = fields[PROBE_TOP].data ? row_integer(fields[PROBE_TOP]) : NO_ID;
    if (horizon->afresh && top != NO_ID && top < horizon->id)
        horizon_reset(horizon);
    top = MAX(top, horizon->seen);
    if (!fields[PROBE_WRITERS].data) {
        horizon->id = MAX(horizon->id, top);
    } else if (!horizon->writers && top > horizon->id) {
        horizon->next_id = top;
        horizon->writers = slice_copy(fields[PROBE_WRITERS]);
    }
}
