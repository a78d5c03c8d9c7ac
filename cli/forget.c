#include <stdio.h>

#include "cli/command.h"
#include "io/postgres/postgres.h"

/* A retired pipeline is usually gone from the file, so then the others tell where it lived. */
static const struct source_config *find_source(const struct config *config, const char *name)
{
    const struct source_config *common = &config->pipelines[0].source;
    for (size_t i = 0; i < config->pipeline_count; i++) {
        const struct source_config *source = &config->pipelines[i].source;
        if (strcmp(config->pipelines[i].name, name) == 0)
            return source;
        if (common && !postgres_same_outbox(common, source))
            common = NULL;
    }
    return common;
}

static enum exit_code forget(struct invocation *invocation)
{
    struct error error;
    const struct source_config *source = find_source(&invocation->config, invocation->operand);
    if (!source) {
        error_set(&error, true, "the file has several outboxes; name one with --from and --table");
        return command_fail(EXIT_USAGE, &error);
    }
    if (!postgres_forget(source, invocation->operand, &error))
        return command_fail(EXIT_FAILED, &error);
    printf("forgot pipeline %s of %s\n", invocation->operand, postgres_table_name(source));
    return EXIT_DONE;
}

const struct command forget_command = {
    .name = "forget",
    .summary = "Retire a pipeline, so that clean-up no longer waits for it.",
    .usage = "  baton forget NAME --from postgres://app@localhost/shop",
    .settings = (const char *const[]){"from", "password", "table", NULL},
    .operand_name = "the pipeline's name",
    .need = CONFIG_NEEDS_SOURCE,
    .run = forget,
};
