/* Pipelined commands to one Redis server, over as many connections as it takes.
 *
 * A command stays queued until it has succeeded. An error reply ends the connection like any
 * outage, and the queue is sent again from that command on. So no read is answered while an earlier
 * write is refused. Owned by the reader's core. */
#pragma once

#include "io/redis/command.h"
#include "io/redis/options.h"
#include "io/runtime/reconnect.h"
#include "io/runtime/stream.h"

struct redis_client {
    /* A read has its array. It may queue commands, or drop the reads. */
    void (*answered)(struct redis_client *client, const redisReply *reply);
    size_t writes; /* that have yet to succeed; reader_proceed follows the last */

    struct reader *reader;
    const struct redis_options *options;
    struct slice probe; /* the start of a key that may be read */
    struct reconnect reconnect;
    struct stream stream;
    redisReader *replies;
    size_t greetings; /* replies to the login that are still to come */
    struct timer silence;

    struct buffer bytes;    /* of the queued commands */
    struct buffer commands; /* an entry for each */
    size_t done_bytes;      /* these two lead the queue, until they are worth removing */
    size_t done_commands;
    size_t sent_bytes;
};

/* Set `answered` and `probe` first. */
void redis_client_open(struct redis_client *client, struct reader *reader);
/* A read is answered by an array of `elements`. A write has 0. */
void redis_client_queue(struct redis_client *client, const struct slice *words, size_t count,
                        size_t elements);
void redis_client_flush(struct redis_client *client);
void redis_client_drop_reads(struct redis_client *client);
void redis_client_close(struct redis_client *client);
