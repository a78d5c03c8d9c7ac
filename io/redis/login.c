#include "io/redis/login.h"

#include <inttypes.h>

#include "base/reference.h"
#include "base/url.h"
#include "io/redis/command.h"
#include "io/redis/options.h"

static bool add_auth(struct redis_login *login, const struct redis_options *options,
                     const struct url *url, struct error *error)
{
    const char *user = url->user && *url->user ? url->user : setting_value(options->user);
    const char *password = url->password;
    char *secret = NULL;
    if (options->password && !(password = secret = reference_expand(options->password->raw, error)))
        return false;
    /* redis-cli reads redis://WORD@host as a password. */
    if (!password && url->user && *url->user) {
        password = url->user;
        user = setting_value(options->user);
    }
    if (user || (password && *password)) {
        struct slice words[3] = {SLICE("AUTH"), slice_of(user)};
        size_t count = user ? 3 : 2;
        words[count - 1] = slice_of(password ? password : "");
        command_append(&login->commands, words, count);
        login->command_count++;
    }
    free(secret);
    return true;
}

static void add_select(struct redis_login *login, int64_t database)
{
    if (database == 0)
        return;
    char *number = text_format("%" PRId64, database);
    command_append(&login->commands, (struct slice[]){SLICE("SELECT"), slice_of(number)}, 2);
    login->command_count++;
    free(number);
}

static bool dial_host(struct redis_login *login, const struct redis_options *options,
                      const struct url *url, struct error *error)
{
    struct dial_options target = {
        .host = url->hosts[0].name,
        .port = url->hosts[0].port ? url->hosts[0].port : REDIS_PORT,
        .timeout_us = options->timeout_us,
        .tls = url_has_scheme(url->scheme, "rediss"),
        .ca_file = setting_value(options->ca_file),
        .cert_file = setting_value(options->cert_file),
        .key_file = setting_value(options->key_file ? options->key_file : options->cert_file),
    };
    return dial(&target, &login->socket, error);
}

void *redis_login_dial(const void *config, struct history history, struct error *error)
{
    (void)history;
    const struct dedup_config *dedup = config;
    const struct redis_options *options = dedup->options;
    struct redis_login *login = allocate(sizeof *login);
    login->socket.fd = -1;
    struct url url;
    bool ok = url_read(&url, dedup->url, error) && add_auth(login, options, &url, error) &&
              dial_host(login, options, &url, error);
    url_free(&url);
    add_select(login, options->database);
    if (ok)
        return login;
    redis_login_free(login);
    return NULL;
}

void redis_login_free(void *connection)
{
    struct redis_login *login = connection;
    socket_close(&login->socket);
    buffer_free(&login->commands);
    free(login);
}
