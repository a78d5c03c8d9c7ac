/* PostgreSQL's messages: the link hears the same, however the bytes are cut up and however often
 * its owner has no room. The first byte of the input is the size of the pieces. */
#include "base/units.h"
#include "io/postgres/transport.h"
#include "tests/fuzz/fuzz.h"

enum {
    QUERIES = 3,
};

DECLARE_WRAP(stream_receive);
DECLARE_WRAP(link_query_ended);
DECLARE_WRAP(link_broke);

struct listener {
    struct link link;
    struct buffer heard;
    bool hesitant; /* leaves every row once */
    bool left_row;
    bool receiving;
};

static struct listener *listener_of(struct link *link)
{
    return container_of(link, struct listener, link);
}

void WRAP(stream_receive)(struct stream *stream)
{
    container_of(stream, struct listener, link.stream)->receiving = true;
}

void WRAP(link_broke)(struct link *link, const char *reason)
{
    buffer_format(&listener_of(link)->heard, "broke: %s;", reason);
    buffer_free(&link->stream.input);
    link->connection = NULL;
}

void WRAP(link_query_ended)(struct link *link)
{
    invariant(link->queries-- > 0);
    buffer_format(&listener_of(link)->heard, "ended;");
    if (link->failed && !link->claim_lost)
        WRAP(link_broke)(link, link->error.text);
    link->failed = false;
    link->awaiting_header = true;
}

static bool on_row(struct link *link, struct slice row)
{
    struct listener *listener = listener_of(link);
    listener->left_row = listener->hesitant && !listener->left_row;
    if (listener->left_row)
        return false;
    buffer_format(&listener->heard, "row of %zu:", row.size);
    buffer_append(&listener->heard, row);
    return true;
}

static void receive(struct listener *listener, struct slice piece)
{
    struct link *link = &listener->link;
    struct buffer *input = &link->stream.input;
    buffer_append(input, piece);
    /* Spare capacity would hide a read past the end. */
    input->data = reallocate(input->data, input->capacity = input->size);
    listener->receiving = false;
    do {
        link->paused = false;
        direct_transport.pump(link);
        invariant(listener->receiving == (link->connection && !link->paused));
    } while (link->paused);
}

static struct buffer hear(struct slice bytes, size_t piece_size, bool hesitant)
{
    static const struct link_owner owner = {.row = on_row};
    struct listener listener = {
        .link = {.owner = &owner, .queries = QUERIES, .awaiting_header = true},
        .hesitant = hesitant,
    };
    /* The transport only compares it with null. */
    listener.link.connection = (PGconn *)&listener;
    for (size_t done = 0; done < bytes.size && listener.link.connection; done += piece_size)
        receive(&listener, (struct slice){bytes.data + done, MIN(piece_size, bytes.size - done)});
    buffer_format(&listener.heard, "%zu bytes left", listener.link.stream.input.size);
    buffer_free(&listener.link.stream.input);
    return listener.heard;
}

void fuzz(struct slice input)
{
    if (input.size < 2)
        return;
    struct slice bytes = {input.data + 1, input.size - 1};
    struct buffer at_once = hear(bytes, bytes.size, false);
    struct buffer in_pieces = hear(bytes, 1 + (uint8_t)input.data[0], true);
    invariant(slice_equal(buffer_slice(&at_once), buffer_slice(&in_pieces)));
    buffer_free(&at_once);
    buffer_free(&in_pieces);
}
