#include "io/postgres/store.h"

#include "engine/pipeline.h"
#include "io/postgres/cleaner.h"
#include "io/postgres/link.h"
#include "io/postgres/owner.h"
#include "io/postgres/parcel.h"
#include "io/postgres/position.h"
#include "io/postgres/row.h"

#define CLAIM_RETRY_US (250 * MILLISECOND)

#define FETCH_BYTES_MAX (4 * MIB)

enum call {
    CALL_CLAIM,
    CALL_SAVE,
    CALL_PARK,
    CALL_FETCH,
    CALL_RECORD,
    CALL_COUNT,
};

enum claim_column {
    CLAIM_TOKEN,
    CLAIM_POSITION,
    CLAIM_HOLDER,
    CLAIM_OLD_DESTINATION,
    CLAIM_PARKED,
    CLAIM_ROUTES,
    CLAIM_FIRST_ID,
    CLAIM_COLUMNS,
};

struct store {
    struct reader *reader;
    const struct pipeline_config *config;
    struct link link;
    struct cleaner cleaner;
    char *owner;
    char *destination;

    struct sql_number routes; /* their fingerprint */

    enum call calls[CALL_COUNT]; /* under way, oldest first */
    size_t call_count;
    int64_t numbers[2]; /* the answer to a park or a record */
    int64_t loaded_id;

    bool wants_claim;
    bool has_claimed;
    bool standing_by;
    char *answer[CLAIM_COLUMNS]; /* to the last claim */
    struct timer retry;
};

#define CLAIM_SQL(first_position)                                                                  \
    SESSION_ISOLATION LINK_COPY("SELECT token::text, saved::text, holder, old_destination, "       \
                                "parked::text, routes::text, first_id::text "                      \
                                "FROM baton.claim(:'outbox', $1, $2, $3, " first_position          \
                                ", $4, $5, $6, $7, $8, $9)")

static struct store *store_of(struct link *link)
{
    return container_of(link, struct store, link);
}

static void call(struct store *store, enum call call, const char *sql, const char *const *values)
{
    invariant(store->call_count < CALL_COUNT);
    store->calls[store->call_count++] = call;
    link_query(&store->link, sql, values);
}

static const char *dead_holder(const struct store *store)
{
    const char *holder = store->answer[CLAIM_HOLDER];
    return holder && owner_is_dead(holder, store->owner) ? holder : NULL;
}

static void try_claim(struct store *store)
{
    if (!store->wants_claim || !link_is_idle(&store->link))
        return;
    const struct postgres_options *options = store->link.options;
    /* If a failover loses a pipeline that has run, a second "now" would skip events. */
    bool now = options->start == START_NOW && !store->has_claimed;
    const char *sql = options->mode != MODE_WINDOW ? CLAIM_SQL("'{\"version\": 1}'")
                      : now                        ? CLAIM_SQL(POSITION_NOW_SQL)
                                                   : CLAIM_SQL(POSITION_OLDEST_SQL);
    call(store, CALL_CLAIM, sql,
         SQL_VALUES(store->config->name, store->destination,
                    sql_interval(options->retention_us).text, store->owner, dead_holder(store),
                    sql_interval(store->config->lease_us).text, options->mode_name,
                    setting_value(options->slot), setting_value(options->publication)));
}

static void take_claim(struct store *store, struct slice row)
{
    struct slice fields[CLAIM_COLUMNS] = {0};
    bool ok = row_split(row, fields, CLAIM_COLUMNS);
    for (size_t i = 0; i < CLAIM_COLUMNS; i++) {
        free(store->answer[i]);
        store->answer[i] = ok ? slice_copy(fields[i]) : NULL;
    }
}

static void take_event(struct store *store, struct slice bytes)
{
    struct outbox_row row;
    if (!parked_row_parse(&row, bytes)) {
        struct error error;
        error_set(&error, true,
                  "baton.parked holds a row that is no event; was the table altered?");
        reader_fail(store->reader, &error);
        return;
    }
    struct event *event = parking_add(store->reader, outbox_row_size(&row));
    outbox_row_to_event(&row, event_bytes(event), event);
    store->loaded_id = event->id;
    parking_submit(store->reader, event);
}

static bool on_row(struct link *link, struct slice row)
{
    struct store *store = store_of(link);
    struct slice fields[count_of(store->numbers)];
    if (store->calls[0] == CALL_CLAIM)
        take_claim(store, row);
    else if (store->calls[0] == CALL_FETCH)
        take_event(store, row);
    else if (row_split(row, fields, count_of(fields)))
        for (size_t i = 0; i < count_of(fields); i++)
            store->numbers[i] = row_integer(fields[i]);
    return true;
}

static void stand_by(struct store *store)
{
    const char *holder = store->answer[CLAIM_HOLDER];
    bool at_once = dead_holder(store);
    timer_set(store->link.core, &store->retry, at_once ? 0 : CLAIM_RETRY_US);
    if (at_once || !holder || store->standing_by)
        return;
    store->standing_by = true;
    log_info(reader_log(store->reader), "standing by while %.*s holds the lease",
             (int)strcspn(holder, " "), holder);
}

static void take_lease(struct store *store)
{
    if (store->answer[CLAIM_OLD_DESTINATION])
        log_warning(reader_log(store->reader),
                    "its destination was %s and is now %s; events delivered earlier are not sent "
                    "again, unless you run under a new name",
                    store->answer[CLAIM_OLD_DESTINATION], store->destination);
    if (!store->has_claimed)
        cleaner_start(&store->cleaner, store->reader);
    store->has_claimed = true;
    store->wants_claim = store->standing_by = false;
    store->loaded_id = INT64_MIN;
    timer_cancel(&store->retry);
    reader_claimed(store->reader,
                   &(struct claim){.position = store->answer[CLAIM_POSITION],
                                   .token = store->answer[CLAIM_TOKEN],
                                   .first_id = strtoll(store->answer[CLAIM_FIRST_ID], NULL, 10),
                                   .parked = strtoll(store->answer[CLAIM_PARKED], NULL, 10)});
}

static void on_finished(struct link *link)
{
    struct store *store = store_of(link);
    enum call call = store->calls[0];
    memmove(store->calls, store->calls + 1, --store->call_count * sizeof call);
    if (call == CALL_SAVE)
        reader_saved(store->reader);
    else if (call == CALL_PARK)
        parking_parked(store->reader, store->numbers[0], store->numbers[1]);
    else if (call == CALL_FETCH)
        parking_fetched(store->reader);
    else if (call == CALL_RECORD)
        parking_recorded(store->reader, store->numbers[1]);
    else if (store->answer[CLAIM_TOKEN])
        take_lease(store);
    else
        stand_by(store);
}

static void on_ready(struct link *link)
{
    try_claim(store_of(link));
}

/* The server may be another one now, or restored from a copy. */
static void on_disconnected(struct link *link)
{
    store_of(link)->call_count = 0;
    reader_rewind(link->reader);
}

static void on_retry(struct timer *timer)
{
    try_claim(container_of(timer, struct store, retry));
}

static const struct link_owner link_owner = {
    .purpose = LINK_STORES,
    .ready = on_ready,
    .row = on_row,
    .finished = on_finished,
    .disconnected = on_disconnected,
};

static void *store_open(struct reader *reader)
{
    struct store *store = allocate(sizeof *store);
    store->reader = reader;
    store->config = reader_config(reader);
    store->owner = owner_name();
    store->retry.fire = on_retry;
    struct buffer labels = {0};
    uint64_t routes = 0;
    for (size_t i = 0; i < store->config->sink_count; i++) {
        buffer_format(&labels, "%s%s", i ? ", " : "", store->config->sinks[i].label);
        routes = route_fingerprint(&store->config->sinks[i].route, routes);
    }
    store->routes = sql_integer((int64_t)routes);
    store->destination = buffer_take_text(&labels);
    link_open(&store->link, &link_owner, reader);
    return store;
}

static void store_claim(void *self)
{
    struct store *store = self;
    store->wants_claim = true;
    store->call_count = 0;
    link_discard(&store->link);
    try_claim(store);
}

static void store_save(void *self, const char *position, bool release)
{
    struct store *store = self;
    call(store, CALL_SAVE, SESSION_ISOLATION "SELECT baton.save($1, $2, $3)",
         SQL_VALUES(store->answer[CLAIM_TOKEN], position,
                    release ? NULL : sql_interval(store->config->lease_us).text));
}

/* The server copies the events from the outbox, which has them until the position moves on. */
static void park_by_ids(struct store *store, const struct event *event, size_t count)
{
    struct outcomes outcomes = {0};
    for (; count--; event = event->next)
        outcomes_add(&outcomes, event);
    call(store, CALL_PARK,
         SESSION_ISOLATION LINK_COPY("SELECT * FROM :\"outbox_park\"($1, $2, $3, $4, $5, $6, $7)"),
         SQL_VALUES(store->answer[CLAIM_TOKEN], sql_array_text(&outcomes.ids),
                    sql_array_text(&outcomes.hashes), sql_array_text(&outcomes.reasons),
                    store->routes.text, sql_integer(store->config->park_limit).text,
                    sql_integer(store->config->park_limit_bytes).text));
    outcomes_free(&outcomes);
}

#define PARK_WHOLE "SELECT * FROM baton.park($1, ARRAY[$!2], $3, $4, $5)"

static const char park_whole_sql[] = SESSION_ISOLATION LINK_COPY(PARK_WHOLE);
/* A row and its parked event change together, so that no crash loses or doubles the event. */
static const char park_rows_sql[] = SHAPE_LOCK "SELECT baton.begin_ids($1, :'outbox');" LINK_COPY(
    "WITH baton_park AS (" PARK_WHOLE "), baton_mark AS ("
    "  $!6 WHERE $!7 = ANY (($!8)[:(SELECT taken FROM baton_park)]) RETURNING $!9 AS pending"
    ") SELECT * FROM baton_park"
    "  WHERE baton.check_marks(:'outbox', (SELECT bool_or(pending) FROM baton_mark))");

static void park_whole(struct store *store, const struct event *event, size_t count)
{
    const struct postgres_options *options = store->link.options;
    const struct shape *shape = postgres_consumes_rows(options) ? store->link.shape : NULL;
    const char *encoding = PQparameterStatus(store->link.connection, "server_encoding");
    bool ascii = encoding && strcmp(encoding, "UTF8") != 0 && strcmp(encoding, "SQL_ASCII") != 0;
    struct buffer events = {0}, names = {0}, ids = {0};
    for (size_t i = 0; i < count; i++, event = event->next) {
        parcel_append(&events, event, ascii);
        buffer_format(&events, "%s", i + 1 < count ? ", " : "");
        sql_array_add_slice(&names, event->origin->name);
    }
    sql_append(&ids, "$1::$!2[]", NULL,
               SQL_VALUES(sql_array_text(&names), shape ? shape->id_type : ""));
    char *id_array = buffer_take_text(&ids);
    call(store, CALL_PARK, shape ? park_rows_sql : park_whole_sql,
         SQL_VALUES(store->answer[CLAIM_TOKEN], events.data, store->routes.text,
                    sql_integer(store->config->park_limit).text,
                    sql_integer(store->config->park_limit_bytes).text,
                    shape ? shape->mark_parked : NULL, shape ? shape->id : NULL, id_array,
                    shape && options->mode == MODE_MARK ? shape->pending : "false"));
    buffer_free(&events);
    buffer_free(&names);
    free(id_array);
}

static void store_park(void *self, const struct event *events, size_t count)
{
    (events->origin ? park_whole : park_by_ids)(self, events, count);
}

/* The sum keeps a page small even if the headers are large. */
static const char load_sql[] = SESSION_ISOLATION "SELECT baton.begin_page($1);" LINK_COPY(
    "SELECT id, message_id, topic, key, type, headers, NULL, NULL, NULL, NULL, NULL FROM ("
    "  SELECT *, sum(bytes) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - bytes AS before FROM ("
    "    SELECT id, message_id, topic, key, type, headers,"
    "      greatest(0, size - coalesce(octet_length(payload), octet_length(payload_bytes), 0)) AS "
    "bytes"
    "    FROM baton.parked WHERE pipeline_id = (SELECT pipeline_id FROM baton.check_claim($1))"
    "      AND id > $2 ORDER BY id LIMIT 5000) page"
    ") summed WHERE before < $3 ORDER BY id");

static void store_fetch(void *self, enum fetch fetch)
{
    struct store *store = self;
    const char *token = store->answer[CLAIM_TOKEN];
    if (fetch == FETCH_ALL)
        call(store, CALL_FETCH, load_sql,
             SQL_VALUES(token, sql_integer(store->loaded_id).text,
                        sql_integer(FETCH_BYTES_MAX).text));
    else
        call(store, CALL_FETCH,
             SESSION_ISOLATION LINK_COPY("SELECT " PARKED_COLUMNS
                                         " FROM baton.due_events($1, $2, $3, $4)"),
             SQL_VALUES(token, fetch == FETCH_DUE ? "now" : "-infinity",
                        sql_integer(FETCH_EVENTS_MAX).text, sql_integer(FETCH_BYTES_MAX).text));
}

#define RECORD_SQL LINK_COPY("SELECT 0::bigint, baton.record_retries($1, $2, $3)")

/* A row that was marked as parked is marked as delivered, unless it is pending again by now. */
static const char record_rows_sql[] = SESSION_ISOLATION
    "SELECT baton.begin_page($1);"
    "$!4 WHERE NOT $!5 AND $!6 = ANY (ARRAY("
    "  SELECT p.origin::$!7 FROM unnest($2::bigint[], $3::text[]) r (id, reason), baton.parked p"
    "  WHERE r.reason IS NULL AND p.id = r.id"
    "    AND p.pipeline_id = (SELECT pipeline_id FROM baton.check_claim($1))));" RECORD_SQL;

static void store_record(void *self, enum fetch fetch, const struct event *events)
{
    struct store *store = self;
    const char *token = store->answer[CLAIM_TOKEN];
    const struct shape *shape = store->link.shape;
    const char *old_routes = store->answer[CLAIM_ROUTES];
    bool rerouted = !old_routes || strcmp(old_routes, store->routes.text) != 0;
    struct outcomes outcomes = {0};
    for (const struct event *event = events; event; event = event->next)
        if (fetch == FETCH_ALL ? rerouted
                               : event->outcome != OUTCOME_HELD && event->outcome != OUTCOME_UNSENT)
            outcomes_add(&outcomes, event);
    const char *ids = sql_array_text(&outcomes.ids);
    if (fetch == FETCH_ALL)
        call(store, CALL_RECORD,
             SESSION_ISOLATION LINK_COPY("SELECT 0::bigint, baton.record_load($1, $2, $3, $4, $5)"),
             SQL_VALUES(token, ids, sql_array_text(&outcomes.hashes), store->routes.text,
                        events ? "false" : "true"));
    else if (store->link.options->mode == MODE_MARK && strcmp(shape->mark, shape->mark_parked) != 0)
        call(store, CALL_RECORD, record_rows_sql,
             SQL_VALUES(token, ids, sql_array_text(&outcomes.reasons), shape->mark, shape->pending,
                        shape->id, shape->id_type));
    else
        call(store, CALL_RECORD, SESSION_ISOLATION RECORD_SQL,
             SQL_VALUES(token, ids, sql_array_text(&outcomes.reasons)));
    outcomes_free(&outcomes);
}

static void store_close(void *self)
{
    struct store *store = self;
    cleaner_stop(&store->cleaner);
    timer_cancel(&store->retry);
    link_close(&store->link);
    for (size_t i = 0; i < CLAIM_COLUMNS; i++)
        free(store->answer[i]);
    free(store->owner);
    free(store->destination);
    free(store);
}

const struct store_type postgres_store = {
    .open = store_open,
    .claim = store_claim,
    .save = store_save,
    .close = store_close,
    .park = store_park,
    .fetch = store_fetch,
    .record = store_record,
};
