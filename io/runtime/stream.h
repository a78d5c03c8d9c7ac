/* Buffered bytes in both directions over a socket, plain or TLS, driven by the core's reactor.
 *
 * The owner asks for more input when it wants some, which gives back-pressure for free. It may
 * close the stream from within any callback. */
#pragma once

#include "base/buffer.h"
#include "io/runtime/dial.h"
#include "io/runtime/io.h"

struct stream {
    /* `input` has grown. */
    void (*received)(struct stream *stream);
    /* Optional. A flush is through. */
    void (*sent)(struct stream *stream);
    /* The owner must close the stream. */
    void (*failed)(struct stream *stream, const char *reason);

    /* Consume from it only between `received` and the next stream_receive. */
    struct buffer input;
    /* Append to it at any time, then flush. */
    struct buffer output;

    struct core *core; /* null while closed */
    struct socket socket;
    struct buffer sending;
    size_t sent_size;
    struct buffer encrypted;
    struct io receive_io;
    struct io send_io;
};

/* Set the callbacks first. The stream takes over the socket. */
void stream_open(struct stream *stream, struct core *core, struct socket socket);
/* Does nothing if input is awaited already. */
void stream_receive(struct stream *stream);
void stream_flush(struct stream *stream);
/* Drops unsent output. The stream can be opened again, and closing it twice is harmless. */
void stream_close(struct stream *stream);
/* Closes it after one try at sending the output, for a protocol's goodbye. */
void stream_close_politely(struct stream *stream);

static inline bool stream_is_open(const struct stream *stream)
{
    return stream->core;
}
