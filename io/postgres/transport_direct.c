/* libpq cannot be fed bytes, so after its login this speaks the simple query protocol itself. */
#include "base/bytes.h"
#include "io/postgres/transport.h"

enum {
    MESSAGE_HEAD_BYTES = 5, /* a type and a length that counts itself */
};

/* The fields of an ErrorResponse are each a type byte and a C string. */
static const char *error_field(struct slice body, char type)
{
    const char *end = body.data + body.size;
    for (const char *field = body.data, *stop; field < end && *field; field = stop + 1) {
        if (!(stop = memchr(field, '\0', end - field)))
            break;
        if (*field == type)
            return field + 1;
    }
    return NULL;
}

static void on_error(struct link *link, struct slice body)
{
    const char *sqlstate = error_field(body, 'C');
    session_describe(sqlstate, error_field(body, 'M'), error_field(body, 'H'), &link->error);
    link_query_failed(link, sqlstate);
}

static void direct_pump(struct link *link)
{
    struct buffer *input = &link->stream.input;
    size_t used = 0;
    while (input->size - used >= MESSAGE_HEAD_BYTES) {
        const char *message = input->data + used;
        size_t size = 1 + (size_t)load_be32(message + 1);
        if (size < MESSAGE_HEAD_BYTES) {
            link_broke(link, "the server sent a malformed message");
            return;
        }
        if (size > input->size - used)
            break;
        struct slice body = {message + MESSAGE_HEAD_BYTES, size - MESSAGE_HEAD_BYTES};
        if (*message == 'd' && !link_copy_data(link, body))
            break;
        /* A server that shuts down ends a stream with no more than this. */
        if (link->streaming && (*message == 'c' || *message == 'C')) {
            link_broke(link, "the server ended the stream");
            return;
        }
        if (*message == 'E')
            on_error(link, body);
        if (*message == 'A' && link->owner->notified)
            link->owner->notified(link);
        /* Nothing else matters here: notices, status reports, the results of other statements. */
        if (*message == 'Z' && link->queries)
            link_query_ended(link);
        if (!link->connection)
            return;
        used += size;
    }
    buffer_consume(input, used);
    /* Also while idle, to notice at once when the server goes away. */
    if (!link->paused)
        stream_receive(&link->stream);
}

static void on_received(struct stream *stream)
{
    struct link *link = container_of(stream, struct link, stream);
    link_heard(link);
    direct_pump(link);
}

static void on_failed(struct stream *stream, const char *reason)
{
    link_broke(container_of(stream, struct link, stream), reason);
}

static void direct_open(struct link *link, int fd)
{
    link->stream.received = on_received;
    link->stream.failed = on_failed;
    stream_open(&link->stream, link->core, (struct socket){.fd = fd});
    stream_receive(&link->stream);
}

static void send_message(struct link *link, char type, struct slice body)
{
    char head[MESSAGE_HEAD_BYTES] = {type};
    store_be32(head + 1, body.size + 4);
    buffer_append(&link->stream.output, (struct slice){head, sizeof head});
    buffer_append(&link->stream.output, body);
    stream_flush(&link->stream);
}

static void direct_send(struct link *link, const char *sql)
{
    send_message(link, 'Q', (struct slice){sql, strlen(sql) + 1});
}

static void direct_send_data(struct link *link, struct slice message)
{
    send_message(link, 'd', message);
}

static void direct_close(struct link *link)
{
    stream_close(&link->stream);
}

const struct transport direct_transport = {
    .open = direct_open,
    .send = direct_send,
    .send_data = direct_send_data,
    .pump = direct_pump,
    .close = direct_close,
};
