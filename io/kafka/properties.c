#include "io/kafka/properties.h"

#include <ctype.h>

#include "base/reference.h"

enum {
    DEFAULT_PORT = 9092,
    TOPIC_NAME_BYTES_MAX = 249,
    EVENTS = RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR | RD_KAFKA_EVENT_LOG,
};

#define QUOTED(text) #text
#define TEXT_OF(macro) QUOTED(macro)

static const struct kafka_property common_properties[] = {
    {"log.queue", "true", "librdkafka's messages would bypass baton's log"},
    {"client.id", "baton", NULL},
    {"socket.nagle.disable", "true", NULL},
    {"socket.keepalive.enable", "true", NULL},
    {"reconnect.backoff.max.ms", "5000", NULL},
    {"log.connection.close", "false", NULL},
    {0},
};

static const struct kafka_property producer_properties[] = {
    {"enable.idempotence", "true", "retries could reorder and repeat events"},
    {"enable.gapless.guarantee", "true", "an event could overtake a rejected one"},
    {"request.required.acks", "-1", "events could be lost with a broker"},
    {"message.timeout.ms", "0", "an event could overtake one that timed out"},
    {"message.send.max.retries", "2147483647", "an event could overtake one that was given up"},
    {"delivery.report.only.error", "false", "baton would not learn what was stored"},
    /* As Java clients do, so that a key keeps its partition when baton takes over. */
    {"partitioner", "murmur2_random", NULL},
    {"sticky.partitioning.linger.ms", "0", NULL},
    /* Just long enough to hand over a wave, which gathered while the last was under way. */
    {"linger.ms", TEXT_OF(KAFKA_LINGER_MS), NULL},
    /* The topic's limit decides. Brokers hang up on requests above 100 MiB. */
    {"message.max.bytes", "100000000", NULL},
    /* baton's own buffer bounds what is in flight. */
    {"queue.buffering.max.messages", "10000000", NULL},
    {"queue.buffering.max.kbytes", "2147483647", NULL},
    {"topic.metadata.propagation.max.ms", "2000", NULL},
    {"max.in.flight", "5", NULL},
    {0},
};

const struct option_spec kafka_options[] = {
    {.name = "topic",
     .kind = OPTION_TEXT,
     .offset = offsetof(struct kafka_options, topic),
     .help = "template for the topic (default {topic})"},
    {.name = "properties",
     .kind = OPTION_TREE,
     .offset = offsetof(struct kafka_options, properties)},
    {.name = "source_url",
     .kind = OPTION_SWITCH,
     .offset = offsetof(struct kafka_options, source_url),
     .fallback = "false"},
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

bool kafka_is_set(const rd_kafka_conf_t *conf, const char *property)
{
    return *value_of(conf, property).text;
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

static const char *producer_stake(const rd_kafka_conf_t *conf)
{
    if (!kafka_partitioner_of(conf))
        return "a key's events would be scattered over partitions";
    if (strcmp(value_of(conf, "queuing.strategy").text, "fifo") != 0)
        return "events would be reordered";
    if (kafka_is_set(conf, "transactional.id"))
        return "baton does not commit Kafka transactions";
    if (kafka_number(conf, "test.mock.num.brokers"))
        return "events would go to a mock and be lost";
    if (kafka_number(conf, "max.in.flight") > 5)
        return "above 5, retries could reorder events";
    return NULL;
}

static const struct kafka_profile producer_profile = {
    .properties = producer_properties,
    .events = EVENTS,
    .stake = producer_stake,
};

static const char *stake_in(const struct kafka_property *properties, const rd_kafka_conf_t *conf)
{
    for (const struct kafka_property *p = properties; p->name; p++)
        if (p->stake && strcmp(value_of(conf, p->name).text, p->value) != 0)
            return p->stake;
    return NULL;
}

struct draft {
    rd_kafka_conf_t *conf;
    const struct kafka_profile *profile;
    bool of_source;
};

/* Judging by the effect catches every alias and spelling of a property. */
static const char *broken_promise(const struct draft *draft)
{
    if (kafka_number(draft->conf, "enabled_events") != draft->profile->events)
        return "baton would not learn what was stored";
    const char *stake = stake_in(draft->profile->properties, draft->conf);
    stake = stake ? stake : stake_in(common_properties, draft->conf);
    return stake ? stake : draft->profile->stake(draft->conf);
}

static bool set_property(const struct draft *draft, const char *name, const char *value,
                         struct error *error)
{
    char reason[256];
    if (rd_kafka_conf_set(draft->conf, name, value, reason, sizeof reason) != RD_KAFKA_CONF_OK)
        return fail(error, "%s: %s; see librdkafka's list of properties", name, reason);
    const char *stake = broken_promise(draft);
    return !stake || fail(error, "%s=%s is refused, because %s; remove it", name, value, stake);
}

static bool apply_url(const struct draft *draft, const struct url *url, struct error *error)
{
    if (url->user)
        return fail(error, "a Kafka URL takes no user; add ?security.protocol=sasl_ssl and the "
                           "properties sasl.mechanism, sasl.username and sasl.password");
    char *hosts = url_format_hosts(url, DEFAULT_PORT);
    bool ok = set_property(draft, "bootstrap.servers", hosts, error);
    free(hosts);
    for (size_t i = 0; ok && i < url->parameter_count; i++)
        ok = (draft->of_source && strcmp(url->parameters[i].name, "group") == 0) ||
             set_property(draft, url->parameters[i].name, url->parameters[i].value, error);
    return ok;
}

/* Applies either those of the layout or those that the user wrote. */
static bool apply_properties(const struct draft *draft, const struct setting *map, bool preset,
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
        bool ok = value && set_property(draft, setting->name, value, error);
        free(value);
        if (!ok)
            return setting_blame(setting, error);
    }
    return true;
}

void kafka_set(rd_kafka_conf_t *conf, const char *name, const char *value)
{
    invariant(rd_kafka_conf_set(conf, name, value, NULL, 0) == RD_KAFKA_CONF_OK);
}

rd_kafka_conf_t *kafka_begin_conf(const struct kafka_profile *profile)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_events(conf, profile->events);
    for (const struct kafka_property *p = common_properties; p->name; p++)
        kafka_set(conf, p->name, p->value);
    for (const struct kafka_property *p = profile->properties; p->name; p++)
        kafka_set(conf, p->name, p->value);
    return conf;
}

rd_kafka_conf_t *kafka_finish_conf(rd_kafka_conf_t *conf, const struct kafka_profile *profile,
                                   const struct setting *url, bool of_source,
                                   const struct setting *properties, struct error *error)
{
    struct draft draft = {conf, profile, of_source};
    struct url parts;
    bool ok = url_read(&parts, url, error) && apply_properties(&draft, properties, true, error) &&
              (apply_url(&draft, &parts, error) || setting_blame(url, error)) &&
              apply_properties(&draft, properties, false, error);
    url_free(&parts);
    if (ok)
        return conf;
    rd_kafka_conf_destroy(conf);
    return NULL;
}

rd_kafka_conf_t *kafka_make_conf(const struct sink_config *config, struct error *error)
{
    const struct kafka_options *options = config->options;
    rd_kafka_conf_t *conf = kafka_begin_conf(&producer_profile);
    /* A topic that the configuration names must exist, and looking for it must not create it. */
    kafka_set(conf, "allow.auto.create.topics",
              template_constant(config->route.destination) ? "false" : "true");
    return kafka_finish_conf(conf, &producer_profile, config->url, options->source_url,
                             options->properties, error);
}

char *kafka_label(const struct url *url, const char *topic)
{
    char *hosts = url_format_hosts(url, DEFAULT_PORT);
    char *label = text_format("kafka://%s%s%s", hosts, topic ? "/" : "", topic ? topic : "");
    free(hosts);
    return label;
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
    const char *topic = url.path && *url.path && !options->source_url ? url.path : NULL;
    ok = ok && sink_parse_template(config, options->topic, topic, "{topic}",
                                   &config->route.destination, error);
    if (ok)
        config->label =
            kafka_label(&url, options->source_url ? setting_value(options->topic) : topic);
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
