/* The usual way to deduplicate in Redis: one SET NX, and so one round trip, for each message. It
 * reads no messages, and only makes up their ids. Prints JSON: its rate and its CPU time. */
#include "tool.h"

#include <hiredis/hiredis.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        tool_fail("usage: PORT COUNT");
    int64_t count = tool_number(argv[2]);
    redisContext *redis = redisConnect("127.0.0.1", (int)tool_number(argv[1]));
    if (!redis || redis->err)
        tool_fail("cannot connect to Redis");
    int64_t start_us = tool_now_us();
    for (long long id = 0; id < count; id++) {
        redisReply *reply = redisCommand(
            redis, "SET baton:dedup:bench:00000000-0000-4000-8000-%012lld 1 NX PX 86400000", id);
        if (!reply || reply->type != REDIS_REPLY_STATUS)
            tool_fail("Redis did not store id %lld", id);
        freeReplyObject(reply);
    }
    tool_report_rate(count, tool_now_us() - start_us);
    redisFree(redis);
    return 0;
}
