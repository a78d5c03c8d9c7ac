/* Turns the changes in the WAL that are events into rows for a binding: inserts into the outbox,
 * and messages, whose content is such a row spelled as a JSON object. Owned by the reader's core.
 */
#pragma once

#include "io/postgres/pgoutput.h"
#include "io/postgres/shape.h"

struct decoder {
    const struct postgres_options *options;

    /* The outbox as it was at the point that the stream has reached. */
    uint32_t relation;
    size_t column_count;
    size_t later_count; /* of columns that were added since, and count as null */
    struct binding *inserts;
    struct slice *values;

    struct column *members; /* that a message may have */
    struct binding *messages;
    struct buffer content;

    /* The change in hand. */
    struct binding *binding; /* null if it is a message that makes no sense */
    struct source_row row;
    struct slice raw;
    struct error fault;
};

/* Fails if the mapping cannot apply to messages. Close it in any case. */
bool decoder_open(struct decoder *decoder, const struct postgres_options *options,
                  struct error *error);
void decoder_close(struct decoder *decoder);

/* The shape is today's, or null without a table. `older` says that the change was made before it
 * was read. */
bool decoder_learn(struct decoder *decoder, const struct wal_message *relation,
                   const struct shape *shape, bool older, struct error *error);
bool decoder_wants(const struct decoder *decoder, const struct wal_message *change);
/* As binding_take and binding_put. The size is 0 if the server's bytes are malformed. */
size_t decoder_take(struct decoder *decoder, const struct wal_message *change, struct slice name,
                    int64_t time_us);
void decoder_put(struct decoder *decoder, void *memory, struct event *event);
