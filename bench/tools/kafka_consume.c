/* The bare consume loop that baton is compared with. As a group's only member it takes COUNT
 * records in batches, and looks at none, unless READS_IDS is 1: then it finds each one's id header,
 * as any deduplication must. Prints the same JSON as subscribe.c. */
#include "tool.h"

#include <librdkafka/rdkafka.h>
#include <stdbool.h>

enum {
    BATCH = 1000,
    SILENCE_MS_MAX = 30000,
};

static void set(rd_kafka_conf_t *conf, const char *name, const char *value)
{
    char error[256];
    if (rd_kafka_conf_set(conf, name, value, error, sizeof error))
        tool_fail("%s", error);
}

static rd_kafka_t *join(rd_kafka_conf_t *conf, const char *topic)
{
    char error[256];
    rd_kafka_t *consumer = rd_kafka_new(RD_KAFKA_CONSUMER, conf, error, sizeof error);
    if (!consumer)
        tool_fail("%s", error);
    rd_kafka_poll_set_consumer(consumer);
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, topic, RD_KAFKA_PARTITION_UA);
    if (rd_kafka_subscribe(consumer, topics))
        tool_fail("cannot subscribe to %s", topic);
    rd_kafka_topic_partition_list_destroy(topics);
    return consumer;
}

static bool has_id(const rd_kafka_message_t *record)
{
    rd_kafka_headers_t *headers;
    const void *id;
    size_t size;
    return !rd_kafka_message_headers(record, &headers) &&
           !rd_kafka_header_get_last(headers, "id", &id, &size);
}

/* Returns how many it took. */
static int64_t take(rd_kafka_queue_t *queue, int64_t wanted, bool reads_ids)
{
    rd_kafka_message_t *records[BATCH];
    ssize_t count = rd_kafka_consume_batch_queue(queue, SILENCE_MS_MAX, records,
                                                 wanted < BATCH ? wanted : BATCH);
    if (count <= 0)
        tool_fail("no more records came");
    for (ssize_t i = 0; i < count; i++) {
        if (records[i]->err)
            tool_fail("%s", rd_kafka_message_errstr(records[i]));
        if (reads_ids && !has_id(records[i]))
            tool_fail("a record has no id");
        rd_kafka_message_destroy(records[i]);
    }
    return count;
}

int main(int argc, char **argv)
{
    if (argc < 6 || argc % 2)
        tool_fail("usage: SERVERS TOPIC GROUP COUNT READS_IDS [PROPERTY VALUE]...");
    int64_t count = tool_number(argv[4]);
    bool reads_ids = tool_number(argv[5]);
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    set(conf, "bootstrap.servers", argv[1]);
    set(conf, "group.id", argv[3]);
    set(conf, "auto.offset.reset", "earliest");
    set(conf, "socket.nagle.disable", "true");
    for (int i = 6; i < argc; i += 2)
        set(conf, argv[i], argv[i + 1]);
    rd_kafka_t *consumer = join(conf, argv[2]);
    rd_kafka_queue_t *queue = rd_kafka_queue_get_consumer(consumer);

    int64_t taken = take(queue, 1, reads_ids);
    int64_t first_us = tool_now_us();
    while (taken < count)
        taken += take(queue, count - taken, reads_ids);
    tool_report_rate(count, tool_now_us() - first_us);

    rd_kafka_queue_destroy(queue);
    rd_kafka_consumer_close(consumer);
    rd_kafka_destroy(consumer);
    return 0;
}
