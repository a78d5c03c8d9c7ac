/* The settings of a Redis store. Each is a line of the map `dedup`, or a parameter of the URL. */
#pragma once

#include "engine/dedup.h"

enum {
    REDIS_PORT = 6379,
};

enum raytree_keys {
    RAYTREE_KEYS_IGNORE,
    RAYTREE_KEYS_HONOUR,
    RAYTREE_KEYS_WRITE, /* and honour */
};

struct redis_options {
    struct setting *prefix;
    int64_t retention_us;
    int64_t database;
    struct setting *user;
    struct setting *password;
    int64_t timeout_us;
    struct setting *ca_file;
    struct setting *cert_file;
    struct setting *key_file;
    int raytree_keys;
    struct setting *raytree_prefix;

    struct setting *parameters; /* the URL's */
    char *label;                /* names the server without any secret */
};

extern const struct option_spec redis_options[];

bool redis_configure(struct dedup_config *config, struct error *error);
void redis_unconfigure(struct dedup_config *config);
