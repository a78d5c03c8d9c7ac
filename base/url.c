#include "base/url.h"

#include <ctype.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/reference.h"

#define ENCODE_HINT "percent-encode any of @ / ? %% in a password, such as %%40 for @"

/* Ends the text at `mark`, and returns what follows it. */
static char *cut_at(char *mark)
{
    if (!mark)
        return NULL;
    *mark = '\0';
    return mark + 1;
}

static bool decode(char *text, struct error *error)
{
    if (!text)
        return true;
    char *out = text;
    for (const char *in = text; *in; in++) {
        char byte = *in;
        if (byte == '%') {
            bool hex = isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2]);
            if (!hex || !(byte = (char)strtol((char[]){in[1], in[2], '\0'}, NULL, 16)))
                return fail(error, "the URL has a bad percent escape; write %%25 for a %% sign");
            in += 2;
        }
        *out++ = byte;
    }
    *out = '\0';
    return true;
}

static bool parse_host(struct url_host *host, char *text, struct error *error)
{
    char *after_name = text;
    if (*text == '[') {
        after_name = cut_at(strchr(++text, ']'));
        if (!after_name || (*after_name && *after_name != ':'))
            return fail(error, "the URL has a bad IPv6 address; write it as [::1]:port");
    }
    const char *port = cut_at(strchr(after_name, ':'));
    if (!*text || strpbrk(text, " \t\r\n="))
        return fail(error, "the URL needs a host name without spaces after ://");
    host->name = text;
    if (!port)
        return true;
    char *end;
    long number = strtol(port, &end, 10);
    if (*end || number < 1 || number > 65535)
        return fail(error, "the URL's port is not a number from 1 to 65535");
    host->port = (int)number;
    return true;
}

static bool parse_authority(struct url *url, char *text, struct error *error)
{
    char *hosts = cut_at(strrchr(text, '@'));
    if (hosts) {
        char *password = cut_at(strchr(text, ':'));
        if (!decode(text, error) || !decode(password, error))
            return false;
        url->user = text;
        url->password = password;
    } else {
        hosts = text;
    }
    while (hosts) {
        if (url->host_count == URL_HOSTS_MAX)
            return fail(error, "the URL has more than %d hosts", URL_HOSTS_MAX);
        if (!parse_host(&url->hosts[url->host_count++], strsep(&hosts, ","), error))
            return false;
    }
    return true;
}

static bool parse_query(struct url *url, char *query, struct error *error)
{
    while (query) {
        char *name = strsep(&query, "&");
        if (!*name)
            continue;
        char *value = cut_at(strchr(name, '='));
        if (!value || strchr(name, '@'))
            return fail(error, "the URL's parameters must be name=value; " ENCODE_HINT);
        if (strchr(value, '?') && strchr(strchr(value, '?'), '='))
            return fail(error,
                        "the URL has a second ?; write & between parameters, or %%3F for a ?");
        if (url->parameter_count == URL_PARAMETERS_MAX)
            return fail(error, "the URL has more than %d parameters", URL_PARAMETERS_MAX);
        if (!decode(name, error) || !decode(value, error))
            return false;
        url->parameters[url->parameter_count++] = (struct url_parameter){name, value};
    }
    return true;
}

bool url_parse(struct url *url, const char *text, struct error *error)
{
    *url = (struct url){.storage = text_copy(text)};
    char *rest = cut_at(strchr(url->storage, ':'));
    url->scheme = url->storage;
    if (!rest || strncmp(rest, "//", 2) != 0)
        return fail(error, "the URL must start with its scheme and ://");
    rest += 2;
    char *query = cut_at(strchr(rest, '?'));
    char *path = cut_at(strchr(rest, '/'));
    if (path && strchr(path, '@'))
        return fail(error, "the URL has an @ after a /; " ENCODE_HINT);
    if (path && strchr(path, '='))
        return fail(error, "the URL has an = before any ?; parameters start with ?, then &");
    url->path = path;
    return parse_query(url, query, error) && parse_authority(url, rest, error) &&
           decode(path, error);
}

bool url_read(struct url *url, const struct setting *setting, struct error *error)
{
    *url = (struct url){0};
    char *text = reference_expand(setting->raw, error);
    bool ok = text && url_parse(url, text, error);
    free(text);
    return ok || setting_blame(setting, error);
}

void url_free(struct url *url)
{
    free(url->storage);
    url->storage = NULL;
}

bool url_has_scheme(const char *text, const char *scheme)
{
    size_t size = strlen(scheme);
    return strncasecmp(text, scheme, size) == 0 && (text[size] == ':' || text[size] == '\0');
}

char *url_format_hosts(const struct url *url, int default_port)
{
    struct buffer text = {0};
    for (size_t i = 0; i < url->host_count; i++) {
        const struct url_host *host = &url->hosts[i];
        buffer_format(&text, strchr(host->name, ':') ? "%s[%s]:%d" : "%s%s:%d", i ? "," : "",
                      host->name, host->port ? host->port : default_port);
    }
    return buffer_take_text(&text);
}
