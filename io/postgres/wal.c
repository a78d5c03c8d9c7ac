#include "io/postgres/wal.h"

#include "base/timestamp.h"
#include "codecs/number.h"
#include "engine/pipeline.h"
#include "io/postgres/decoder.h"
#include "io/postgres/napper.h"
#include "io/postgres/position.h"
#include "io/postgres/row.h"

/* Also while the reader has no room, or the server would give up on it. */
#define STATUS_INTERVAL_US (500 * MILLISECOND)
/* A transaction that arrives so long after its commit is part of a backlog. */
#define BEHIND_US (100 * MILLISECOND)

enum {
    MESSAGES_VERSION_MIN = 140000,
};

enum stage_of_link {
    AWAITING_SLOT,
    READING_BACKLOG,
    STREAMING,
};

enum slot_column {
    SLOT_NAME,
    SLOT_PUBLICATION,
    SLOT_FLUSHED,
    SLOT_LACKS_FAILOVER,
    SLOT_COLUMNS,
};

struct wal {
    struct reader *reader;
    struct link link;
    struct decoder decoder;
    struct napper napper;
    bool started;
    char *token;
    int64_t next_event_id;
    struct wal_position position; /* of what was submitted */
    uint64_t saved_lsn;
    uint64_t told_lsn;
    bool awaiting_reply; /* to the last status after a halt */

    enum stage_of_link stage;
    char *slot;
    char *publication; /* as it goes in the command */
    bool lacks_failover;
    uint64_t login_lsn; /* about where the WAL ended when the link read its shape */
    uint64_t drain_lsn;

    size_t room; /* events that may still be taken: of a page, or of the stream */
    size_t rows_wanted;
    size_t event_size;

    /* The transaction that is arriving. Its changes are in the order of their LSNs, which repeat.
     */
    bool in_transaction;
    int64_t committed_us;
    uint64_t change_lsn;
    int64_t change_count;

    struct timer status_timer;
    struct task mark_task;
    struct log_limit loose_log;
};

static const char slot_sql[] = SESSION_ISOLATION LINK_COPY(
    "SELECT slot, publication, flushed, CASE WHEN lacks_failover THEN '' END "
    "FROM baton.take_slot($1, $2)");

/* A row that was deleted since leaves nulls. */
static const char backlog_sql[] = SHAPE_BEGIN_PAGE LINK_COPY(
    "SELECT $!3, b.place FROM ("
    "  SELECT * FROM baton.backlog WHERE place > $6"
    "    AND pipeline_id = (SELECT pipeline_id FROM baton.check_claim($1)) ORDER BY place LIMIT $7"
    ") b LEFT JOIN LATERAL ("
    "  SELECT * FROM :\"outbox\" o WHERE $!4 = b.row_id::$!5 LIMIT 1"
    ") o ON true ORDER BY b.place");

static struct wal *wal_of(struct link *link)
{
    return container_of(link, struct wal, link);
}

static bool fail_on_stream(struct wal *wal, const char *what)
{
    struct error error;
    error_set(&error, true, "%s", what);
    reader_fail(wal->reader, &error);
    return true;
}

static void send_status(struct wal *wal)
{
    char status[STATUS_BYTES];
    pgoutput_put_status(status, wal->saved_lsn);
    link_send(&wal->link, (struct slice){status, sizeof status});
    wal->told_lsn = wal->saved_lsn;
    timer_set(wal->link.core, &wal->status_timer, STATUS_INTERVAL_US);
}

static void stop_awaiting_reply(struct wal *wal)
{
    if (!wal->awaiting_reply)
        return;
    wal->awaiting_reply = false;
    reader_proceed(wal->reader);
}

static void on_status_due(struct timer *timer)
{
    struct wal *wal = container_of(timer, struct wal, status_timer);
    if (wal->link.streaming)
        send_status(wal);
    stop_awaiting_reply(wal);
}

static void start_stream(struct wal *wal)
{
    struct link *link = &wal->link;
    bool messages = link->options->message_prefix &&
                    (link->options->messages || !link->options->has_table ||
                     PQserverVersion(link->connection) >= MESSAGES_VERSION_MIN);
    char lsn[LSN_BYTES_MAX];
    napper_start(&wal->napper, link);
    wal->stage = STREAMING;
    wal->in_transaction = false;
    wal->room = 0;
    link_stream(link,
                "START_REPLICATION SLOT \"$!1\" LOGICAL $!2 "
                "(proto_version '1', publication_names '$!3'$!4)",
                SQL_VALUES(wal->slot, lsn_format(lsn, wal->position.lsn), wal->publication,
                           messages ? ", messages 'true'" : ""));
    timer_set(link->core, &wal->status_timer, STATUS_INTERVAL_US);
}

static size_t find_room(struct wal *wal)
{
    size_t wanted = MIN(wal->rows_wanted, (size_t)wal->link.options->batch_size);
    wal->room = reader_room(wal->reader, wanted, 0, wal->event_size);
    if (wal->room)
        wal->rows_wanted = wal->room * 4;
    return wal->room;
}

static void proceed(struct wal *wal)
{
    struct link *link = &wal->link;
    const struct shape *shape = link->shape;
    if (!wal->started || !link_is_idle(link))
        return;
    if (wal->stage == AWAITING_SLOT) {
        link_query(link, slot_sql, SQL_VALUES(wal->token, sql_boolean(shape)));
    } else if (wal->lacks_failover) {
        wal->lacks_failover = false;
        wal->stage = AWAITING_SLOT;
        link_query(link, "ALTER_REPLICATION_SLOT \"$!1\" (FAILOVER true)", SQL_VALUES(wal->slot));
    } else if (!wal->position.in_backlog) {
        start_stream(wal);
    } else if (find_room(wal)) {
        link_query(link, backlog_sql,
                   SQL_VALUES(wal->token, shape->signature, shape->select, shape->id,
                              shape->id_type, sql_integer(wal->position.backlog).text,
                              sql_integer((long long)wal->room).text));
    }
}

static void take_slot(struct wal *wal, struct slice row)
{
    struct slice fields[SLOT_COLUMNS];
    if (!row_split(row, fields, SLOT_COLUMNS))
        return;
    free(wal->slot);
    free(wal->publication);
    wal->slot = slice_copy(fields[SLOT_NAME]);
    wal->publication = slice_copy(fields[SLOT_PUBLICATION]);
    wal->lacks_failover = fields[SLOT_LACKS_FAILOVER].data;
    wal->login_lsn = row_integer(fields[SLOT_FLUSHED]);
    /* The claim's commit has flushed every earlier one. */
    if (reader_config(wal->reader)->drain && !wal->drain_lsn)
        wal->drain_lsn = wal->login_lsn;
}

static struct event *add_event(struct wal *wal, size_t size)
{
    struct event *event = reader_add(wal->reader, size);
    wal->event_size = event ? (wal->event_size * 15 + size) / 16 : MAX(wal->event_size, size);
    if (event)
        event->id = wal->next_event_id++;
    return event;
}

static bool take_backlog_row(struct wal *wal, struct slice row)
{
    const struct shape *shape = wal->link.shape;
    struct slice *values = wal->decoder.values;
    if (!row_split(row, values, shape->count + 1))
        return fail_on_stream(wal, "the server sent a malformed row");
    if (values[binding_column(shape->binding, ROLE_ID)].data) {
        struct source_row source = {.values = values, .time_us = timestamp_now_us()};
        struct event *event = add_event(wal, binding_take(shape->binding, &source));
        if (!event)
            return false;
        binding_put(shape->binding, event_bytes(event), event);
        reader_submit(wal->reader, event);
    }
    wal->position.backlog = row_integer(values[shape->count]);
    wal->room--;
    return true;
}

/* Once for each turn of the core, since a mark ends the batch. */
static void mark(struct task *task)
{
    struct wal *wal = container_of(task, struct wal, mark_task);
    if (wal->started)
        reader_mark(wal->reader);
}

static void pass(struct wal *wal, uint64_t lsn)
{
    if (lsn > wal->position.lsn) {
        wal->position = (struct wal_position){.lsn = lsn};
        core_post(wal->link.core, &wal->mark_task);
    }
    if (wal->drain_lsn && wal->position.lsn >= wal->drain_lsn)
        reader_end(wal->reader);
}

static bool take_change(struct wal *wal, const struct wal_message *change)
{
    struct wal_position *position = &wal->position;
    int64_t count = change->lsn == wal->change_lsn ? wal->change_count + 1 : 1;
    if (change->lsn > position->change_lsn ||
        (change->lsn == position->change_lsn && count > position->change_count)) {
        if (wal->room == 0 && !find_room(wal))
            return false;
        char name[LSN_BYTES_MAX + NUMBER_BYTES_MAX];
        char *end = strchr(lsn_format(name, change->lsn), '\0');
        *end++ = '#';
        end = number_put_signed(end, count);
        size_t size = decoder_take(&wal->decoder, change, (struct slice){name, end - name},
                                   wal->committed_us);
        if (size == 0)
            return fail_on_stream(wal, "the server sent a malformed change");
        struct event *event = add_event(wal, size);
        if (!event)
            return false;
        decoder_put(&wal->decoder, event_bytes(event), event);
        reader_submit(wal->reader, event);
        wal->room--;
        position->change_lsn = change->lsn;
        position->change_count = count;
    }
    wal->change_lsn = change->lsn;
    wal->change_count = count;
    return true;
}

static bool take_message(struct wal *wal, const struct wal_message *message)
{
    struct error error;
    switch (message->kind) {
    case WAL_KEEPALIVE:
        wal->napper.behind &= wal->in_transaction;
        if (!wal->in_transaction)
            pass(wal, message->lsn);
        return true;
    case WAL_BEGIN:
        wal->in_transaction = true;
        wal->committed_us = message->committed_us;
        wal->change_lsn = 0;
        wal->napper.behind = message->sent_us - message->committed_us > BEHIND_US;
        pass(wal, message->lsn);
        return true;
    case WAL_COMMIT:
        wal->in_transaction = false;
        pass(wal, message->lsn);
        return true;
    case WAL_RELATION:
        return decoder_learn(&wal->decoder, message, wal->link.shape,
                             wal->position.lsn < wal->login_lsn, &error) ||
               fail_on_stream(wal, error.text);
    case WAL_INSERT:
    case WAL_MESSAGE:
        if (!decoder_wants(&wal->decoder, message))
            return true;
        if (wal->in_transaction)
            return take_change(wal, message);
        if (log_limit_allows(&wal->loose_log, core_now_us(wal->link.core), LOG_REPEAT_US))
            log_warning(reader_log(wal->reader),
                        "skipped a message that is not transactional, since it would outlast a "
                        "rollback; pass true to pg_logical_emit_message");
        return true;
    default:
        return true;
    }
}

static bool on_row(struct link *link, struct slice row)
{
    struct wal *wal = wal_of(link);
    struct wal_message message;
    if (wal->stage == AWAITING_SLOT) {
        take_slot(wal, row);
        return true;
    }
    if (wal->stage == READING_BACKLOG)
        return take_backlog_row(wal, row);
    if (!pgoutput_parse(row, &message))
        return fail_on_stream(wal, "the server sent a malformed message");
    if (wal->started)
        return napper_admits(&wal->napper, row.size) && take_message(wal, &message);
    /* After a halt the stream is only read for the answer to the last status. */
    if (!wal->awaiting_reply)
        return false;
    if (message.kind == WAL_KEEPALIVE)
        stop_awaiting_reply(wal);
    return true;
}

static void on_finished(struct link *link)
{
    struct wal *wal = wal_of(link);
    if (wal->stage == READING_BACKLOG) {
        wal->position.in_backlog = wal->room == 0;
        reader_mark(wal->reader);
    }
    /* The server ends a stream when it shuts down. */
    if (wal->stage == STREAMING)
        link_abort(link);
    else if (wal->slot)
        wal->stage = READING_BACKLOG;
    proceed(wal);
}

static void on_ready(struct link *link)
{
    struct wal *wal = wal_of(link);
    wal->stage = AWAITING_SLOT;
    proceed(wal);
}

/* The position in memory stays good for as long as the claim does, which take_slot checks. */
static void on_disconnected(struct link *link)
{
    struct wal *wal = wal_of(link);
    if (wal->started)
        reader_mark(wal->reader);
    wal->awaiting_reply = false;
    reader_proceed(wal->reader);
}

static const struct link_owner link_owner = {
    .purpose = LINK_STREAMS,
    .holds_snapshots = true,
    .ready = on_ready,
    .row = on_row,
    .finished = on_finished,
    .disconnected = on_disconnected,
};

static void *wal_open(struct reader *reader)
{
    struct wal *wal = allocate(sizeof *wal);
    struct error error;
    wal->reader = reader;
    wal->rows_wanted = PAGE_ROWS_FIRST;
    wal->status_timer.fire = on_status_due;
    wal->mark_task.run = mark;
    invariant(
        decoder_open(&wal->decoder, postgres_options_of(&reader_config(reader)->source), &error));
    return wal;
}

static void wal_start(void *source, const struct claim *claim)
{
    struct wal *wal = source;
    struct error error;
    if (!wal_position_parse(&wal->position, claim->position, &error)) {
        reader_fail(wal->reader, &error);
        return;
    }
    free(wal->token);
    wal->token = text_copy(claim->token);
    wal->next_event_id = MAX(wal->next_event_id, claim->first_id);
    wal->saved_lsn = wal->position.lsn;
    wal->told_lsn = wal->drain_lsn = 0;
    wal->stage = AWAITING_SLOT;
    wal->started = true;
    if (!wal->link.core)
        link_open(&wal->link, &link_owner, wal->reader);
    proceed(wal);
}

static void wal_resume(void *source)
{
    struct wal *wal = source;
    link_resume(&wal->link);
    proceed(wal);
}

static void wal_halt(void *source)
{
    struct wal *wal = source;
    wal->started = false;
    if (!wal->link.streaming)
        link_discard(&wal->link);
}

static char *wal_position(void *source)
{
    struct wal *wal = source;
    return wal->started ? wal_position_format(&wal->position) : NULL;
}

static void wal_saved(void *source, const char *text)
{
    struct wal *wal = source;
    struct wal_position position;
    struct error error;
    invariant(wal_position_parse(&position, text, &error));
    wal->saved_lsn = position.lsn;
    if (!wal->link.streaming || wal->told_lsn == wal->saved_lsn)
        return;
    send_status(wal);
    wal->awaiting_reply = !wal->started;
    link_resume(&wal->link);
}

/* The slot is left just where the position is, so that it keeps no more WAL than it must. */
static bool wal_is_busy(void *source)
{
    struct wal *wal = source;
    return wal->link.streaming && wal->awaiting_reply;
}

/* A server that shuts down waits for its streams to confirm all that it has sent. */
static void wal_rewind(void *source)
{
    struct wal *wal = source;
    wal->awaiting_reply = false;
    if (wal->link.streaming)
        link_abort(&wal->link);
}

static void wal_close(void *source)
{
    struct wal *wal = source;
    timer_cancel(&wal->status_timer);
    core_withdraw(reader_core(wal->reader), &wal->mark_task);
    napper_stop(&wal->napper);
    link_close(&wal->link);
    decoder_close(&wal->decoder);
    free(wal->token);
    free(wal->slot);
    free(wal->publication);
    free(wal);
}

const struct source_mode wal_mode = {
    .open = wal_open,
    .start = wal_start,
    .resume = wal_resume,
    .halt = wal_halt,
    .position = wal_position,
    .close = wal_close,
    .saved = wal_saved,
    .is_busy = wal_is_busy,
    .rewind = wal_rewind,
};
