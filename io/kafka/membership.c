#include "io/kafka/membership.h"

#include "io/kafka/dead_letters.h"

#define FIELD(name) offsetof(struct membership, name)

const struct option_spec membership_options[] = {
    {.name = "start",
     .kind = OPTION_CHOICE,
     .offset = FIELD(starts_now),
     .choices = "oldest|now",
     .fallback = "oldest",
     .help = "where a new group begins"},
    {.name = "handover_timeout",
     .kind = OPTION_DURATION,
     .offset = FIELD(handover_timeout_us),
     .fallback = "1m",
     .min = "100ms",
     .max = "1h",
     .help = "how long a rebalance waits for the messages in flight"},
    SOURCE_WAIT_OPTIONS(FIELD(wait)),
    {.name = "properties", .kind = OPTION_TREE, .offset = FIELD(properties)},
    {0},
};

static const struct kafka_property consumer_properties[] = {
    {"enable.auto.commit", "false", "records could be committed before they are handled"},
    {"enable.auto.offset.store", "false", "baton keeps track of offsets itself"},
    {"enable.partition.eof", "true", "baton would not learn that it has caught up"},
    {"auto.offset.reset", "smallest", "records could be skipped, and the option start decides"},
    {"allow.auto.create.topics", "false", "a mistyped topic would be created"},
    /* A member that was killed keeps its partitions for this long. */
    {"session.timeout.ms", "10000", NULL},
    /* Members learn of a rebalance by their heartbeats. */
    {"heartbeat.interval.ms", "1000", NULL},
    {"fetch.wait.max.ms", "100", NULL},
    {"queued.min.messages", "50000", NULL},
    {"queued.max.messages.kbytes", "16384", NULL},
    {"fetch.max.bytes", "4194304", NULL},
    /* A broker sends a batch whole, however far above fetch.max.bytes it is. */
    {"receive.message.max.bytes", "200000000", NULL},
    {"topic.metadata.propagation.max.ms", "2000", NULL},
    /* Added partitions are found no sooner. */
    {"topic.metadata.refresh.interval.ms", "30000", NULL},
    {0},
};

static const char *consumer_stake(const rd_kafka_conf_t *conf)
{
    if (kafka_value_starts(conf, "group.protocol", "consumer"))
        return "baton speaks the classic group protocol";
    if (kafka_is_set(conf, "group.id"))
        return "the URL's parameter group names the group";
    return kafka_number(conf, "test.mock.num.brokers") ? "records would come from a mock" : NULL;
}

static const struct kafka_profile consumer_profile = {
    .properties = consumer_properties,
    .events = RD_KAFKA_EVENT_REBALANCE | RD_KAFKA_EVENT_ERROR | RD_KAFKA_EVENT_LOG,
    .stake = consumer_stake,
};

rd_kafka_conf_t *membership_make_conf(const struct source_config *config, struct error *error)
{
    const struct membership *membership = config->options;
    rd_kafka_conf_t *conf = kafka_begin_conf(&consumer_profile);
    /* Older versions refuse it; see consumer_prod. */
    rd_kafka_conf_set(conf, "fetch.queue.backoff.ms", "5", NULL, 0);
    conf = kafka_finish_conf(conf, &consumer_profile, config->url, true, membership->properties,
                             error);
    if (conf)
        kafka_set(conf, "group.id", membership->group);
    return conf;
}

static bool read_topics(struct membership *membership, const char *path, struct error *error)
{
    if (!path || !*path)
        return fail(error, "the topic is missing; write kafka://HOST:PORT/TOPIC?group=GROUP");
    membership->topics = rd_kafka_topic_partition_list_new(1);
    for (const char *end;; path = end + 1) {
        end = strchrnul(path, ',');
        struct slice name = {path, end - path};
        if (!kafka_check_topic_name(name, error))
            return false;
        char *topic = slice_copy(name);
        if (!rd_kafka_topic_partition_list_find(membership->topics, topic, RD_KAFKA_PARTITION_UA))
            rd_kafka_topic_partition_list_add(membership->topics, topic, RD_KAFKA_PARTITION_UA);
        free(topic);
        if (!*end)
            return true;
    }
}

static bool read_group(struct source_config *config, const struct url *url, struct error *error)
{
    struct membership *membership = config->options;
    const char *group = NULL;
    for (size_t i = 0; i < url->parameter_count; i++)
        if (strcmp(url->parameters[i].name, "group") == 0)
            group = url->parameters[i].value;
    if (!group || !*group)
        return fail(error, "the consumer group is missing; add ?group=NAME");
    membership->group =
        config->isolation ? text_format("%s.%s", group, config->isolation) : text_copy(group);
    config->subscriber = membership->group;
    return true;
}

bool membership_configure(struct source_config *config, struct error *error)
{
    struct membership *membership = config->options;
    struct url url;
    bool ok = url_read(&url, config->url, error) &&
              ((read_topics(membership, url.path, error) && read_group(config, &url, error)) ||
               setting_blame(config->url, error));
    if (ok)
        config->label = kafka_label(&url, url.path);
    url_free(&url);
    ok = ok && source_wait_check(&membership->wait, config->url, error);
    rd_kafka_conf_t *conf = ok ? membership_make_conf(config, error) : NULL;
    if (!conf)
        return false;
    rd_kafka_conf_destroy(conf);
    membership->dead_letters = dead_letters_settings(
        config->url, membership->properties, membership->topics->elems[0].topic, membership->group);
    config->dead_letters = membership->dead_letters;
    return true;
}

void membership_unconfigure(struct source_config *config)
{
    struct membership *membership = config->options;
    free(membership->group);
    if (membership->topics)
        rd_kafka_topic_partition_list_destroy(membership->topics);
    setting_free(membership->dead_letters);
}
