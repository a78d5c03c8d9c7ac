#include "io/rabbitmq/options.h"

#include "io/rabbitmq/frame.h"

#define FIELD(name) offsetof(struct rabbitmq_options, name)

const struct option_spec rabbitmq_options[] = {
    {.name = "exchange",
     .kind = OPTION_TEXT,
     .offset = FIELD(exchange),
     .help = "template for the exchange (default baton)"},
    {.name = "routing_key",
     .kind = OPTION_TEXT,
     .offset = FIELD(routing_key),
     .help = "template for the routing key (default {topic})"},
    {.name = "exchange_type",
     .kind = OPTION_CHOICE,
     .offset = FIELD(exchange_type),
     .choices = EXCHANGE_TYPES,
     .fallback = "topic",
     .help = "the type that the exchange is declared with"},
    {.name = "exchange_durable",
     .kind = OPTION_SWITCH,
     .offset = FIELD(exchange_durable),
     .fallback = "true",
     .help = "whether it is declared as durable"},
    {.name = "declare",
     .kind = OPTION_SWITCH,
     .offset = FIELD(declare),
     .fallback = "true",
     .help = "whether to declare the exchange"},
    {.name = "declare_on_use",
     .kind = OPTION_SWITCH,
     .offset = FIELD(declare_on_use),
     .fallback = "false",
     .help = "also declare those named by placeholders, and take existing ones as they are"},
    {.name = "queues_may_reject",
     .kind = OPTION_SWITCH,
     .offset = FIELD(queues_may_reject),
     .fallback = "true",
     .help = "keep one unconfirmed message per key, so that a full queue cannot reorder it"},
    {.name = "unroutable",
     .kind = OPTION_CHOICE,
     .offset = FIELD(unroutable),
     .choices = "park|drop",
     .fallback = "park",
     .help = "what becomes of an event that no queue takes"},
    {.name = "queue",
     .kind = OPTION_TEXT,
     .offset = FIELD(queue),
     .help = "send straight to this queue, which is declared on first use"},
    {.name = "queue_type",
     .kind = OPTION_CHOICE,
     .offset = FIELD(queue_type),
     .choices = QUEUE_TYPES,
     .fallback = "default",
     .help = "the type that it is declared with"},
    {.name = "source_url", .kind = OPTION_SWITCH, .offset = FIELD(source_url)},
    ENDPOINT_OPTIONS,
    {0},
};

static bool parse_name(const struct sink_config *config, const struct setting *setting,
                       const char *from_url, const char *fallback, struct text_template **out,
                       struct error *error)
{
    if (!sink_parse_template(config, setting, from_url, fallback, out, error))
        return false;
    return endpoint_check_name(template_constant(*out),
                               setting && !from_url ? setting : config->url, error);
}

/* The default exchange routes by the queue's name. */
static bool route_to_queue(struct sink_config *config, const struct setting *queue,
                           struct error *error)
{
    if (!*queue->value)
        return setting_fail(queue, error, "expected a queue's name");
    struct buffer escaped = {0};
    for (const char *letter = queue->value; *letter; letter++)
        buffer_format(&escaped, "%c%.*s", *letter, *letter == '{' || *letter == '}', letter);
    bool ok = parse_name(config, NULL, NULL, "", &config->route.destination, error) &&
              parse_name(config, NULL, NULL, escaped.data, &config->route.routing_key, error);
    buffer_free(&escaped);
    return ok;
}

static bool is_users(const struct setting *setting)
{
    return setting && !setting->preset;
}

static bool configure_from(struct sink_config *config, const struct url *url, struct error *error)
{
    struct rabbitmq_options *options = config->options;
    const char *exchange = NULL;
    const char *routing_key = NULL;
    for (size_t i = 0; i < url->parameter_count && !options->source_url; i++) {
        const struct url_parameter *parameter = &url->parameters[i];
        if (setting_name_equal(parameter->name, "exchange"))
            exchange = parameter->value;
        else if (setting_name_equal(parameter->name, "routing_key"))
            routing_key = parameter->value;
        else
            return setting_fail(config->url, error,
                                "unknown parameter %s; the URL takes exchange and routing_key",
                                parameter->name);
    }
    options->endpoint.url = config->url;
    if (!endpoint_check(&options->endpoint, url, error))
        return false;
    if (options->queue &&
        (exchange || routing_key || is_users(options->exchange) || is_users(options->routing_key)))
        return setting_fail(options->queue, error,
                            "it takes the place of exchange and routing_key");

    config->label = options->queue
                        ? endpoint_label(url, "queue", options->queue->value)
                        : endpoint_label(url, "exchange",
                                         exchange ? exchange : setting_value(options->exchange));
    config->host = text_copy(url->hosts[0].name);
    config->one_per_key = options->queues_may_reject;
    if (!config->one_per_key && options->unroutable == UNROUTABLE_PARK &&
        slice_equal(rabbitmq_exchange_type(options), SLICE("headers")))
        return setting_fail(config->url, error,
                            "a headers exchange can return one event of a key and route the next, "
                            "so queues_may_reject must stay true");
    if (options->queue)
        return route_to_queue(config, options->queue, error);
    struct route *route = &config->route;
    return parse_name(config, options->exchange, exchange, "baton", &route->destination, error) &&
           parse_name(config, options->routing_key, routing_key, "{topic}", &route->routing_key,
                      error);
}

bool rabbitmq_configure(struct sink_config *config, struct error *error)
{
    struct url url;
    bool ok = url_read(&url, config->url, error) && configure_from(config, &url, error);
    url_free(&url);
    if (ok && config->wait && !rabbitmq_fixed_exchange(config))
        return setting_fail(config->url, error,
                            "wait needs an exchange whose name has no placeholders");
    return ok;
}

const char *rabbitmq_fixed_exchange(const struct sink_config *config)
{
    const char *name = template_constant(config->route.destination);
    return name && *name ? name : NULL;
}

bool rabbitmq_is_built_in(struct slice exchange)
{
    return exchange.size == 0 || slice_after(exchange, SLICE("amq."), &exchange);
}

struct slice rabbitmq_exchange_type(const struct rabbitmq_options *options)
{
    return option_choice(EXCHANGE_TYPES, options->exchange_type);
}
