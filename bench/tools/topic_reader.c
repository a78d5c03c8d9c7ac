#include "topic_reader.h"

#include "tool.h"

enum {
    SILENCE_MS_MAX = 30000,
};

static rd_kafka_t *create_consumer(const char *servers)
{
    const char *const settings[][2] = {
        {"bootstrap.servers", servers},
        {"socket.nagle.disable", "true"},
        {"check.crcs", "true"},
        /* librdkafka stops fetching for a second whenever its queue is full. */
        {"queued.min.messages", "1000000"},
        {"queued.max.messages.kbytes", "524288"},
    };
    char error[256];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        if (rd_kafka_conf_set(conf, settings[i][0], settings[i][1], error, sizeof error))
            tool_fail("%s", error);

    rd_kafka_t *consumer = rd_kafka_new(RD_KAFKA_CONSUMER, conf, error, sizeof error);
    if (!consumer)
        tool_fail("%s", error);
    return consumer;
}

struct topic_reader topic_reader_open(const char *servers, const char *topic, int partitions,
                                      int64_t count)
{
    struct topic_reader reader = {
        .consumer = create_consumer(servers),
        .partitions = partitions,
        .audit = audit_create(count),
    };
    reader.topic = rd_kafka_topic_new(reader.consumer, topic, NULL);
    reader.queue = rd_kafka_queue_new(reader.consumer);
    for (int partition = 0; partition < partitions; partition++)
        if (!reader.topic || rd_kafka_consume_start_queue(reader.topic, partition, 0, reader.queue))
            tool_fail("cannot read %s: %s", topic, rd_kafka_err2str(rd_kafka_last_error()));
    return reader;
}

void topic_reader_close(struct topic_reader *reader)
{
    for (int partition = 0; partition < reader->partitions; partition++)
        rd_kafka_consume_stop(reader->topic, partition);
    rd_kafka_queue_destroy(reader->queue);
    rd_kafka_topic_destroy(reader->topic);
    rd_kafka_destroy(reader->consumer);
    audit_destroy(reader->audit);
}

static struct bytes header(const rd_kafka_message_t *record, const char *name)
{
    struct bytes value = {0};
    rd_kafka_headers_t *headers;
    if (rd_kafka_message_headers(record, &headers) == RD_KAFKA_RESP_ERR_NO_ERROR)
        rd_kafka_header_get_last(headers, name, &value.data, &value.size);
    return value;
}

struct arrival topic_reader_next(struct topic_reader *reader)
{
    rd_kafka_message_t *record = rd_kafka_consume_queue(reader->queue, SILENCE_MS_MAX);
    if (!record)
        audit_fail_missing(reader->audit);
    if (record->err)
        tool_fail("%s", rd_kafka_message_errstr(record));

    struct message message = {
        .key = {record->key, record->key_len},
        .id = header(record, "id"),
        .type = header(record, "type"),
        .payload = {record->payload, record->len},
    };
    struct arrival arrival = {
        .number = audit_accept(reader->audit, &message),
        .timestamp_ms = rd_kafka_message_timestamp(record, NULL),
    };
    rd_kafka_message_destroy(record);
    return arrival;
}
