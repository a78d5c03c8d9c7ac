/* Audits a topic, then prints as JSON the earliest and latest timestamp among the events from
 * number FIRST on. */
#include "tool.h"
#include "topic_reader.h"

#include <inttypes.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc != 6)
        tool_fail("usage: SERVERS TOPIC PARTITIONS FIRST COUNT");
    int64_t first = tool_number(argv[4]);
    int64_t total = first + tool_number(argv[5]);
    struct topic_reader reader = topic_reader_open(argv[1], argv[2], tool_number(argv[3]), total);

    int64_t first_ms = INT64_MAX, last_ms = 0;
    for (int64_t i = 0; i < total; i++) {
        struct arrival arrival = topic_reader_next(&reader);
        if (arrival.number < first)
            continue;
        if (arrival.timestamp_ms < first_ms)
            first_ms = arrival.timestamp_ms;
        if (arrival.timestamp_ms > last_ms)
            last_ms = arrival.timestamp_ms;
    }
    topic_reader_close(&reader);
    printf("{\"first_ms\":%" PRId64 ",\"last_ms\":%" PRId64 "}\n", first_ms, last_ms);
    return 0;
}
