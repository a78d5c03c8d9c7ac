#include "io/rabbitmq/options.h"

#include "base/url.h"
#include "io/rabbitmq/frame.h"

#define FIELD(name) offsetof(struct rabbitmq_options, name)

#define EXCHANGE_TYPES "topic|direct|fanout|headers"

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
    {.name = "heartbeat",
     .kind = OPTION_DURATION,
     .offset = FIELD(heartbeat_us),
     .fallback = "15s",
     .min = "1s",
     .max = "1h",
     .help = "a broker that is silent for twice this long counts as gone"},
    {.name = "ca_file",
     .kind = OPTION_TEXT,
     .offset = FIELD(ca_file),
     .help = "certificate authorities for amqps (default: the system's)"},
    {.name = "cert_file",
     .kind = OPTION_TEXT,
     .offset = FIELD(cert_file),
     .help = "a client certificate for amqps, in PEM form"},
    {.name = "key_file",
     .kind = OPTION_TEXT,
     .offset = FIELD(key_file),
     .help = "its private key (default: in cert_file)"},
    {.name = "auth",
     .kind = OPTION_CHOICE,
     .offset = FIELD(auth),
     .choices = "plain|external",
     .fallback = "plain",
     .help = "log in by password, or by the client certificate"},
    {.name = "unroutable",
     .kind = OPTION_CHOICE,
     .offset = FIELD(unroutable),
     .choices = "park|drop",
     .fallback = "park",
     .help = "what becomes of an event that no queue takes"},
    {.name = "password", .kind = OPTION_TEXT, .offset = FIELD(password)},
    {0},
};

static bool parse_name(const struct sink_config *config, const struct setting *setting,
                       const char *from_url, const char *fallback, struct text_template **out,
                       struct error *error)
{
    if (!sink_parse_template(config, setting, from_url, fallback, out, error))
        return false;
    const char *constant = template_constant(*out);
    return !constant || strlen(constant) <= SHORT_TEXT_BYTES_MAX ||
           setting_fail(setting && !from_url ? setting : config->url, error,
                        "a name is longer than %d bytes", SHORT_TEXT_BYTES_MAX);
}

static bool check_tls_options(const struct sink_config *config, bool tls, struct error *error)
{
    const struct rabbitmq_options *options = config->options;
    const struct setting *file = options->ca_file ? options->ca_file : options->cert_file;
    if (file && !tls)
        return setting_fail(file, error, "it needs an amqps:// URL");
    if (!options->cert_file && (options->key_file || options->auth == AUTH_EXTERNAL))
        return setting_fail(options->key_file ? options->key_file : config->url, error,
                            "key_file and auth: external need a cert_file");
    return true;
}

static bool configure_from(struct sink_config *config, const struct url *url, struct error *error)
{
    const struct rabbitmq_options *options = config->options;
    const char *exchange = NULL;
    const char *routing_key = NULL;
    for (size_t i = 0; i < url->parameter_count; i++) {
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
    bool tls = url_has_scheme(url->scheme, "amqps");
    if (!check_tls_options(config, tls, error))
        return false;
    if (url->path && strlen(url->path) > SHORT_TEXT_BYTES_MAX)
        return setting_fail(config->url, error, "the virtual host's name is longer than %d bytes",
                            SHORT_TEXT_BYTES_MAX);

    char *hosts = url_format_hosts(url, tls ? AMQP_TLS_PORT : AMQP_PLAIN_PORT);
    const char *named = options->exchange && !exchange ? options->exchange->value : exchange;
    config->label =
        text_format("%s://%s%s%s%s%s", tls ? "amqps" : "amqp", hosts, url->path ? "/" : "",
                    url->path ? url->path : "", named ? "?exchange=" : "", named ? named : "");
    free(hosts);
    config->host = text_copy(url->hosts[0].name);
    config->one_per_key = options->queues_may_reject;
    if (!config->one_per_key && options->unroutable == UNROUTABLE_PARK &&
        slice_equal(rabbitmq_exchange_type(options), SLICE("headers")))
        return setting_fail(config->url, error,
                            "a headers exchange can return one event of a key and route the next, "
                            "so queues_may_reject must stay true");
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
