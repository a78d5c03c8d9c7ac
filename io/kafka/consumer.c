#include "io/kafka/consumer.h"

enum {
    REQUEST_MS = 10000,
    PROD_MS = 20,
};

static bool check(rd_kafka_resp_err_t code, const char *action, struct error *error)
{
    if (code)
        error_set(error,
                  code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ||
                      code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED,
                  "cannot %s: %s", action, rd_kafka_err2str(code));
    return !code;
}

/* A request can succeed as a whole, and fail for some partitions. */
static bool check_each(rd_kafka_resp_err_t code, const partition_list *list, const char *action,
                       struct error *error)
{
    partition_list_for_each (item, list)
        code = code ? code : item->err;
    return check(code, action, error);
}

static bool find_topic(struct consumer *consumer, const char *name, bool wait, struct error *error)
{
    const struct rd_kafka_metadata *metadata = client_look_up(&consumer->client, name, error);
    if (!metadata)
        return false;
    bool ok =
        metadata->topic_cnt && client_judge_topic(metadata->topics, "source_wait", wait, error);
    for (int i = 0; ok && i < metadata->topics->partition_cnt; i++)
        rd_kafka_topic_partition_list_add(consumer->ends, name, i)->offset = RD_KAFKA_OFFSET_END;
    rd_kafka_metadata_destroy(metadata);
    return ok;
}

static bool join(struct consumer *consumer, const struct membership *membership, bool wants_ends,
                 struct error *error)
{
    rd_kafka_t *handle = consumer->client.handle;
    partition_list_for_each (item, membership->topics)
        if (!find_topic(consumer, item->topic, membership->wait.enabled, error))
            return false;
    if (wants_ends && !check_each(rd_kafka_offsets_for_times(handle, consumer->ends, REQUEST_MS),
                                  consumer->ends, "read the end offsets", error))
        return false;
    return check(rd_kafka_subscribe(handle, membership->topics), "subscribe", error);
}

struct consumer *consumer_connect(const struct source_config *config, bool wants_ends,
                                  struct error *error)
{
    struct client client;
    rd_kafka_conf_t *draft = membership_make_conf(config, error);
    if (!draft || !client_create(&client, RD_KAFKA_CONSUMER, draft, error))
        return NULL;
    const rd_kafka_conf_t *conf = rd_kafka_conf(client.handle);
    struct consumer *consumer = allocate(sizeof *consumer);
    *consumer = (struct consumer){
        .client = client,
        .group = rd_kafka_queue_get_consumer(client.handle),
        .records = rd_kafka_queue_new(client.handle),
        .ends = rd_kafka_topic_partition_list_new(1),
        .poll_interval_us = kafka_number(conf, "max.poll.interval.ms") * MILLISECOND,
    };
    if (!kafka_is_set(conf, "fetch.queue.backoff.ms")) {
        consumer->prod_records = kafka_number(conf, "queued.min.messages") / 4 + 1;
        consumer->prod_bytes = kafka_number(conf, "queued.max.messages.kbytes") * KIB / 4;
    }
    if (join(consumer, config->options, wants_ends, error))
        return consumer;
    consumer_destroy(consumer);
    return NULL;
}

void consumer_destroy(struct consumer *consumer)
{
    rd_kafka_consumer_close(consumer->client.handle);
    /* Records and events hold references that the destruction would wait for. */
    client_empty_queue(consumer->records);
    client_empty_queue(consumer->client.queue);
    partition_list_free(consumer->ends);
    rd_kafka_queue_destroy(consumer->records);
    rd_kafka_queue_destroy(consumer->group);
    rd_kafka_queue_destroy(consumer->client.queue);
    rd_kafka_destroy(consumer->client.handle);
    free(consumer);
}

bool consumer_commit(struct consumer *consumer, const partition_list *offsets, struct error *error)
{
    return offsets->cnt == 0 ||
           check(rd_kafka_commit(consumer->client.handle, offsets, false), "commit", error);
}

static bool has_offset_for(const partition_list *committed, const char *topic)
{
    partition_list_for_each (item, committed)
        if (item->offset >= 0 && strcmp(item->topic, topic) == 0)
            return true;
    return false;
}

bool consumer_skip_history(struct consumer *consumer, const partition_list *ends,
                           struct error *error)
{
    partition_list *committed = rd_kafka_topic_partition_list_copy(ends);
    partition_list *starts = rd_kafka_topic_partition_list_new(ends->cnt);
    bool ok = check_each(rd_kafka_committed(consumer->client.handle, committed, REQUEST_MS),
                         committed, "read the group's offsets", error);
    partition_list_for_each (end, ends)
        if (!has_offset_for(committed, end->topic))
            rd_kafka_topic_partition_list_add(starts, end->topic, end->partition)->offset =
                end->offset;
    ok = ok && consumer_commit(consumer, starts, error);
    partition_list_free(committed);
    partition_list_free(starts);
    return ok;
}

static bool is_cooperative(rd_kafka_t *handle)
{
    const char *protocol = rd_kafka_rebalance_protocol(handle);
    return protocol && strcmp(protocol, "COOPERATIVE") == 0;
}

static rd_kafka_resp_err_t code_of(rd_kafka_error_t *error)
{
    rd_kafka_resp_err_t code = rd_kafka_error_code(error);
    rd_kafka_error_destroy(error);
    return code;
}

bool consumer_assign(struct consumer *consumer, const partition_list *partitions,
                     struct error *error)
{
    rd_kafka_t *handle = consumer->client.handle;
    partition_list_for_each (item, partitions) {
        rd_kafka_queue_t *queue =
            rd_kafka_queue_get_partition(handle, item->topic, item->partition);
        invariant(queue);
        rd_kafka_queue_forward(queue, consumer->records);
        rd_kafka_queue_destroy(queue);
    }
    return check(is_cooperative(handle) ? code_of(rd_kafka_incremental_assign(handle, partitions))
                                        : rd_kafka_assign(handle, partitions),
                 "take its partitions", error);
}

bool consumer_unassign(struct consumer *consumer, const partition_list *partitions,
                       struct error *error)
{
    rd_kafka_t *handle = consumer->client.handle;
    return check(is_cooperative(handle) ? code_of(rd_kafka_incremental_unassign(handle, partitions))
                                        : rd_kafka_assign(handle, NULL),
                 "give up its partitions", error);
}

void consumer_prod(struct consumer *consumer, partition_list *partitions)
{
    rd_kafka_offsets_for_times(consumer->client.handle, partitions, PROD_MS);
}
