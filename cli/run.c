#include "cli/supervise.h"

static const struct option_spec options[] = {
    {.name = "drain",
     .kind = OPTION_SWITCH,
     .help = "exit once all that was committed at the start is delivered or parked"},
    {0},
};

static enum exit_code run(struct invocation *invocation)
{
    const bool *drain = invocation->options;
    return supervise(&invocation->config, *drain);
}

const struct command run_command = {
    .name = "run",
    .summary = "Relay events until stopped.",
    .usage = "  baton run --from postgres://app@localhost/shop --to kafka://localhost:9092\n"
             "  baton run -c baton.yaml",
    .options = options,
    .options_size = sizeof(bool),
    .need = CONFIG_NEEDS_SINKS,
    .run = run,
};
