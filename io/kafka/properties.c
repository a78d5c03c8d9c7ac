#include "io/kafka/properties.h"

#include <ctype.h>

#include "base/reference.h"
#include "base/url.h"

enum {
    DEFAULT_PORT = 9092,
    TOPIC_NAME_BYTES_MAX = 249,
    EVENTS = RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR | RD_KAFKA_EVENT_LOG,
};

#define QUOTED(text) #text
#define TEXT_OF(macro) QUOTED(macro)

struct property {
    const char *name;
    const char *value;
    const char *stake; /* what any other value would cost; null if users may change it */
};

static const struct property properties[] = {
    {"enable.idempotence", "true", "retries could reorder and repeat events"},
    {"enable.gapless.guarantee", "true", "an event could overtake a rejected one"},
    {"request.required.acks", "-1", "events could be lost with a broker"},
    {"message.timeout.ms", "0", "an event could overtake one that timed out"},
    {"message.send.max.retries", "2147483647", "an event could overtake one that was given up"},
    {"delivery.report.only.error", "false", "baton would not learn what was stored"},
    {"log.queue", "true", "librdkafka's messages would bypass baton's log"},
    {"client.id", "baton", NULL},
    /* As Java clients do, so that a key keeps its partition when baton takes over. */
    {"partitioner", "murmur2_random", NULL},
    {"sticky.partitioning.linger.ms", "0", NULL},
    /* Just long enough to hand over a wave, which gathered while the last was under way. */
    {"linger.ms", TEXT_OF(KAFKA_LINGER_MS), NULL},
    {"socket.nagle.disable", "true", NULL},
    {"socket.keepalive.enable", "true", NULL},
    /* The topic's limit decides. Brokers hang up on requests above 100 MiB. */
    {"message.max.bytes", "100000000", NULL},
    /* baton's own buffer bounds what is in flight. */
    {"queue.buffering.max.messages", "10000000", NULL},
    {"queue.buffering.max.kbytes", "2147483647", NULL},
    {"topic.metadata.propagation.max.ms", "2000", NULL},
    {"reconnect.backoff.max.ms", "5000", NULL},
    {"log.connection.close", "false", NULL},
};

const struct option_spec kafka_options[] = {
    {.name = "topic",
     .kind = OPTION_TEXT,
     .offset = offsetof(struct kafka_options, topic),
     .help = "template for the topic (default {topic})"},
    {.name = "properties",
     .kind = OPTION_TREE,
     .offset = offsetof(struct kafka_options, properties)},
    {0},
};

struct value {
    char text[64];
};

static struct value value_of(const rd_kafka_conf_t *conf, const char *name)
{
    struct value value = {""};
    rd_kafka_conf_get(conf, name, value.text, &(size_t){sizeof value.text});
    value.text[sizeof value.text - 1] = '\0';
    return value;
}

bool kafka_value_starts(const rd_kafka_conf_t *conf, const char *property, const char *prefix)
{
    return strncasecmp(value_of(conf, property).text, prefix, strlen(prefix)) == 0;
}

long kafka_number(const rd_kafka_conf_t *conf, const char *property)
{
    return strtol(value_of(conf, property).text, NULL, 10);
}

kafka_partitioner *kafka_partitioner_of(const rd_kafka_conf_t *conf)
{
    /* The _random forms differ only for null keys, which baton spreads itself, and for
     * consistent_random's empty key, which to baton is a key like any other. */
    struct value name = value_of(conf, "partitioner");
    name.text[strcspn(name.text, "_")] = '\0';
    if (strcmp(name.text, "murmur2") == 0)
        return rd_kafka_msg_partitioner_murmur2;
    if (strcmp(name.text, "consistent") == 0)
        return rd_kafka_msg_partitioner_consistent;
    return strcmp(name.text, "fnv1a") == 0 ? rd_kafka_msg_partitioner_fnv1a : NULL;
}

/* Judging by the effect catches every alias and spelling of a property. */
static const char *broken_promise(const rd_kafka_conf_t *conf)
{
    for (const struct property *p = properties; p < properties + count_of(properties); p++)
        if (p->stake && strcmp(value_of(conf, p->name).text, p->value) != 0)
            return p->stake;
    if (!kafka_partitioner_of(conf))
        return "a key's events would be scattered over partitions";
    if (strcmp(value_of(conf, "queuing.strategy").text, "fifo") != 0)
        return "events would be reordered";
    if (*value_of(conf, "transactional.id").text)
        return "baton does not commit Kafka transactions";
    if (kafka_number(conf, "test.mock.num.brokers"))
        return "events would go to a mock and be lost";
    if (kafka_number(conf, "max.in.flight") > 5)
        return "above 5, retries could reorder events";
    if (kafka_number(conf, "enabled_events") != EVENTS)
        return "baton would not learn what was stored";
    return NULL;
}

static bool set_property(rd_kafka_conf_t *conf, const char *name, const char *value,
                         struct error *error)
{
    char reason[256];
    if (rd_kafka_conf_set(conf, name, value, reason, sizeof reason) != RD_KAFKA_CONF_OK)
        return fail(error, "%s: %s; see librdkafka's list of properties", name, reason);
    const char *stake = broken_promise(conf);
    return !stake || fail(error, "%s=%s is refused, because %s; remove it", name, value, stake);
}

static bool apply_url(rd_kafka_conf_t *conf, const struct url *url, struct error *error)
{
    if (url->user)
        return fail(error, "a Kafka URL takes no user; add ?security.protocol=sasl_ssl and the "
                           "properties sasl.mechanism, sasl.username and sasl.password");
    char *hosts = url_format_hosts(url, DEFAULT_PORT);
    bool ok = set_property(conf, "bootstrap.servers", hosts, error);
    free(hosts);
    for (size_t i = 0; ok && i < url->parameter_count; i++)
        ok = set_property(conf, url->parameters[i].name, url->parameters[i].value, error);
    return ok;
}

/* Applies either those of the layout or those that the user wrote. */
static bool apply_properties(rd_kafka_conf_t *conf, const struct setting *map, bool preset,
                             struct error *error)
{
    if (map && map->kind != SETTING_MAP)
        return setting_fail(map, error, "expected lines of name: value");
    for (const struct setting *setting = map ? map->first : NULL; setting;
         setting = setting->next) {
        if (setting->preset != preset)
            continue;
        if (setting->kind != SETTING_VALUE)
            return setting_fail(setting, error, "expected a single value");
        char *value = reference_expand(setting->raw, error);
        bool ok = value && set_property(conf, setting->name, value, error);
        free(value);
        if (!ok)
            return setting_blame(setting, error);
    }
    return true;
}

rd_kafka_conf_t *kafka_make_conf(const struct sink_config *config, struct error *error)
{
    const struct kafka_options *options = config->options;
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_events(conf, EVENTS);
    invariant(rd_kafka_conf_set(conf, "max.in.flight", "5", NULL, 0) == RD_KAFKA_CONF_OK);
    for (const struct property *p = properties; p < properties + count_of(properties); p++)
        invariant(rd_kafka_conf_set(conf, p->name, p->value, NULL, 0) == RD_KAFKA_CONF_OK);

    /* A topic that the configuration names must exist, and looking for it must not create it. */
    const char *create = template_constant(config->route.destination) ? "false" : "true";
    invariant(rd_kafka_conf_set(conf, "allow.auto.create.topics", create, NULL, 0) ==
              RD_KAFKA_CONF_OK);

    struct url url;
    bool ok = url_read(&url, config->url, error) &&
              apply_properties(conf, options->properties, true, error) &&
              (apply_url(conf, &url, error) || setting_blame(config->url, error)) &&
              apply_properties(conf, options->properties, false, error);
    url_free(&url);
    if (ok)
        return conf;
    rd_kafka_conf_destroy(conf);
    return NULL;
}

bool kafka_check_topic_name(struct slice name, struct error *error)
{
    bool legal = name.size > 0 && name.size <= TOPIC_NAME_BYTES_MAX &&
                 !slice_equal(name, SLICE(".")) && !slice_equal(name, SLICE(".."));
    for (size_t i = 0; legal && i < name.size; i++)
        legal =
            isalnum((unsigned char)name.data[i]) || (name.data[i] && strchr("._-", name.data[i]));
    return legal || fail(error,
                         "\"%.*s\" is no Kafka topic name, which has 1 to %d letters, digits, "
                         "dots, underscores and hyphens",
                         SLICE_SHOWN(name), TOPIC_NAME_BYTES_MAX);
}

static bool configure_topic(struct sink_config *config, struct error *error)
{
    const struct kafka_options *options = config->options;
    struct url url;
    bool ok = url_read(&url, config->url, error);
    const char *topic = url.path && *url.path ? url.path : NULL;
    ok = ok && sink_parse_template(config, options->topic, topic, "{topic}",
                                   &config->route.destination, error);
    if (ok) {
        char *hosts = url_format_hosts(&url, DEFAULT_PORT);
        config->label = text_format("kafka://%s%s%s", hosts, topic ? "/" : "", topic ? topic : "");
        free(hosts);
    }
    url_free(&url);
    const char *constant = ok ? template_constant(config->route.destination) : NULL;
    if (constant && !kafka_check_topic_name(slice_of(constant), error))
        return setting_blame(options->topic && !topic ? options->topic : config->url, error);
    return ok;
}

bool kafka_configure(struct sink_config *config, struct error *error)
{
    rd_kafka_conf_t *conf = configure_topic(config, error) ? kafka_make_conf(config, error) : NULL;
    if (!conf)
        return false;
    bool creates = kafka_value_starts(conf, "allow.auto.create.topics", "true");
    rd_kafka_conf_destroy(conf);
    if (config->wait && (creates || !template_constant(config->route.destination)))
        return setting_fail(
            config->url, error,
            "wait needs a topic without placeholders, as in kafka://HOST/TOPIC, and "
            "allow.auto.create.topics off");
    return true;
}
