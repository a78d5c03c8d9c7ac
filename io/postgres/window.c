#include "io/postgres/window.h"

#include "engine/pipeline.h"
#include "io/postgres/poller.h"
#include "io/postgres/position.h"
#include "io/postgres/row.h"

enum {
    /* With the next page asked for already, the server never waits for us. */
    PAGES_MAX = 2,
};

enum poll_column {
    POLL_TO,
    POLL_TO_HI,
    POLL_LATE_IDS,
    POLL_FIRST_ID,
    POLL_PARTS,
    POLL_COLUMNS,
};

/* The events with ids above after_id, up to end_id or the limit. */
struct page {
    int64_t after_id;
    int64_t end_id;
    size_t limit;
    size_t rows; /* received so far */
    size_t bytes;
};

struct window {
    struct reader *reader;
    struct link link;
    bool started;
    char *token;
    struct position position;

    /* What the poll said of the open window. Without `parts`, a poll is due. */
    char *parts;
    char *late_ids;
    int64_t first_id;
    bool fresh; /* opened since the start, so it covers all that a drain must send */
    bool idle;  /* nothing at all has committed lately, so peeks stand in for polls */
    bool peeking;
    bool had_events;
    bool had_full_page;

    struct page pages[PAGES_MAX]; /* asked for, oldest first */
    size_t page_count;
    bool dense; /* the last page had an event for most ids */
    size_t rows_wanted;
    size_t event_size;
    struct poller poller;
};

static const char poll_sql[] = SESSION_ISOLATION LINK_COPY(
    "SELECT to_snapshot::text, to_hi, late_ids::text, first_id, parts::text "
    "FROM :\"outbox_window\"($1, $2, $3, $4, $5, $6)");

/* For an idle database, where even a poll that finds nothing is most of what baton costs. */
static const char peek_sql[] = LINK_COPY("SELECT 1 WHERE pg_current_snapshot()::text <> $1");

#define PAGE_SQL(condition)                                                                        \
    SESSION_ISOLATION "SELECT baton.begin_page($1);" LINK_COPY(                                    \
        "SELECT $!8 FROM :\"outbox\" o WHERE part = ANY ($2::smallint[]) AND id > $3 "             \
        "AND " condition " AND $!9 ORDER BY id LIMIT $4")

static const char late_page_sql[] = PAGE_SQL("id = ANY ($5::bigint[])");
static const char range_page_sql[] = PAGE_SQL(
    "id <= $5 AND pg_visible_in_snapshot(txid, $6) AND NOT pg_visible_in_snapshot(txid, $7)");

static struct window *window_of(struct link *link)
{
    return container_of(link, struct window, link);
}

static void forget_plan(struct window *window)
{
    free(window->parts);
    free(window->late_ids);
    window->parts = window->late_ids = NULL;
}

static void request_poll(struct window *window)
{
    const struct position *position = &window->position;
    poller_poll(&window->poller);
    window->peeking = window->idle;
    if (window->peeking) {
        link_query(&window->link, peek_sql, SQL_VALUES(position->from));
        return;
    }
    window->fresh = !position->to;
    window->had_events = window->had_full_page = window->dense = false;
    link_query(&window->link, poll_sql,
               SQL_VALUES(window->token, position->from, sql_integer(position->from_hi).text,
                          sql_integer(position->last_id).text, position->to,
                          sql_integer(position->to_hi).text));
}

static bool ends_at_its_end_id(const struct page *page)
{
    return page->end_id - page->after_id <= (int64_t)page->limit;
}

/* Where ids are dense, a page is a range of them, so the next can be asked for at once. Elsewhere
 * it is the next so many rows, which skips any gap, and must end before the next can begin. */
static bool request_page(struct window *window)
{
    struct position *position = &window->position;
    struct page page = {.after_id = position->last_id, .end_id = position->to_hi};
    size_t promised = 0;
    for (const struct page *ahead = window->pages; ahead < window->pages + window->page_count;
         ahead++) {
        if (!ends_at_its_end_id(ahead) || ahead->end_id == position->to_hi)
            return false;
        page.after_id = ahead->end_id;
        promised += ahead->limit - ahead->rows;
    }
    page.limit = reader_room(window->reader,
                             MIN(window->rows_wanted, (size_t)window->link.options->batch_size),
                             promised, window->event_size);
    if (page.limit == 0)
        return false;
    if (!window->late_ids)
        page.after_id = MAX(page.after_id, window->first_id - 1);
    if (!window->late_ids && window->dense)
        page.end_id = MIN(page.end_id, page.after_id + (int64_t)page.limit);
    window->pages[window->page_count++] = page;
    const struct replay *replay = window->link.options->replay;
    link_query(&window->link, window->late_ids ? late_page_sql : range_page_sql,
               SQL_VALUES(window->token, window->parts, sql_integer(page.after_id).text,
                          sql_integer(page.limit).text,
                          window->late_ids ? window->late_ids : sql_integer(page.end_id).text,
                          position->to, position->from, replay ? replay->columns : OUTBOX_COLUMNS,
                          replay ? replay->condition : "true"));
    return true;
}

static void proceed(struct window *window)
{
    bool can_ask = link_is_idle(&window->link) || window->page_count;
    if (!window->started || !can_ask || poller_is_waiting(&window->poller))
        return;
    if (!window->parts)
        request_poll(window);
    while (window->parts && window->page_count < PAGES_MAX && request_page(window))
        continue;
}

static void end_window(struct window *window)
{
    forget_plan(window);
    window->idle = !window->position.to && poller_is_idle(&window->poller);
    if (window->position.to) {
        position_close_window(&window->position);
        reader_mark(window->reader);
    }
    if (reader_config(window->reader)->drain && (window->fresh || window->link.options->replay)) {
        reader_end(window->reader);
        return;
    }
    poller_note(&window->poller, window->had_events);
    if (window->fresh && !window->had_full_page)
        poller_wait(&window->poller, false);
}

static void fail_on_columns(struct window *window)
{
    struct error error;
    error_set(&error, true,
              "the columns of table %s are not as `baton init` made them; restore them",
              window->link.options->table.display);
    reader_fail(window->reader, &error);
}

static void take_plan(struct window *window, struct slice row)
{
    struct slice fields[POLL_COLUMNS];
    if (!row_split(row, fields, POLL_COLUMNS)) {
        fail_on_columns(window);
        return;
    }
    struct position *position = &window->position;
    const struct replay *replay = window->link.options->replay;
    free(position->to);
    position->to = slice_copy(fields[POLL_TO]);
    position->to_hi = row_integer(fields[POLL_TO_HI]);
    window->late_ids = slice_copy(fields[POLL_LATE_IDS]);
    window->first_id = row_integer(fields[POLL_FIRST_ID]);
    window->parts = slice_copy(fields[POLL_PARTS]);
    if (window->parts)
        reader_expect(window->reader,
                      replay ? replay->count : position->to_hi - window->first_id + 1);
}

static bool take_event(struct window *window, struct slice bytes)
{
    struct outbox_row row;
    if (!outbox_row_parse(&row, bytes)) {
        fail_on_columns(window);
        return true;
    }
    size_t size = outbox_row_size(&row);
    struct event *event = reader_add(window->reader, size);
    if (!event) {
        window->event_size = MAX(window->event_size, size);
        return false;
    }
    outbox_row_to_event(&row, event_bytes(event), event);
    int64_t id = event->id;
    reader_submit(window->reader, event);
    window->position.last_id = id;
    window->pages[0].rows++;
    window->pages[0].bytes += size;
    return true;
}

static bool on_row(struct link *link, struct slice row)
{
    struct window *window = window_of(link);
    if (window->page_count)
        return take_event(window, row);
    if (window->peeking)
        window->idle = false;
    else
        take_plan(window, row);
    return true;
}

static void end_page(struct window *window)
{
    struct page page = window->pages[0];
    struct position *position = &window->position;
    memmove(window->pages, window->pages + 1, --window->page_count * sizeof page);
    if (page.rows) {
        window->had_events = true;
        window->event_size = page.bytes / page.rows;
    }
    if (page.rows < page.limit && window->late_ids) {
        free(window->late_ids);
        window->late_ids = NULL;
        return;
    }
    if (page.rows < page.limit)
        position->last_id = page.end_id;
    if (position->last_id == position->to_hi) {
        end_window(window);
        return;
    }
    window->had_full_page = true;
    window->dense = position->last_id - page.after_id <= 2 * (int64_t)page.rows;
    window->rows_wanted = page.limit * 4;
    reader_mark(window->reader);
}

static void on_finished(struct link *link)
{
    struct window *window = window_of(link);
    if (window->page_count)
        end_page(window);
    else if (window->peeking ? window->idle : !window->parts)
        end_window(window);
    proceed(window);
}

static void on_ready(struct link *link)
{
    proceed(window_of(link));
}

/* The position in memory stays good for as long as the claim does, which each page checks. */
static void on_disconnected(struct link *link)
{
    struct window *window = window_of(link);
    window->page_count = 0;
    reader_mark(window->reader);
}

static void on_poll_due(struct poller *poller)
{
    proceed(container_of(poller, struct window, poller));
}

static const struct link_owner link_owner = {
    .purpose = LINK_READS,
    .holds_snapshots = true,
    .ready = on_ready,
    .row = on_row,
    .finished = on_finished,
    .disconnected = on_disconnected,
};

static void *window_open(struct reader *reader)
{
    struct window *window = allocate(sizeof *window);
    window->reader = reader;
    window->rows_wanted = PAGE_ROWS_FIRST;
    poller_init(&window->poller, reader, on_poll_due);
    return window;
}

static void window_start(void *source, const struct claim *claim)
{
    struct window *window = source;
    struct error error;
    if (!position_parse(&window->position, claim->position, &error)) {
        reader_fail(window->reader, &error);
        return;
    }
    free(window->token);
    window->token = slice_copy(slice_of(claim->token));
    window->started = true;
    /* Only now, so that a standby holds just its store's connection. */
    if (!window->link.core)
        link_open(&window->link, &link_owner, window->reader);
    proceed(window);
}

static void window_resume(void *source)
{
    struct window *window = source;
    link_resume(&window->link);
    proceed(window);
}

static void window_halt(void *source)
{
    struct window *window = source;
    window->started = window->idle = false;
    forget_plan(window);
    timer_cancel(&window->poller.timer);
    window->page_count = 0;
    link_discard(&window->link);
}

static char *window_position(void *source)
{
    struct window *window = source;
    return window->started ? position_format(&window->position) : NULL;
}

static void window_close(void *source)
{
    struct window *window = source;
    window_halt(window);
    link_close(&window->link);
    poller_close(&window->poller);
    position_free(&window->position);
    free(window->token);
    free(window);
}

const struct source_mode window_mode = {
    .open = window_open,
    .start = window_start,
    .resume = window_resume,
    .halt = window_halt,
    .position = window_position,
    .close = window_close,
};
