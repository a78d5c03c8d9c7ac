/* The commands, as data: each says which flags it takes, and main does the rest. */
#pragma once

#include "lib/config.h"

enum exit_code {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
};

struct invocation {
    struct config config;
    bool switched; /* the command's own switch was given */
    const char *operand;
};

struct command {
    const char *name;
    const char *summary;
    const char *usage;
    /* The settings that it takes as flags, ended by null. A null list means all. */
    const char *const *settings;
    const char *switch_name;
    const char *switch_help;
    const char *operand_name;
    enum config_need need;
    enum config_need need_when_switched;
    enum exit_code (*run)(struct invocation *invocation);
};

extern const struct command init_command;
extern const struct command run_command;
extern const struct command forget_command;

/* Logs the error and returns the code. */
enum exit_code command_fail(enum exit_code code, const struct error *error);
