#include "io/postgres/store.h"

#include "engine/pipeline.h"
#include "io/postgres/cleaner.h"
#include "io/postgres/link.h"
#include "io/postgres/owner.h"
#include "io/postgres/position.h"
#include "io/postgres/row.h"

#define CLAIM_RETRY_US (250 * MILLISECOND)

enum claim_column {
    CLAIM_TOKEN,
    CLAIM_POSITION,
    CLAIM_HOLDER,
    CLAIM_OLD_DESTINATION,
    CLAIM_COLUMNS,
};

struct store {
    struct reader *reader;
    const struct pipeline_config *config;
    struct link link;
    struct cleaner cleaner;
    char *owner;
    char *destination;

    bool wants_claim;
    bool has_claimed;
    bool standing_by;
    char *answer[CLAIM_COLUMNS]; /* to the last claim */
    struct timer retry;
};

#define CLAIM_SQL(first_position)                                                                  \
    SESSION_ISOLATION LINK_COPY("SELECT token::text, saved::text, holder, old_destination "        \
                                "FROM baton.claim(:'outbox', $1, $2, $3, " first_position          \
                                ", $4, $5, $6)")

static struct store *store_of(struct link *link)
{
    return container_of(link, struct store, link);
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
    link_query(&store->link, now ? CLAIM_SQL(POSITION_NOW_SQL) : CLAIM_SQL(POSITION_OLDEST_SQL),
               SQL_VALUES(store->config->name, store->destination,
                          sql_interval(options->retention_us).text, store->owner,
                          dead_holder(store), sql_interval(store->config->lease_us).text));
}

static bool on_row(struct link *link, struct slice row)
{
    struct store *store = store_of(link);
    struct slice fields[CLAIM_COLUMNS];
    if (store->wants_claim && row_split(row, fields, CLAIM_COLUMNS))
        for (size_t i = 0; i < CLAIM_COLUMNS; i++) {
            free(store->answer[i]);
            store->answer[i] = slice_copy(fields[i]);
        }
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
    timer_cancel(&store->retry);
    reader_claimed(store->reader, &(struct claim){.position = store->answer[CLAIM_POSITION],
                                                  .token = store->answer[CLAIM_TOKEN]});
}

static void on_finished(struct link *link)
{
    struct store *store = store_of(link);
    if (!store->wants_claim)
        reader_saved(store->reader);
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
    reader_rewind(link->reader);
}

static void on_retry(struct timer *timer)
{
    try_claim(container_of(timer, struct store, retry));
}

static const struct link_owner link_owner = {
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
    for (size_t i = 0; i < store->config->sink_count; i++)
        buffer_format(&labels, "%s%s", i ? ", " : "", store->config->sinks[i].label);
    store->destination = buffer_take_text(&labels);
    link_open(&store->link, &link_owner, reader);
    return store;
}

static void store_claim(void *self)
{
    struct store *store = self;
    store->wants_claim = true;
    link_discard(&store->link);
    try_claim(store);
}

static void store_save(void *self, const char *position, bool release)
{
    struct store *store = self;
    link_query(&store->link, SESSION_ISOLATION "SELECT baton.save($1, $2, $3)",
               SQL_VALUES(store->answer[CLAIM_TOKEN], position,
                          release ? NULL : sql_interval(store->config->lease_us).text));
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
};
