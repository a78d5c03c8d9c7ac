#include "io/postgres/replay.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/filter_flags.h"
#include "cli/supervise.h"

struct replay_options {
    struct event_filter filter;
    struct setting *name;
    bool all;
    bool new_ids;
    bool dry_run;
};

#define FIELD(name) offsetof(struct replay_options, name)

static const struct option_spec options[] = {
    FILTER_FLAGS(struct replay_options),
    {.name = "all", .kind = OPTION_SWITCH, .offset = FIELD(all), .help = "all retained events"},
    {.name = "name",
     .kind = OPTION_TEXT,
     .offset = FIELD(name),
     .help = "the pipeline that delivered them, and with -c the one whose sinks to use"},
    {.name = "new_ids",
     .kind = OPTION_SWITCH,
     .offset = FIELD(new_ids),
     .help = "give them new message ids, to pass a consumer's deduplication"},
    {.name = "dry_run", .kind = OPTION_SWITCH, .offset = FIELD(dry_run), .help = "only count them"},
    {0},
};

static struct pipeline_config *find_pipeline(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->pipeline_count; i++)
        if (strcmp(config->pipelines[i].name, name ? name : "default") == 0)
            return &config->pipelines[i];
    return config->pipeline_count == 1 ? config->pipelines : NULL;
}

static enum exit_code send_again(const struct config *config, struct pipeline_config *pipeline,
                                 const struct replay *replay)
{
    struct config alone = *config;
    alone.pipelines = pipeline;
    alone.pipeline_count = 1;
    pipeline->name = "replay";
    replay_apply(replay, &pipeline->source);
    return supervise(&alone, true);
}

static enum exit_code replay(struct invocation *invocation)
{
    const struct replay_options *given = invocation->options;
    if (filter_is_empty(&given->filter) && !given->all)
        return command_misuse(
            "choose events with --id, --key, --topic, --since or --until, or give --all");
    struct replay_request request = {given->filter, given->name ? given->name->value : NULL,
                                     given->new_ids, given->dry_run};
    struct pipeline_config *pipeline = find_pipeline(&invocation->config, request.pipeline);
    if (!pipeline)
        return command_misuse("choose one of the file's pipelines with --name");
    if (!request.pipeline && strcmp(pipeline->name, "default") != 0)
        request.pipeline = pipeline->name;

    struct replay plan;
    struct error error;
    enum exit_code code = EXIT_DONE;
    if (!replay_plan(&plan, &pipeline->source, &request, &error))
        code = command_fail(&error);
    else if (given->dry_run && plan.count)
        printf("would replay %" PRId64 " events, with ids from %" PRId64 " to %" PRId64 "\n",
               plan.count, plan.first_id, plan.last_id);
    else if (given->dry_run)
        puts("would replay 0 events");
    else if (plan.count == 0)
        log_info(&(struct log){0}, "no delivered event that is still retained matches");
    else
        code = send_again(&invocation->config, pipeline, &plan);
    replay_free(&plan);
    return code;
}

const struct command replay_command = {
    .name = "replay",
    .summary = "Send delivered events again, beside live delivery.",
    .usage = "  baton replay --from postgres://app@localhost/shop --to kafka://localhost:9092 "
             "--since 2h\n"
             "  baton replay -c baton.yaml --name orders --key order:42 --new-ids",
    .options = options,
    .options_size = sizeof(struct replay_options),
    .need = CONFIG_NEEDS_SINKS,
    .offline_switch = "dry_run",
    .run = replay,
};
