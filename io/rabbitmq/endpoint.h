/* The settings that the sink and the source share: how to reach a broker and log in. */
#pragma once

#include "base/option.h"
#include "base/url.h"

#define EXCHANGE_TYPES "topic|direct|fanout|headers"
#define QUEUE_TYPES "default|classic|quorum"

enum rabbitmq_auth {
    AUTH_PLAIN,
    AUTH_EXTERNAL,
};

struct endpoint {
    const struct setting *url;
    struct setting *password;
    struct setting *ca_file;
    struct setting *cert_file;
    struct setting *key_file;
    int auth;
    int64_t heartbeat_us;
};

/* Entries for the option table of a struct that starts with an endpoint. */
/* clang-format off */
#define ENDPOINT_OPTIONS                                                                           \
    {.name = "heartbeat",                                                                          \
     .kind = OPTION_DURATION,                                                                      \
     .offset = offsetof(struct endpoint, heartbeat_us),                                            \
     .fallback = "15s",                                                                            \
     .min = "1s",                                                                                  \
     .max = "1h",                                                                                  \
     .help = "a broker that is silent for twice this long counts as gone"},                        \
    {.name = "ca_file",                                                                            \
     .kind = OPTION_TEXT,                                                                          \
     .offset = offsetof(struct endpoint, ca_file),                                                 \
     .help = "certificate authorities for amqps (default: the system's)"},                         \
    {.name = "cert_file",                                                                          \
     .kind = OPTION_TEXT,                                                                          \
     .offset = offsetof(struct endpoint, cert_file),                                               \
     .help = "a client certificate for amqps, in PEM form"},                                       \
    {.name = "key_file",                                                                           \
     .kind = OPTION_TEXT,                                                                          \
     .offset = offsetof(struct endpoint, key_file),                                                \
     .help = "its private key (default: in cert_file)"},                                           \
    {.name = "auth",                                                                               \
     .kind = OPTION_CHOICE,                                                                        \
     .offset = offsetof(struct endpoint, auth),                                                    \
     .choices = "plain|external",                                                                  \
     .fallback = "plain",                                                                          \
     .help = "log in by password, or by the client certificate"},                                  \
    {.name = "password", .kind = OPTION_TEXT, .offset = offsetof(struct endpoint, password)}
/* clang-format on */

bool endpoint_accepts(const char *url);
/* These take the endpoint's URL, parsed. */
bool endpoint_check(const struct endpoint *endpoint, const struct url *url, struct error *error);
bool endpoint_is_tls(const struct url *url);
int endpoint_default_port(const struct url *url);
/* For the caller to free. It ends with the parameter, unless the value is null. */
char *endpoint_label(const struct url *url, const char *parameter, const char *value);

/* Whether AMQP can carry the name, which may be null. The setting gets the blame. */
bool endpoint_check_name(const char *name, const struct setting *setting, struct error *error);
