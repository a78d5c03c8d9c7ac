/* The blocking part of making a link, for each of its purposes. These are a connector's functions:
 * they take a source_config, and return a login. */
#pragma once

#include "io/postgres/shape.h"
#include "io/runtime/reconnect.h"

struct login {
    PGconn *connection;
    bool pooled;
    struct shape *shape; /* may be null */
    char *advice;        /* worth a warning at the start; may be null */
};

void *login_to_store(const void *config, struct history history, struct error *error);
void *login_to_read(const void *config, struct history history, struct error *error);
void *login_to_listen(const void *config, struct history history, struct error *error);
void *login_to_stream(const void *config, struct history history, struct error *error);
void login_discard(void *self);
