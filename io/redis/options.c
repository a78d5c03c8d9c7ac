#include "io/redis/options.h"

#include "base/url.h"

#define FIELD(name) offsetof(struct redis_options, name)

const struct option_spec redis_options[] = {
    {.name = "prefix", .kind = OPTION_TEXT, .offset = FIELD(prefix)},
    {.name = "retention",
     .kind = OPTION_DURATION,
     .offset = FIELD(retention_us),
     .fallback = "24h",
     .min = "1s",
     .max = "3650d"},
    {.name = "database",
     .kind = OPTION_COUNT,
     .offset = FIELD(database),
     .fallback = "0",
     .min = "0",
     .max = "1000000"},
    {.name = "user", .kind = OPTION_TEXT, .offset = FIELD(user)},
    {.name = "password", .kind = OPTION_TEXT, .offset = FIELD(password)},
    {.name = "timeout",
     .kind = OPTION_DURATION,
     .offset = FIELD(timeout_us),
     .fallback = "10s",
     .min = "100ms",
     .max = "1h"},
    {.name = "ca_file", .kind = OPTION_TEXT, .offset = FIELD(ca_file)},
    {.name = "cert_file", .kind = OPTION_TEXT, .offset = FIELD(cert_file)},
    {.name = "key_file", .kind = OPTION_TEXT, .offset = FIELD(key_file)},
    {.name = "raytree_keys",
     .kind = OPTION_CHOICE,
     .offset = FIELD(raytree_keys),
     .choices = "ignore|honour|write",
     .fallback = "ignore"},
    {.name = "raytree_prefix", .kind = OPTION_TEXT, .offset = FIELD(raytree_prefix)},
    {0},
};

static void add_parameter(struct dedup_config *config, const char *name, const char *value)
{
    struct redis_options *options = config->options;
    char *origin = text_format("%s: %s", config->url->origin, name);
    setting_add(options->parameters, SETTING_VALUE, name, origin)->value = text_copy(value);
    free(origin);
}

static bool read_parameters(struct dedup_config *config, const struct url *url, struct error *error)
{
    struct redis_options *options = config->options;
    options->parameters = setting_add(NULL, SETTING_MAP, NULL, config->url->origin);
    if (url->path && *url->path)
        add_parameter(config, "database", url->path);
    for (size_t i = 0; i < url->parameter_count; i++) {
        const struct url_parameter *parameter = &url->parameters[i];
        if (setting_name_equal(parameter->name, "password"))
            return setting_fail(config->url, error, "write it as redis://:PASSWORD@HOST");
        if (setting_find(options->parameters, parameter->name))
            return setting_fail(config->url, error, "it gives %s twice", parameter->name);
        add_parameter(config, parameter->name, parameter->value);
    }
    const struct option_spec *tables[] = {redis_options, NULL};
    return option_read(redis_options, options->parameters, options, error) &&
           option_check_known(options->parameters, tables, error);
}

static bool configure_from(struct dedup_config *config, const struct url *url, struct error *error)
{
    struct redis_options *options = config->options;
    if (url->host_count != 1)
        return setting_fail(config->url, error, "expected one host, as in redis://cache:6379/0");
    if (!read_parameters(config, url, error))
        return false;
    bool tls = url_has_scheme(url->scheme, "rediss");
    const struct setting *file = options->ca_file ? options->ca_file : options->cert_file;
    if (file && !tls)
        return setting_fail(file, error, "it needs a rediss:// URL");
    if (options->key_file && !options->cert_file)
        return setting_fail(options->key_file, error, "it needs a cert_file");
    if (options->raytree_prefix && options->raytree_keys == RAYTREE_KEYS_IGNORE)
        return setting_fail(options->raytree_prefix, error,
                            "it needs raytree_keys to be honour or write");
    char *host = url_format_hosts(url, REDIS_PORT);
    options->label = text_format("%s://%s", tls ? "rediss" : "redis", host);
    free(host);
    return true;
}

bool redis_configure(struct dedup_config *config, struct error *error)
{
    struct url url;
    bool ok = url_read(&url, config->url, error) && configure_from(config, &url, error);
    url_free(&url);
    return ok;
}

void redis_unconfigure(struct dedup_config *config)
{
    struct redis_options *options = config->options;
    if (options->parameters)
        setting_free(options->parameters);
    free(options->label);
}
