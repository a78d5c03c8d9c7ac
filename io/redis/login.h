/* The part of connecting to Redis that blocks: reading secrets, and dialling. */
#pragma once

#include "base/buffer.h"
#include "io/runtime/dial.h"
#include "io/runtime/reconnect.h"

struct redis_login {
    struct socket socket;
    struct buffer commands; /* AUTH and SELECT, as far as they are needed */
    size_t command_count;
};

/* A connector's connect and discard. The config is a dedup_config. */
void *redis_login_dial(const void *config, struct history history, struct error *error);
void redis_login_free(void *connection);
