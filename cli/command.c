#include "cli/command.h"

#include "io/postgres/postgres.h"

enum exit_code command_fail(const struct error *error)
{
    log_error(&(struct log){0}, "%s", error->text);
    return error->misuse ? EXIT_USAGE : EXIT_FAILED;
}

enum exit_code command_misuse(const char *message)
{
    log_error(&(struct log){0}, "%s", message);
    return EXIT_USAGE;
}

const struct source_config *command_find_source(const struct config *config, const char *name,
                                                struct error *error)
{
    const struct source_config *common = &config->pipelines[0].source;
    for (size_t i = 0; i < config->pipeline_count; i++) {
        const struct source_config *source = &config->pipelines[i].source;
        if (name && strcmp(config->pipelines[i].name, name) == 0)
            return source;
        if (common && !postgres_same_outbox(common, source))
            common = NULL;
    }
    if (!common) {
        error_set(
            error, true,
            "the file has several outboxes; name one of its pipelines, or use --from and --table");
        error->misuse = true;
    }
    return common;
}
