#include "io/postgres/pending.h"

#include "base/timestamp.h"
#include "engine/pipeline.h"
#include "io/postgres/horizon.h"
#include "io/postgres/marker.h"
#include "io/postgres/poller.h"
#include "io/postgres/row.h"

#define PROBE_INTERVAL_US (100 * MILLISECOND)
/* A sweep starts over from the lowest id, to find rows that were set back to pending. */
#define SWEEP_INTERVAL_US SECOND

enum {
    SWEEP_TIME_SHARE = 20, /* sweeps take at most one part in so many */
};

enum request {
    REQUEST_BOUND,
    REQUEST_HORIZON,
    REQUEST_PAGE,
};

/* The first bytes of each event in flight. */
struct taken {
    struct taken *next;
    struct taken **link;
};

struct page {
    size_t limit;
    size_t rows;
    size_t bytes;
    int64_t last_id;
    bool met_young; /* a row below the minimum age, which all later ones wait for */
    bool sweeps;
    int64_t asked_us;
    int64_t time_us;
};

struct pending {
    struct reader *reader;
    struct link link;
    struct marker marker;
    struct poller poller;
    bool started;
    char *token;
    int64_t next_event_id;
    struct taken *taken;
    struct slice *values;
    size_t value_count;

    enum request request;
    struct page page;
    size_t rows_wanted;
    size_t event_size;
    bool needs_bound;
    char *bound; /* the last row of a drain, by its order column */

    /* Only where a sequence numbers the rows. */
    struct horizon horizon;
    int64_t floor;   /* every row up to here is taken or delivered, unless it was set back */
    int64_t highest; /* of the ids taken */
    int64_t probe_due_us;
    int64_t sweep_due_us;
    bool sweep_next;
};

static const char bound_sql[] = SHAPE_BEGIN_PAGE LINK_COPY(
    "SELECT $!3::text FROM :\"outbox\" o WHERE $!4 AND $!3 IS NOT NULL ORDER BY $!3 DESC LIMIT 1");

static const char page_sql[] = SHAPE_BEGIN_PAGE LINK_COPY(
    "SELECT $!3, $!4 FROM :\"outbox\" o WHERE $!5 ORDER BY $!6 LIMIT $7");

static struct pending *pending_of(struct link *link)
{
    return container_of(link, struct pending, link);
}

static int64_t now_us(const struct pending *pending)
{
    return core_now_us(pending->link.core);
}

static void list_in_flight(const struct pending *pending, struct buffer *array)
{
    for (const struct taken *taken = pending->taken; taken; taken = taken->next)
        sql_array_add_slice(array, ((const struct origin *)(taken + 1))->name);
    marker_list(&pending->marker, array);
}

static char *page_condition(const struct pending *pending)
{
    const struct shape *shape = pending->link.shape;
    struct buffer sql = {0}, ids = {0};
    buffer_append(&sql, slice_of(shape->pending));
    if (pending->floor != NO_ID)
        buffer_format(&sql, " AND %s > %lld", shape->id, (long long)pending->floor);
    if (pending->floor == NO_ID || pending->floor < pending->highest)
        list_in_flight(pending, &ids);
    if (ids.size)
        sql_append(&sql, " AND $!1 NOT IN (SELECT unnest($2::$!3[]))", NULL,
                   SQL_VALUES(shape->id, sql_array_text(&ids), shape->id_type));
    if (pending->bound)
        sql_append(&sql, " AND ($!1 <= $2) IS NOT FALSE", NULL,
                   SQL_VALUES(shape->order, pending->bound));
    buffer_free(&ids);
    return buffer_take_text(&sql);
}

/* A row from far in the future has a wrong time, and must not hold up the table. */
static char *youth_column(const struct link *link)
{
    struct buffer sql = {0};
    sql_append(&sql,
               link->options->min_age_us
                   ? "CASE WHEN $!1 > now() - $2::interval AND $!1 < now() + '1 min' THEN '' END"
                   : "NULL",
               NULL, SQL_VALUES(link->shape->time, sql_interval(link->options->min_age_us).text));
    return buffer_take_text(&sql);
}

static void request_page(struct pending *pending, size_t limit)
{
    const struct shape *shape = pending->link.shape;
    if (pending->sweep_next || !shape->sequence)
        pending->floor = NO_ID;
    pending->page = (struct page){.limit = limit,
                                  .last_id = pending->floor,
                                  .sweeps = pending->sweep_next,
                                  .asked_us = now_us(pending),
                                  .time_us = timestamp_now_us()};
    pending->sweep_next = false;
    pending->value_count = shape->count + 1;
    pending->values = reallocate(pending->values, pending->value_count * sizeof *pending->values);
    char *condition = page_condition(pending);
    char *youth = youth_column(&pending->link);
    poller_poll(&pending->poller);
    pending->request = REQUEST_PAGE;
    link_query(&pending->link, page_sql,
               SQL_VALUES(pending->token, shape->signature, shape->select, youth, condition,
                          shape->order_by, sql_integer((long long)limit).text));
    free(condition);
    free(youth);
}

static bool request_horizon(struct pending *pending)
{
    int64_t now = now_us(pending);
    bool sweep = now >= pending->sweep_due_us && !pending->sweep_next;
    bool behind = pending->horizon.seen > pending->horizon.id && now >= pending->probe_due_us;
    if (!pending->link.shape->sequence || !(sweep || behind))
        return false;
    pending->sweep_next |= sweep;
    pending->probe_due_us = now + PROBE_INTERVAL_US;
    pending->request = REQUEST_HORIZON;
    horizon_request(&pending->horizon, &pending->link, sweep);
    return true;
}

static void proceed(struct pending *pending)
{
    struct link *link = &pending->link;
    if (!pending->started || !link_is_idle(link) || poller_is_waiting(&pending->poller))
        return;
    if (pending->needs_bound) {
        pending->request = REQUEST_BOUND;
        link_query(link, bound_sql,
                   SQL_VALUES(pending->token, link->shape->signature, link->shape->order,
                              link->shape->pending));
        return;
    }
    /* Rows that await their marks count as in flight, since a crash would send them again. */
    size_t limit =
        reader_room(pending->reader, MIN(pending->rows_wanted, (size_t)link->options->batch_size),
                    marker_count(&pending->marker), pending->event_size);
    if (limit && !request_horizon(pending))
        request_page(pending, limit);
}

static bool take_row(struct pending *pending, struct slice row)
{
    const struct shape *shape = pending->link.shape;
    struct page *page = &pending->page;
    if (!row_split(row, pending->values, pending->value_count)) {
        struct error error;
        error_set(&error, true, "the server sent a malformed row");
        reader_fail(pending->reader, &error);
        return true;
    }
    page->met_young |= pending->values[shape->count].data != NULL;
    if (page->met_young)
        return true;
    size_t size = sizeof(struct taken) +
                  binding_take(shape->binding, &(struct source_row){.values = pending->values,
                                                                    .time_us = page->time_us});
    struct event *event = reader_add(pending->reader, size);
    if (!event) {
        pending->event_size = MAX(pending->event_size, size);
        return false;
    }
    struct taken *taken = event_bytes(event);
    *taken = (struct taken){pending->taken, &pending->taken};
    if (taken->next)
        taken->next->link = &taken->next;
    pending->taken = taken;
    binding_put(shape->binding, taken + 1, event);
    event->id = pending->next_event_id++;
    if (shape->sequence) {
        page->last_id = row_text_integer(event->origin->name);
        pending->highest = MAX(pending->highest, page->last_id);
        pending->horizon.seen = MAX(pending->horizon.seen, page->last_id);
    }
    reader_submit(pending->reader, event);
    page->rows++;
    page->bytes += size;
    return true;
}

static bool on_row(struct link *link, struct slice row)
{
    struct pending *pending = pending_of(link);
    struct slice field;
    if (pending->request == REQUEST_PAGE)
        return take_row(pending, row);
    if (pending->request == REQUEST_HORIZON) {
        horizon_take(&pending->horizon, row);
        pending->floor = MIN(pending->floor, pending->horizon.id);
    } else if (row_split(row, &field, 1)) {
        free(pending->bound);
        pending->bound = slice_copy(field);
    }
    return true;
}

static void end_page(struct pending *pending)
{
    const struct page *page = &pending->page;
    bool full = page->rows == page->limit;
    bool complete = !full && !page->met_young;
    pending->floor = complete ? pending->horizon.id : MIN(page->last_id, pending->horizon.id);
    if (page->sweeps)
        pending->sweep_due_us =
            now_us(pending) +
            MAX(SWEEP_INTERVAL_US, SWEEP_TIME_SHARE * (now_us(pending) - page->asked_us));
    if (page->rows)
        pending->event_size = page->bytes / page->rows;
    /* What follows a young row is read in vain, so pages shrink when one is met. */
    if (full || page->met_young)
        pending->rows_wanted = MAX(page->rows * 4, PAGE_ROWS_FIRST);
    reader_mark(pending->reader);
    poller_note(&pending->poller, page->rows);
    if (complete && reader_config(pending->reader)->drain)
        reader_end(pending->reader);
    else if (!full)
        poller_wait(&pending->poller, page->met_young);
}

static void on_finished(struct link *link)
{
    struct pending *pending = pending_of(link);
    if (pending->request == REQUEST_PAGE)
        end_page(pending);
    pending->needs_bound = false;
    proceed(pending);
}

static void on_ready(struct link *link)
{
    proceed(pending_of(link));
}

/* The next page leaves out the rows that this one gave. The table may be another one by then. */
static void on_disconnected(struct link *link)
{
    struct pending *pending = pending_of(link);
    pending->sweep_due_us = 0;
    pending->sweep_next = false;
    reader_mark(pending->reader);
}

static void on_poll_due(struct poller *poller)
{
    proceed(container_of(poller, struct pending, poller));
}

static const struct link_owner link_owner = {
    .purpose = LINK_READS,
    .holds_snapshots = true,
    .ready = on_ready,
    .row = on_row,
    .finished = on_finished,
    .disconnected = on_disconnected,
};

static void *pending_open(struct reader *reader)
{
    struct pending *pending = allocate(sizeof *pending);
    pending->reader = reader;
    pending->rows_wanted = PAGE_ROWS_FIRST;
    poller_init(&pending->poller, reader, on_poll_due);
    return pending;
}

static void pending_start(void *source, const struct claim *claim)
{
    struct pending *pending = source;
    free(pending->token);
    pending->token = text_copy(claim->token);
    pending->next_event_id = MAX(pending->next_event_id, claim->first_id);
    pending->needs_bound = reader_config(pending->reader)->drain && !pending->bound;
    pending->floor = pending->highest = NO_ID;
    pending->sweep_due_us = 0;
    pending->sweep_next = false;
    horizon_reset(&pending->horizon);
    pending->started = true;
    if (!pending->link.core)
        link_open(&pending->link, &link_owner, pending->reader);
    marker_start(&pending->marker, pending->reader, pending->token);
    proceed(pending);
}

static void pending_resume(void *source)
{
    struct pending *pending = source;
    link_resume(&pending->link);
    proceed(pending);
}

static void pending_halt(void *source)
{
    struct pending *pending = source;
    pending->started = false;
    timer_cancel(&pending->poller.timer);
    link_discard(&pending->link);
}

static char *pending_position(void *source)
{
    (void)source;
    return NULL;
}

/* The store marks a row in the transaction that parks its event. */
static void pending_settled(void *source, struct event *event)
{
    struct pending *pending = source;
    struct taken *taken = event_bytes(event);
    *taken->link = taken->next;
    if (taken->next)
        taken->next->link = taken->link;
    if (event->outcome == OUTCOME_STORED || event->outcome == OUTCOME_DROPPED)
        marker_add(&pending->marker, event->origin->name);
}

static bool pending_is_busy(void *source)
{
    return marker_count(&((struct pending *)source)->marker);
}

static void pending_rewind(void *source)
{
    struct pending *pending = source;
    pending->taken = NULL;
    marker_rewind(&pending->marker);
}

static void pending_close(void *source)
{
    struct pending *pending = source;
    link_close(&pending->link);
    marker_close(&pending->marker);
    poller_close(&pending->poller);
    horizon_reset(&pending->horizon);
    free(pending->token);
    free(pending->bound);
    free(pending->values);
    free(pending);
}

const struct source_mode pending_mode = {
    .open = pending_open,
    .start = pending_start,
    .resume = pending_resume,
    .halt = pending_halt,
    .position = pending_position,
    .close = pending_close,
    .settled = pending_settled,
    .is_busy = pending_is_busy,
    .rewind = pending_rewind,
};
