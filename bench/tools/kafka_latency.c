/* Commits one event per transaction on a fixed schedule, while auditing the topic they reach.
 * Prints JSON: for each event, when it was due, committed and received, on one clock.
 * STATEMENT inserts event number $1. The topic already holds the events before FIRST. */
#include "database.h"
#include "tool.h"
#include "topic_reader.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* Lets the consumer have a fetch waiting before the first event. */
enum {
    LEAD_US = 500000,
};

struct timing {
    int64_t due_us, committed_us, received_us;
};

struct schedule {
    int64_t first, count;
    struct timing *timings;
};

/* One writer per lane keeps each key on one connection, and so in order, without locks. */
struct writer {
    pthread_t thread;
    PGconn *connection;
    int lane;
    const struct schedule *schedule;
};

static PGconn *connect_and_prepare(const char *url, const char *statement)
{
    PGconn *connection = database_connect(url);
    PQclear(database_check(connection, PQprepare(connection, "write", statement, 1, NULL)));
    return connection;
}

static void *write_lane(void *argument)
{
    const struct writer *writer = argument;
    const struct schedule *schedule = writer->schedule;
    for (int64_t i = writer->lane; i < schedule->count; i += AUDIT_LANES) {
        char number[24];
        snprintf(number, sizeof number, "%" PRId64, schedule->first + i);
        const char *values[] = {number};

        tool_sleep_until(schedule->timings[i].due_us);
        PQclear(database_check(writer->connection, PQexecPrepared(writer->connection, "write", 1,
                                                                  values, NULL, NULL, 0)));
        schedule->timings[i].committed_us = tool_now_us();
    }
    return NULL;
}

/* The jitter keeps events from falling into step with a relay's polling. */
static void plan(const struct schedule *schedule, int64_t interval_us)
{
    int64_t start_us = tool_now_us() + LEAD_US;
    for (int64_t i = 0; i < schedule->count; i++)
        schedule->timings[i].due_us =
            start_us + (i + 1) * interval_us + random() % (interval_us / 4 + 1);
}

static void print_timings(const struct schedule *schedule)
{
    printf("{\"timings_us\":[");
    for (int64_t i = 0; i < schedule->count; i++) {
        const struct timing *timing = &schedule->timings[i];
        printf("%s[%" PRId64 ",%" PRId64 ",%" PRId64 "]", i ? "," : "", timing->due_us,
               timing->committed_us, timing->received_us);
    }
    printf("]}\n");
}

int main(int argc, char **argv)
{
    if (argc != 9)
        tool_fail("usage: SERVERS TOPIC PARTITIONS FIRST COUNT INTERVAL_US POSTGRES_URL STATEMENT");
    struct schedule schedule = {.first = tool_number(argv[4]), .count = tool_number(argv[5])};
    schedule.timings = tool_allocate(schedule.count, sizeof *schedule.timings);

    struct topic_reader reader =
        topic_reader_open(argv[1], argv[2], tool_number(argv[3]), schedule.first + schedule.count);
    for (int64_t i = 0; i < schedule.first; i++)
        if (topic_reader_next(&reader).number >= schedule.first)
            tool_fail("the topic already holds events from FIRST on");

    struct writer writers[AUDIT_LANES];
    for (int lane = 0; lane < AUDIT_LANES; lane++)
        writers[lane] = (struct writer){
            .connection = connect_and_prepare(argv[7], argv[8]),
            .lane = lane,
            .schedule = &schedule,
        };
    plan(&schedule, tool_number(argv[6]));
    for (int lane = 0; lane < AUDIT_LANES; lane++)
        if (pthread_create(&writers[lane].thread, NULL, write_lane, &writers[lane]))
            tool_fail("cannot start a writer thread");

    for (int64_t i = 0; i < schedule.count; i++) {
        int64_t number = topic_reader_next(&reader).number;
        schedule.timings[number - schedule.first].received_us = tool_now_us();
    }

    for (int lane = 0; lane < AUDIT_LANES; lane++) {
        pthread_join(writers[lane].thread, NULL);
        PQfinish(writers[lane].connection);
    }
    topic_reader_close(&reader);
    print_timings(&schedule);
    free(schedule.timings);
    return 0;
}
