/* Whatever a server sends, in any two pieces, a reply that is taken has the shape asked for. */
#include "io/redis/command.h"
#include "tests/fuzz/fuzz.h"

static bool take_all(redisReader *replies, struct slice bytes, size_t elements)
{
    redisReaderFeed(replies, bytes.data, bytes.size);
    redisReply *reply;
    struct error error;
    while (command_take_reply(replies, elements, &reply, &error)) {
        if (!reply)
            return true;
        invariant(reply->elements == elements);
        for (size_t i = 0; i < elements; i++)
            invariant(reply->element[i]->type != 0);
        freeReplyObject(reply);
    }
    invariant(!reply && !strstr(error.text, ", with args"));
    return false;
}

void fuzz(struct slice input)
{
    struct slice first = {input.data, input.size / 2};
    for (size_t elements = 0; elements <= 2; elements += 2) {
        redisReader *replies = redisReaderCreate();
        if (take_all(replies, first, elements))
            take_all(replies, slice_skip(input, first.size), elements);
        redisReaderFree(replies);
    }
}
