#include "io/postgres/marker.h"

#include "codecs/number.h"

/* The proof is repeated, since a trigger or a policy may come later or spare only some rows. */
#define PROOF_INTERVAL_US SECOND
#define PROOF_INTERVAL_BUSY_US (10 * SECOND)

enum {
    /* Fewer rows wait for the statement under way, since each statement has a cost of its own. */
    AHEAD_ROWS_MIN = 500,
    /* A range costs as much as a few single ids, and then a quarter less for each row. */
    RUN_ROWS_MIN = 4,
};

#define BEGIN_MARKS SHAPE_LOCK "SELECT baton.begin_marks($1, :'outbox');"
#define BY_IDS "$!2 WHERE $!3 = ANY ($4::$!5[]) AND $!6"

static const char by_ids_sql[] = BEGIN_MARKS BY_IDS;
static const char by_runs_sql[] = BEGIN_MARKS BY_IDS
    ";$!2 $!7 unnest($8::bigint[], $9::bigint[]) baton_run (baton_first, baton_last) "
    "WHERE $!3 BETWEEN baton_first AND baton_last AND $!6";
/* A mark that does not take would send the same rows again without end. */
static const char proof_sql[] =
    BEGIN_MARKS BY_IDS ";SELECT baton.check_marks(:'outbox', EXISTS ("
                       "  SELECT FROM :\"outbox\" o WHERE $!3 = ANY ($4::$!5[]) AND $!6))";

static struct marker *marker_of(struct link *link)
{
    return container_of(link, struct marker, link);
}

static void list(const struct row_ids *ids, struct buffer *array)
{
    const char *id = ids->texts.data;
    for (size_t i = 0; i < ids->count; i++, id += strlen(id) + 1)
        sql_array_add(array, id);
}

static int compare(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

static void add_number(struct buffer *array, int64_t number)
{
    char text[NUMBER_BYTES_MAX];
    *number_put_signed(text, number) = '\0';
    sql_array_add(array, text);
}

/* A run has no gap, so no row that commits late can lie within it. */
static void list_runs(const struct row_ids *ids, struct buffer *singles, struct buffer *firsts,
                      struct buffer *lasts)
{
    int64_t *numbers = reallocate(NULL, ids->count * sizeof *numbers);
    char *id = ids->texts.data;
    for (size_t i = 0; i < ids->count; i++, id++)
        numbers[i] = strtoll(id, &id, 10);
    qsort(numbers, ids->count, sizeof *numbers, compare);
    for (size_t first = 0, end = 1; first < ids->count; first = end++) {
        while (end < ids->count && (uint64_t)numbers[end] - (uint64_t)numbers[end - 1] == 1)
            end++;
        if (end - first >= RUN_ROWS_MIN) {
            add_number(firsts, numbers[first]);
            add_number(lasts, numbers[end - 1]);
            continue;
        }
        for (size_t i = first; i < end; i++)
            add_number(singles, numbers[i]);
    }
    free(numbers);
}

static void flush(struct marker *marker)
{
    struct link *link = &marker->link;
    size_t ahead = marker->sent_count;
    if (ahead ? ahead == MARKS_MAX || !marker->proven || marker->gathered.count < AHEAD_ROWS_MIN
              : !link_is_idle(link) || marker->gathered.count == 0)
        return;
    const struct shape *shape = link->shape;
    struct buffer singles = {0}, firsts = {0}, lasts = {0};
    int64_t now_us = core_now_us(link->core);
    bool busy = marker->gathered.count >= AHEAD_ROWS_MIN;
    bool proves = !marker->proven ||
                  now_us - marker->proof_us > (busy ? PROOF_INTERVAL_BUSY_US : PROOF_INTERVAL_US);
    if (proves)
        marker->proof_us = now_us;
    if (shape->id_is_integer && !proves)
        list_runs(&marker->gathered, &singles, &firsts, &lasts);
    else
        list(&marker->gathered, &singles);
    const char *sql = firsts.size ? by_runs_sql : proves ? proof_sql : by_ids_sql;
    marker->sent[marker->sent_count++] = marker->gathered;
    marker->gathered = (struct row_ids){0};
    link_query(link, sql,
               SQL_VALUES(marker->token, shape->mark, shape->id, sql_array_text(&singles),
                          shape->id_type, shape->pending,
                          link->options->mode == MODE_DELETE ? "USING" : "FROM",
                          sql_array_text(&firsts), sql_array_text(&lasts)));
    buffer_free(&singles);
    buffer_free(&firsts);
    buffer_free(&lasts);
}

static void run_flush(struct task *task)
{
    flush(container_of(task, struct marker, flush_task));
}

static void on_ready(struct link *link)
{
    flush(marker_of(link));
}

static void on_finished(struct link *link)
{
    struct marker *marker = marker_of(link);
    buffer_free(&marker->sent[0].texts);
    memmove(marker->sent, marker->sent + 1, --marker->sent_count * sizeof *marker->sent);
    marker->proven = true;
    flush(marker);
    reader_proceed(link->reader);
}

/* Marking a row again does nothing, since it is no longer pending. */
static void on_disconnected(struct link *link)
{
    struct marker *marker = marker_of(link);
    while (marker->sent_count) {
        struct row_ids *ids = &marker->sent[--marker->sent_count];
        buffer_append(&marker->gathered.texts, buffer_slice(&ids->texts));
        marker->gathered.count += ids->count;
        buffer_free(&ids->texts);
    }
    if (link->hopeless)
        marker_rewind(marker);
}

static const struct link_owner link_owner = {
    .purpose = LINK_READS,
    .ready = on_ready,
    .finished = on_finished,
    .disconnected = on_disconnected,
};

void marker_start(struct marker *marker, struct reader *reader, const char *token)
{
    marker->token = token;
    marker->flush_task.run = run_flush;
    if (!marker->link.core)
        link_open(&marker->link, &link_owner, reader);
}

void marker_add(struct marker *marker, struct slice id)
{
    if (marker->link.hopeless)
        return;
    buffer_append(&marker->gathered.texts, id);
    buffer_append(&marker->gathered.texts, (struct slice){"", 1});
    if (++marker->gathered.count == 1 || marker->gathered.count == AHEAD_ROWS_MIN)
        core_post(marker->link.core, &marker->flush_task);
}

size_t marker_count(const struct marker *marker)
{
    size_t count = marker->gathered.count;
    for (size_t i = 0; i < marker->sent_count; i++)
        count += marker->sent[i].count;
    return count;
}

void marker_list(const struct marker *marker, struct buffer *array)
{
    list(&marker->gathered, array);
    for (size_t i = 0; i < marker->sent_count; i++)
        list(&marker->sent[i], array);
}

void marker_rewind(struct marker *marker)
{
    while (marker->sent_count)
        buffer_free(&marker->sent[--marker->sent_count].texts);
    buffer_free(&marker->gathered.texts);
    marker->gathered.count = 0;
    link_discard(&marker->link);
}

void marker_close(struct marker *marker)
{
    if (!marker->link.core)
        return;
    marker_rewind(marker);
    core_withdraw(marker->link.core, &marker->flush_task);
    link_close(&marker->link);
}
