/* The commands, as data: each says which flags it takes, and main does the rest. */
#pragma once

#include "lib/config.h"

enum exit_code {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_PARKED = 3, /* drained, with events parked */
};

enum {
    OPERANDS_MAX = 2,
};

struct invocation {
    struct config config;
    struct setting *own_flags;
    void *options; /* the command's own */
    const char *operands[OPERANDS_MAX];
};

struct command {
    const char *name;
    const char *summary;
    const char *usage;
    /* Its own flags, which go with -c too. A switch among them takes no value. */
    const struct option_spec *options;
    size_t options_size;
    /* The settings that it takes as flags, ended by null. A null list means all. */
    const char *const *settings;
    const char *operand_name; /* of the first, which is required */
    size_t operands_max;
    enum config_need need;
    /* With this switch of its own, it needs one URL less. */
    const char *offline_switch;
    enum exit_code (*run)(struct invocation *invocation);
};

extern const struct command init_command;
extern const struct command run_command;
extern const struct command replay_command;
extern const struct command parked_command;
extern const struct command forget_command;
extern const struct command track_command;

/* Logs the error and returns its exit code. */
enum exit_code command_fail(const struct error *error);
enum exit_code command_misuse(const char *message);

/* The outbox of the named pipeline. A name that the config lacks, or null, means the one that all
 * its pipelines share. Returns null if there are several. */
const struct source_config *command_find_source(const struct config *config, const char *name,
                                                struct error *error);
