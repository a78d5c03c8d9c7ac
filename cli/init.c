#include "io/postgres/init.h"

#include "cli/command.h"
#include "io/postgres/postgres.h"

#define FIELD(name) offsetof(struct init_request, name)

static const struct option_spec options[] = {
    {.name = "print",
     .kind = OPTION_SWITCH,
     .offset = FIELD(print),
     .help = "print the SQL instead of running it; needs no database"},
    {.name = "index",
     .kind = OPTION_SWITCH,
     .offset = FIELD(index),
     .help = "create the indexes that the mode needs, without blocking writers"},
    {.name = "recover",
     .kind = OPTION_SWITCH,
     .offset = FIELD(recover),
     .help = "in mode wal, start over from the table after the slot has lost events"},
    {0},
};

static enum exit_code init(struct invocation *invocation)
{
    const struct pipeline_config *pipelines = invocation->config.pipelines;
    const struct init_request *request = invocation->options;
    if (request->print && request->index)
        return command_misuse(
            "--index needs a database; without it, `baton init` prints the statements");
    for (size_t i = 0; i < invocation->config.pipeline_count; i++) {
        const struct source_config *source = &pipelines[i].source;
        size_t first = 0;
        while (!postgres_same_outbox(&pipelines[first].source, source))
            first++;
        struct error error;
        if (!postgres_init(&pipelines[i], request, first == i, stdout, &error))
            return command_fail(&error);
        if (first == i && !request->print)
            printf("%s is ready in %s\n", postgres_table_name(source), source->label);
    }
    return EXIT_DONE;
}

const struct command init_command = {
    .name = "init",
    .summary = "Create the outbox and baton's own tables. Safe to repeat.",
    .usage = "  baton init --from postgres://app@localhost/shop\n"
             "  baton init --from postgres://app@localhost/shop --layout brighter --index\n"
             "  baton init --print > V1__baton.sql",
    .settings =
        (const char *const[]){"from", "password", "table", "layout", "mode", "name", "clean",
                              "notify", "slot", "publication", "existing_rows", "messages", NULL},
    .options = options,
    .options_size = sizeof(struct init_request),
    .need = CONFIG_NEEDS_SOURCE,
    .offline_switch = "print",
    .run = init,
};
