/* scheme://[user[:password]@]host[:port][,host[:port]][/path][?name=value&...]
 *
 * Broker URLs list several hosts and hold templates, which general URL parsers refuse. No error
 * repeats any of the URL, since a mistyped one can have a password anywhere. */
#pragma once

#include <stddef.h>

#include "base/setting.h"

enum {
    URL_HOSTS_MAX = 32,
    URL_PARAMETERS_MAX = 64,
};

struct url_host {
    const char *name; /* an IPv6 address has no brackets */
    int port;         /* 0 if not given */
};

struct url_parameter {
    const char *name;
    const char *value;
};

/* All parts are percent-decoded. Those not given are null. */
struct url {
    const char *scheme;
    const char *user;
    const char *password;
    const char *path; /* without its first slash */
    struct url_host hosts[URL_HOSTS_MAX];
    size_t host_count;
    struct url_parameter parameters[URL_PARAMETERS_MAX];
    size_t parameter_count;
    char *storage;
};

/* Call url_free afterwards, also on failure. */
bool url_parse(struct url *url, const char *text, struct error *error);
/* The same for a setting, whose references are expanded afresh. It may read files. */
bool url_read(struct url *url, const struct setting *setting, struct error *error);
void url_free(struct url *url);

/* Whether the text is "scheme" or starts with "scheme:", in any letter case. */
bool url_has_scheme(const char *text, const char *scheme);
/* "host:port,host:port", for the caller to free. */
char *url_format_hosts(const struct url *url, int default_port);
