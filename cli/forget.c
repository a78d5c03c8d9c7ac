#include <stdio.h>

#include "cli/command.h"
#include "io/postgres/postgres.h"

static enum exit_code forget(struct invocation *invocation)
{
    const char *name = invocation->operands[0];
    struct error error;
    const struct source_config *source = command_find_source(&invocation->config, name, &error);
    if (!source || !postgres_forget(source, name, &error))
        return command_fail(&error);
    printf("forgot pipeline %s of %s\n", name, postgres_table_name(source));
    return EXIT_DONE;
}

const struct command forget_command = {
    .name = "forget",
    .summary = "Retire a pipeline, so that clean-up no longer waits for it.",
    .usage = "  baton forget NAME --from postgres://app@localhost/shop",
    .settings = (const char *const[]){"from", "password", "table", "layout", NULL},
    .operand_name = "the pipeline's name",
    .operands_max = 1,
    .need = CONFIG_NEEDS_SOURCE,
    .run = forget,
};
