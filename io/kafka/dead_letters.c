#include "io/kafka/dead_letters.h"

#include <ctype.h>

#define SUFFIX ".dead"

enum {
    STEM_BYTES_MAX = 249 - (sizeof SUFFIX - 1),
    CREATE_MS = 30000,
};

static void add_value(struct setting *map, const char *name, const char *origin, const char *raw,
                      const char *value)
{
    struct setting *setting = setting_add(map, SETTING_VALUE, name, origin);
    setting->raw = text_copy(raw);
    setting->value = text_copy(value);
}

struct setting *dead_letters_settings(const struct setting *url, const struct setting *properties,
                                      const char *topic, const char *group)
{
    /* A group's name may have any characters, and a topic's may not. */
    char *stem = text_format("%s.%s", topic, group);
    for (char *letter = stem; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && !strchr(".-", *letter))
            *letter = '_';
    char *name = text_format("%.*s" SUFFIX, (int)STEM_BYTES_MAX, stem);

    struct setting *sink = setting_add(NULL, SETTING_MAP, NULL, url->origin);
    add_value(sink, "url", url->origin, url->raw, url->value);
    add_value(sink, "topic", url->origin, name, name);
    add_value(sink, "source_url", url->origin, "true", "true");
    struct setting *copies = setting_add(sink, SETTING_MAP, "properties", url->origin);
    for (const struct setting *item = properties ? properties->first : NULL; item;
         item = item->next)
        add_value(copies, item->name, item->origin, item->raw, item->value);
    free(stem);
    free(name);
    return sink;
}

static rd_kafka_resp_err_t create(const struct client *client, const char *name, bool roomy)
{
    rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(name, 1, -1, NULL, 0);
    invariant(topic);
    /* A letter must wait until someone looks at it, and is larger than the record that failed. */
    if (roomy) {
        rd_kafka_NewTopic_set_config(topic, "retention.ms", "-1");
        rd_kafka_NewTopic_set_config(topic, "max.message.bytes", "100000000");
    }
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client->handle);
    rd_kafka_CreateTopics(client->handle, &topic, 1, NULL, queue);
    rd_kafka_event_t *event = rd_kafka_queue_poll(queue, CREATE_MS);
    rd_kafka_resp_err_t code = event ? rd_kafka_event_error(event) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (!code) {
        size_t count;
        const rd_kafka_topic_result_t **results =
            rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event), &count);
        code = count ? rd_kafka_topic_result_error(results[0]) : RD_KAFKA_RESP_ERR__BAD_MSG;
    }
    rd_kafka_event_destroy(event);
    rd_kafka_queue_destroy(queue);
    rd_kafka_NewTopic_destroy(topic);
    return code;
}

static bool is_against_policy(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR_POLICY_VIOLATION || code == RD_KAFKA_RESP_ERR_INVALID_CONFIG;
}

static bool create_missing(const struct client *client, const char *name, struct error *error)
{
    rd_kafka_resp_err_t code = create(client, name, true);
    if (is_against_policy(code))
        code = create(client, name, false);
    if (!code || code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
        return true;
    bool refused = is_against_policy(code) || code == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION ||
                   code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
                   code == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED;
    error_set(error, refused,
              "cannot create topic %s for dead letters: %s; create it, or set dead_letters", name,
              rd_kafka_err2str(code));
    return false;
}

bool dead_letters_create(const struct client *client, const char *name, struct error *error)
{
    const struct rd_kafka_metadata *metadata = client_look_up(client, name, error);
    if (!metadata)
        return false;
    bool exists = metadata->topic_cnt && !metadata->topics->err;
    rd_kafka_metadata_destroy(metadata);
    return exists || create_missing(client, name, error);
}
