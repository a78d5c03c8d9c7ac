/* Broker and database URLs: parts survive a round trip, and no message shows a password. */
#include <ctype.h>

#include "base/url.h"
#include "io/postgres/session.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "hunter2"

static void append_encoded(struct buffer *out, const char *prefix, const char *text)
{
    if (!text)
        return;
    buffer_append(out, slice_of(prefix));
    for (; *text; text++)
        buffer_format(out, isalnum((unsigned char)*text) ? "%c" : "%%%02x", (unsigned char)*text);
}

static char *format(const struct url *url)
{
    struct buffer out = {0};
    buffer_format(&out, "%s://", url->scheme);
    append_encoded(&out, "", url->user);
    append_encoded(&out, ":", url->password);
    for (size_t i = 0; i < url->host_count; i++) {
        const struct url_host *host = &url->hosts[i];
        buffer_format(&out, strchr(host->name, ']') ? "%s%s" : "%s[%s]",
                      i           ? ","
                      : url->user ? "@"
                                  : "",
                      host->name);
        if (host->port)
            buffer_format(&out, ":%d", host->port);
    }
    append_encoded(&out, "/", url->path);
    for (size_t i = 0; i < url->parameter_count; i++) {
        append_encoded(&out, i ? "&" : "?", url->parameters[i].name);
        append_encoded(&out, "=", url->parameters[i].value);
    }
    return buffer_take_text(&out);
}

static void check_round_trip(const struct url *url)
{
    struct error error;
    struct url again;
    char *text = format(url);
    invariant(url_parse(&again, text, &error));
    invariant(same_text(url->user, again.user) && same_text(url->password, again.password));
    invariant(same_text(url->path, again.path) && url_has_scheme(text, url->scheme));
    invariant(url->host_count > 0 && url->host_count == again.host_count);
    for (size_t i = 0; i < url->host_count; i++)
        invariant(same_text(url->hosts[i].name, again.hosts[i].name) &&
                  url->hosts[i].port == again.hosts[i].port);
    invariant(url->parameter_count == again.parameter_count);
    for (size_t i = 0; i < url->parameter_count; i++)
        invariant(same_text(url->parameters[i].name, again.parameters[i].name) &&
                  same_text(url->parameters[i].value, again.parameters[i].value));
    url_free(&again);
    free(text);
}

/* The password begins with the secret, and goes on with text that nobody has encoded. */
static void check_secrecy(const char *rest)
{
    char *text = text_format("postgres://user:" SECRET "%s@host/name", rest);
    struct error error;
    struct url url;
    char *shown = url_parse(&url, text, &error) ? url_format_hosts(&url, 1) : NULL;
    invariant(!strstr(shown ? shown : error.text, SECRET));
    free(shown);
    shown = session_label(text, &error);
    invariant(!strstr(shown ? shown : error.text, SECRET));
    free(shown);
    url_free(&url);
    free(text);
}

static void check_encoded_password(const char *password)
{
    struct buffer out = {0};
    append_encoded(&out, "postgres://user:", password);
    buffer_append(&out, SLICE("@host:1/name"));
    char *text = buffer_take_text(&out);
    struct error error;
    struct url url;
    invariant(url_parse(&url, text, &error) && same_text(url.password, password));
    char *label = session_label(text, &error);
    invariant(same_text(label, "postgres://host:1/name"));
    free(label);
    url_free(&url);
    free(text);
}

void fuzz(struct slice input)
{
    const char *text = fuzz_text(input);
    struct error error;
    struct url url;
    if (url_parse(&url, text, &error))
        check_round_trip(&url);
    url_free(&url);
    free(session_label(text, &error));
    check_encoded_password(text);
    if (!strstr(text, SECRET))
        check_secrecy(text);
}
