#include <stdio.h>

#include "cli/command.h"
#include "io/postgres/postgres.h"

static const struct option_spec options[] = {
    {.name = "print",
     .kind = OPTION_SWITCH,
     .help = "print the SQL instead of running it; needs no database"},
    {0},
};

static enum exit_code init(struct invocation *invocation)
{
    const struct pipeline_config *pipelines = invocation->config.pipelines;
    const bool *print = invocation->options;
    for (size_t i = 0; i < invocation->config.pipeline_count; i++) {
        const struct source_config *source = &pipelines[i].source;
        size_t first = 0;
        while (!postgres_same_outbox(&pipelines[first].source, source))
            first++;
        if (first < i)
            continue;
        struct error error;
        if (*print) {
            char *sql = postgres_init_sql(source);
            fputs(sql, stdout);
            free(sql);
        } else if (postgres_init(source, &error)) {
            printf("%s is ready in %s\n", postgres_table_name(source), source->label);
        } else {
            return command_fail(&error);
        }
    }
    return EXIT_DONE;
}

const struct command init_command = {
    .name = "init",
    .summary = "Create the outbox and baton's own tables. Safe to repeat.",
    .usage = "  baton init --from postgres://app@localhost/shop\n"
             "  baton init --print > V1__baton.sql",
    .settings = (const char *const[]){"from", "password", "table", "layout", "mode", NULL},
    .options = options,
    .options_size = sizeof(bool),
    .need = CONFIG_NEEDS_SOURCE,
    .offline_switch = "print",
    .run = init,
};
