#include "io/rabbitmq/endpoint.h"

#include "io/rabbitmq/frame.h"

enum {
    PLAIN_PORT = 5672,
    TLS_PORT = 5671,
};

bool endpoint_accepts(const char *url)
{
    return url_has_scheme(url, "amqp") || url_has_scheme(url, "amqps");
}

bool endpoint_is_tls(const struct url *url)
{
    return url_has_scheme(url->scheme, "amqps");
}

int endpoint_default_port(const struct url *url)
{
    return endpoint_is_tls(url) ? TLS_PORT : PLAIN_PORT;
}

bool endpoint_check(const struct endpoint *endpoint, const struct url *url, struct error *error)
{
    const struct setting *file = endpoint->ca_file ? endpoint->ca_file : endpoint->cert_file;
    if (file && !endpoint_is_tls(url))
        return setting_fail(file, error, "it needs an amqps:// URL");
    if (!endpoint->cert_file && (endpoint->key_file || endpoint->auth == AUTH_EXTERNAL))
        return setting_fail(endpoint->key_file ? endpoint->key_file : endpoint->url, error,
                            "key_file and auth: external need a cert_file");
    if (url->path && strlen(url->path) > SHORT_TEXT_BYTES_MAX)
        return setting_fail(endpoint->url, error, "the virtual host's name is longer than %d bytes",
                            SHORT_TEXT_BYTES_MAX);
    return true;
}

char *endpoint_label(const struct url *url, const char *parameter, const char *value)
{
    char *hosts = url_format_hosts(url, endpoint_default_port(url));
    struct buffer label = {0};
    buffer_format(&label, "%s://%s", endpoint_is_tls(url) ? "amqps" : "amqp", hosts);
    if (url->path)
        buffer_format(&label, "/%s", url->path);
    if (value)
        buffer_format(&label, "?%s=%s", parameter, value);
    free(hosts);
    return buffer_take_text(&label);
}

bool endpoint_check_name(const char *name, const struct setting *setting, struct error *error)
{
    return !name || strlen(name) <= SHORT_TEXT_BYTES_MAX ||
           setting_fail(setting, error, "a name is longer than %d bytes", SHORT_TEXT_BYTES_MAX);
}
