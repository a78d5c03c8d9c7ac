/* For encrypted connections: the reactor waits for the socket, and libpq reads it. */
#include <openssl/ssl.h>
#include <unistd.h>

#include "io/postgres/transport.h"

enum {
    /* Each read yields one TLS record, so waiting after every one would double the system calls. */
    READS_PER_TURN = 32,
};

enum step {
    STEP_ADVANCED,
    STEP_STARVED,
    STEP_PAUSED,
    STEP_ENDED,
};

static enum step take_row(struct link *link)
{
    if (!link->held_row)
        link->held_size = PQgetCopyData(link->connection, &link->held_row, true);
    if (link->held_size == 0)
        return STEP_STARVED;
    if (link->held_size < 0) {
        link->copying = false; /* the next result tells how it ended */
        return STEP_ADVANCED;
    }
    if (!link_copy_data(link, (struct slice){link->held_row, link->held_size}))
        return STEP_PAUSED;
    PQfreemem(link->held_row);
    link->held_row = NULL;
    return STEP_ADVANCED;
}

static enum step take_result(struct link *link)
{
    if (PQisBusy(link->connection) || link->queries == 0)
        return STEP_STARVED;
    PGresult *result = PQgetResult(link->connection);
    if (!result)
        return STEP_ENDED;
    link->copying =
        PQresultStatus(result) == PGRES_COPY_OUT || PQresultStatus(result) == PGRES_COPY_BOTH;
    if (PQresultStatus(result) == PGRES_FATAL_ERROR && !link->failed) {
        session_describe_result(result, link->connection, &link->error);
        link_query_failed(link, PQresultErrorField(result, PG_DIAG_SQLSTATE));
    }
    PQclear(result);
    return PQstatus(link->connection) == CONNECTION_OK ? STEP_ADVANCED : STEP_ENDED;
}

/* Bytes that OpenSSL has decrypted but not handed over do not make the socket readable. */
static bool tls_has_more(const struct link *link)
{
    const SSL *tls = PQsslStruct(link->connection, "OpenSSL");
    return tls && SSL_pending(tls) > 0;
}

static void await(struct link *link, struct io *io, enum io_kind kind)
{
    if (!io->pending)
        io_start(link->core, io, kind, link->fd, NULL, 0);
}

static void libpq_pump(struct link *link)
{
    enum step step = STEP_STARVED;
    bool advanced = true;
    for (int reads = 0;
         step == STEP_STARVED && ((advanced && reads < READS_PER_TURN) || tls_has_more(link));
         reads++) {
        if (!PQconsumeInput(link->connection))
            break;
        advanced = false;
        while ((step = link->copying ? take_row(link) : take_result(link)) == STEP_ADVANCED)
            advanced = true;
    }
    if (PQstatus(link->connection) != CONNECTION_OK) {
        link_broke(link, PQerrorMessage(link->connection));
        return;
    }
    for (PGnotify *note; link->owner->notified && (note = PQnotifies(link->connection));
         PQfreemem(note))
        link->owner->notified(link);
    if (step != STEP_PAUSED)
        await(link, &link->readable, IO_READABLE);
    if (step == STEP_ENDED)
        link_query_ended(link);
}

static void on_readable(struct io *io, int result)
{
    (void)result; /* reading reports any error better */
    struct link *link = container_of(io, struct link, readable);
    link_heard(link);
    libpq_pump(link);
}

static void on_writable(struct io *io, int result)
{
    (void)result;
    struct link *link = container_of(io, struct link, writable);
    int flushed = link->failed ? -1 : PQflush(link->connection);
    if (flushed < 0)
        link_broke(link, PQerrorMessage(link->connection));
    else if (flushed > 0)
        await(link, io, IO_WRITABLE);
}

static void libpq_open(struct link *link, int fd)
{
    PQsetnonblocking(link->connection, true);
    link->fd = fd;
    link->readable.done = on_readable;
    link->writable.done = on_writable;
    await(link, &link->readable, IO_READABLE);
}

/* A failure is reported from on_writable, since the owner does not expect it during its own call.
 */
static void libpq_send(struct link *link, const char *sql)
{
    if (!PQsendQuery(link->connection, sql)) {
        session_describe_result(NULL, link->connection, &link->error);
        link_query_failed(link, NULL);
    }
    if (link->failed || PQflush(link->connection) != 0)
        await(link, &link->writable, IO_WRITABLE);
}

static void libpq_send_data(struct link *link, struct slice message)
{
    if (link->copying && (PQputCopyData(link->connection, message.data, (int)message.size) < 0 ||
                          PQflush(link->connection) != 0))
        await(link, &link->writable, IO_WRITABLE);
}

static void libpq_close(struct link *link)
{
    io_cancel(link->core, &link->readable);
    io_cancel(link->core, &link->writable);
    close(link->fd);
    PQfreemem(link->held_row);
    link->held_row = NULL;
    link->copying = false;
}

const struct transport libpq_transport = {
    .open = libpq_open,
    .send = libpq_send,
    .send_data = libpq_send_data,
    .pump = libpq_pump,
    .close = libpq_close,
};
