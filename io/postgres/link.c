#include <errno.h>
#include <fcntl.h>

#include "engine/pipeline.h"
#include "io/postgres/login.h"
#include "io/postgres/transport.h"

enum {
    COPY_HEADER_BYTES = 19, /* signature, flags, and the length of an extension that none sends */
    COPY_TRAILER_BYTES = 2,
};

#define PAGE_WAIT_MAX_US (500 * MILLISECOND)

static void disconnect(struct link *link)
{
    if (link->connection)
        link->transport->close(link);
    PQfinish(link->connection);
    link->connection = NULL;
    buffer_free(&link->unsent);
    link->queries = 0;
    link->discarding = link->paused = link->failed = link->claim_lost = link->streaming = false;
    timer_cancel(&link->silence);
    timer_cancel(&link->stall);
}

static void give_up_connection(struct link *link)
{
    /* A query that the server refuses is a mistake to report at the start or in a drain. Later it
     * is waited out, since someone may be in the middle of changing privileges. */
    link->hopeless |= link->failed && link->error.permanent &&
                      (!link->has_answered || reader_config(link->reader)->drain);
    disconnect(link);
    struct error error = link->error;
    if (!link->hopeless)
        reconnect_failed(&link->reconnect, &error);
    /* First, so that the reader does not try a last save over this link. */
    link->owner->disconnected(link);
    if (link->hopeless) {
        error_prefix(&error, "%s", link->reconnect.label);
        reader_fail(link->reader, &error);
    }
}

void link_abort(struct link *link)
{
    disconnect(link);
    reconnect_now(&link->reconnect);
}

void link_broke(struct link *link, const char *reason)
{
    /* The server's last words say more than the end of the stream. */
    if (!link->failed)
        error_set(&link->error, false, "%s", reason);
    give_up_connection(link);
}

static void on_silence(struct timer *timer)
{
    struct link *link = container_of(timer, struct link, silence);
    error_set(&link->error, false, "no answer for %lld s", (long long)(link->patience_us / SECOND));
    /* The query may just be slow, as over a huge backlog on a cold disk, and must get through. */
    link->patience_us = MIN(link->patience_us * 2, HOUR);
    link->patient_until_us = core_now_us(link->core) + 4 * link->patience_us;
    give_up_connection(link);
}

void link_heard(struct link *link)
{
    if (link->queries && !link->paused)
        timer_set(link->core, &link->silence, link->patience_us);
}

void link_query(struct link *link, const char *sql, const char *const *values)
{
    invariant(link->connection && !link->discarding);
    struct buffer buffer = {0};
    sql_append(&buffer, sql, &link->options->table, values);
    char *text = buffer_take_text(&buffer);
    if (link->queries++ == 0) {
        link->awaiting_header = true;
        link_heard(link);
    }
    if (link->sends_ahead || link->queries == 1)
        link->transport->send(link, text);
    else
        buffer_append(&link->unsent, (struct slice){text, strlen(text) + 1});
    free(text);
}

void link_stream(struct link *link, const char *sql, const char *const *values)
{
    link_query(link, sql, values);
    link->streaming = true;
    link->awaiting_header = false;
}

void link_send(struct link *link, struct slice message)
{
    link->transport->send_data(link, message);
}

static void cut_page_short(struct timer *timer)
{
    struct link *link = container_of(timer, struct link, stall);
    if (!link->paused)
        return;
    link_abort(link);
    link->owner->disconnected(link);
}

bool link_copy_data(struct link *link, struct slice data)
{
    if (link->awaiting_header && data.size >= COPY_HEADER_BYTES)
        data = (struct slice){data.data + COPY_HEADER_BYTES, data.size - COPY_HEADER_BYTES};
    if (data.size > COPY_TRAILER_BYTES && !link->discarding && !link->owner->row(link, data)) {
        link->paused = true;
        timer_cancel(&link->silence);
        if (link->owner->holds_snapshots && !link->streaming && !timer_is_set(&link->stall))
            timer_set(link->core, &link->stall, PAGE_WAIT_MAX_US);
        return false;
    }
    link->awaiting_header = false;
    return true;
}

static void resume(struct task *task)
{
    struct link *link = container_of(task, struct link, resume_task);
    if (!link->paused)
        return;
    link->paused = false;
    link_heard(link);
    link->transport->pump(link);
}

void link_resume(struct link *link)
{
    if (link->paused)
        core_post(link->core, &link->resume_task);
}

void link_discard(struct link *link)
{
    link->discarding = link->queries;
    link_resume(link);
}

void link_query_failed(struct link *link, const char *sqlstate)
{
    link->failed = true;
    link->claim_lost = sqlstate && strcmp(sqlstate, SQLSTATE_CLAIM_LOST) == 0;
    link->hopeless = sqlstate && strcmp(sqlstate, SQLSTATE_HOPELESS) == 0;
}

void link_query_ended(struct link *link)
{
    if (link->failed && !link->claim_lost) {
        give_up_connection(link);
        return;
    }
    bool claim_lost = link->claim_lost;
    bool wanted = !link->discarding;
    link->failed = link->claim_lost = false;
    link->awaiting_header = true;
    link->has_answered = true;
    timer_cancel(&link->stall);
    if (core_now_us(link->core) > link->patient_until_us)
        link->patience_us = link->options->timeout_us;
    if (--link->queries == 0) {
        link->discarding = false;
        timer_cancel(&link->silence);
    }
    if (link->unsent.size) {
        link->transport->send(link, link->unsent.data);
        buffer_consume(&link->unsent, strlen(link->unsent.data) + 1);
    }
    reconnect_worked(&link->reconnect);
    if (wanted && !claim_lost) {
        link->owner->finished(link);
        return;
    }
    if (wanted) {
        log_warning(link->reconnect.log,
                    "lost the lease: another relay took over, the database "
                    "restarted or failed over, or the table's ids started over");
        link_discard(link);
        reader_rewind(link->reader);
    }
    if (link_is_idle(link))
        link->owner->ready(link);
}

static void on_connected(struct reconnect *reconnect, void *argument)
{
    struct link *link = container_of(reconnect, struct link, reconnect);
    struct login *login = argument;
    PGconn *connection = login->connection;
    int fd = fcntl(PQsocket(connection), F_DUPFD_CLOEXEC, 0);
    if (fd < 0) {
        error_set(&link->error, false, "%s; raise the limit on open files", strerror(errno));
        login_discard(login);
        reconnect_failed(reconnect, &link->error);
        return;
    }
    link->connection = connection;
    link->pooled = login->pooled;
    shape_free(link->shape);
    link->shape = login->shape;
    if (login->advice && !reconnect->history.has_worked)
        log_warning(reconnect->log, "%s", login->advice);
    free(login->advice);
    free(login);
    bool encrypted = PQsslInUse(connection) || PQgssEncInUse(connection);
    link->transport = encrypted ? &libpq_transport : &direct_transport;
    link->sends_ahead = !encrypted && !link->pooled;
    link->transport->open(link, fd);
    link->owner->ready(link);
}

static void fail_reader(void *reader, const struct error *error)
{
    reader_fail(reader, error);
}

static const struct connector connectors[] = {
    [LINK_STORES] = {login_to_store, login_discard, on_connected},
    [LINK_READS] = {login_to_read, login_discard, on_connected},
    [LINK_LISTENS] = {login_to_listen, login_discard, on_connected},
    [LINK_STREAMS] = {login_to_stream, login_discard, on_connected},
};

void link_open(struct link *link, const struct link_owner *owner, struct reader *reader)
{
    const struct pipeline_config *config = reader_config(reader);
    const struct postgres_options *options = postgres_options_of(&config->source);
    bool direct = options->direct_label && owner->purpose >= LINK_LISTENS;
    *link = (struct link){
        .owner = owner,
        .reader = reader,
        .core = reader_core(reader),
        .options = options,
        .patience_us = options->timeout_us,
        .silence.fire = on_silence,
        .stall.fire = cut_page_short,
        .resume_task.run = resume,
        .reconnect =
            {
                .connector = &connectors[owner->purpose],
                .config = &config->source,
                .core = reader_core(reader),
                .log = reader_log(reader),
                .label = direct ? options->direct_label : config->source.label,
                /* Long enough for libpq to work through a list of hosts. */
                .attempt_timeout_us = MAX(options->timeout_us, MINUTE),
                /* A drain is run by hand or by a script, and neither wants to hang on a wrong
                   address. */
                .impatient = config->drain,
                .gave_up = fail_reader,
                .owner = reader,
            },
    };
    reconnect_start(&link->reconnect);
    /* The store has proved the settings, so a refused login here is an outage. */
    link->reconnect.history.has_worked = owner->purpose == LINK_READS;
}

void link_close(struct link *link)
{
    reconnect_stop(&link->reconnect);
    disconnect(link);
    shape_free(link->shape);
    link->shape = NULL;
    if (link->core)
        core_withdraw(link->core, &link->resume_task);
}
