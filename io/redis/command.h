/* Commands and replies, in hiredis's terms. */
#pragma once

#include <hiredis/hiredis.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
    COMMAND_WORDS_MAX = 513,
};

void command_append(struct buffer *out, const struct slice *words, size_t count);

/* Takes the next whole reply, for the caller to free with freeReplyObject, or sets it to null.
 * Fails on an error reply, and on one that is not an array of `elements` where that is not 0. The
 * error is permanent unless the server is only unable for now. */
bool command_take_reply(redisReader *replies, size_t elements, redisReply **reply,
                        struct error *error);
