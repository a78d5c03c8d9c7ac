#include "io/runtime/stream.h"

#include <openssl/ssl.h>
#include <sys/socket.h>

#include "base/units.h"

#define RECEIVE_BYTES (256 * KIB)

void stream_receive(struct stream *stream)
{
    if (stream->receive_io.pending)
        return;
    struct buffer *buffer = stream->socket.tls ? &stream->encrypted : &stream->input;
    io_start(stream->core, &stream->receive_io, IO_RECEIVE, stream->socket.fd,
             buffer_reserve(buffer, RECEIVE_BYTES), RECEIVE_BYTES);
}

/* Returns the size of the new input, which is 0 until a whole record is in, or -1 on failure. */
static ssize_t decrypt(struct stream *stream, int size)
{
    SSL *tls = stream->socket.tls;
    invariant(BIO_write(SSL_get_rbio(tls), stream->encrypted.data, size) == size);
    size_t before = stream->input.size;
    int result;
    while ((result = SSL_read(tls, buffer_reserve(&stream->input, RECEIVE_BYTES), RECEIVE_BYTES)) >
           0)
        stream->input.size += result;
    /* What came before an error is still delivered: it may say why the peer is closing. */
    bool failed = stream->input.size == before && SSL_get_error(tls, result) != SSL_ERROR_WANT_READ;
    return failed ? -1 : (ssize_t)(stream->input.size - before);
}

static void on_received(struct io *io, int result)
{
    struct stream *stream = container_of(io, struct stream, receive_io);
    if (result <= 0) {
        stream->failed(stream, result ? strerror(-result) : "the server closed the connection");
        return;
    }
    ssize_t size = result;
    if (stream->socket.tls)
        size = decrypt(stream, result);
    else
        stream->input.size += size;
    if (size < 0)
        stream->failed(stream, tls_failure());
    else if (size == 0)
        stream_receive(stream);
    else
        stream->received(stream);
}

/* Moves the output to where the kernel reads it, so that the owner can go on appending. */
static void take_output(struct stream *stream)
{
    SSL *tls = stream->socket.tls;
    if (!tls) {
        struct buffer empty = stream->sending;
        stream->sending = stream->output;
        stream->output = empty;
        return;
    }
    /* Writing to memory fails only on a broken session, which the next receive reports. */
    size_t size;
    if (!SSL_write_ex(tls, stream->output.data, stream->output.size, &size))
        tls_failure();
    buffer_consume(&stream->output, stream->output.size);
    BIO *records = SSL_get_wbio(tls);
    size = BIO_ctrl_pending(records);
    BIO_read_ex(records, buffer_reserve(&stream->sending, size), size, &stream->sending.size);
}

static void send_rest(struct stream *stream)
{
    io_start(stream->core, &stream->send_io, IO_SEND, stream->socket.fd,
             stream->sending.data + stream->sent_size, stream->sending.size - stream->sent_size);
}

void stream_flush(struct stream *stream)
{
    if (stream->send_io.pending || stream->output.size == 0)
        return;
    take_output(stream);
    send_rest(stream);
}

static void on_sent(struct io *io, int result)
{
    struct stream *stream = container_of(io, struct stream, send_io);
    if (result < 0) {
        stream->failed(stream, strerror(-result));
        return;
    }
    stream->sent_size += result;
    if (stream->sent_size < stream->sending.size) {
        send_rest(stream);
        return;
    }
    buffer_consume(&stream->sending, stream->sending.size);
    stream->sent_size = 0;
    stream_flush(stream);
    if (stream->sent)
        stream->sent(stream);
}

void stream_open(struct stream *stream, struct core *core, struct socket socket)
{
    stream->core = core;
    stream->socket = socket;
    stream->receive_io.done = on_received;
    stream->send_io.done = on_sent;
    /* From here on the reactor moves the bytes, and OpenSSL sees only memory. */
    if (socket.tls)
        SSL_set_bio(socket.tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
}

void stream_close(struct stream *stream)
{
    if (!stream_is_open(stream))
        return;
    io_cancel(stream->core, &stream->receive_io);
    io_cancel(stream->core, &stream->send_io);
    socket_close(&stream->socket);
    buffer_free(&stream->input);
    buffer_free(&stream->output);
    buffer_free(&stream->sending);
    buffer_free(&stream->encrypted);
    stream->sent_size = 0;
    stream->core = NULL;
}

void stream_close_politely(struct stream *stream)
{
    if (stream_is_open(stream) && !stream->send_io.pending) {
        take_output(stream);
        send(stream->socket.fd, stream->sending.data, stream->sending.size,
             MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    stream_close(stream);
}
