#include "io/postgres/parked.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/command.h"
#include "cli/filter_flags.h"

struct parked_options {
    struct event_filter filter;
    struct setting *name;
    bool all;
    bool json;
};

#define FIELD(name) offsetof(struct parked_options, name)

static const struct option_spec options[] = {
    FILTER_FLAGS(struct parked_options),
    FILTER_FLAG(struct parked_options, reason, "events whose reason contains this text"),
    {.name = "all",
     .kind = OPTION_SWITCH,
     .offset = FIELD(all),
     .help = "all parked events, which discard does not assume"},
    {.name = "name", .kind = OPTION_TEXT, .offset = FIELD(name), .help = "only this pipeline's"},
    {.name = "json",
     .kind = OPTION_SWITCH,
     .offset = FIELD(json),
     .help = "print one JSON object per line"},
    {0},
};

enum action {
    ACTION_LIST,
    ACTION_SHOW,
    ACTION_RETRY,
    ACTION_DISCARD,
};

static bool print_line(const char *text, int64_t index)
{
    (void)index;
    return puts(text) >= 0;
}

static bool print_row(const char *text, int64_t index)
{
    return printf("%s%s\n", index ? "" : PARKED_HEADING "\n", text) >= 0;
}

static bool print_paragraph(const char *text, int64_t index)
{
    return printf("%s%s\n", index ? "\n" : "", text) >= 0;
}

static enum exit_code look(const struct source_config *source, const struct parked_request *request,
                           bool whole, bool json)
{
    struct error error;
    int64_t count =
        json    ? parked_list(source, request, whole ? PARKED_WHOLE_JSON : PARKED_SUMMARY_JSON,
                              print_line, &error)
        : whole ? parked_list(source, request, PARKED_WHOLE, print_paragraph, &error)
                : parked_list(source, request, PARKED_SUMMARY, print_row, &error);
    if (count == 0 && whole)
        error_set(&error, true, "no such event is parked; see `baton parked list`");
    if (count < 0 || (count == 0 && whole))
        return command_fail(&error);
    if (count == 0 && !json)
        puts(filter_is_empty(&request->filter) ? "no events are parked"
                                               : "no parked event matches");
    return EXIT_DONE;
}

static enum exit_code change(const struct source_config *source,
                             const struct parked_request *request, bool discard, bool json)
{
    struct error error;
    int64_t count = (discard ? parked_discard : parked_retry)(source, request, &error);
    if (count < 0)
        return command_fail(&error);
    if (json)
        printf("{\"%s\":%" PRId64 "}\n", discard ? "discarded" : "due", count);
    else if (discard)
        printf("discarded %" PRId64 " events\n", count);
    else
        printf("%" PRId64 " events are due; a running relay sends them now\n", count);
    return EXIT_DONE;
}

static enum exit_code parked(struct invocation *invocation)
{
    const struct parked_options *given = invocation->options;
    struct parked_request request = {given->filter, given->name ? given->name->value : NULL};
    int action = option_find_choice("list|show|retry|discard", invocation->operands[0]);
    if (action < 0)
        return command_misuse("expected list, show, retry or discard; see `baton parked --help`");
    struct setting id = {.origin = "the event's id", .value = (char *)invocation->operands[1]};
    if (id.value && request.filter.id)
        return command_misuse("the id is given twice; keep one");
    if (id.value)
        request.filter.id = &id;
    if ((action == ACTION_SHOW || action == ACTION_DISCARD) && filter_is_empty(&request.filter) &&
        !given->all)
        return command_misuse(
            "choose events with an id, --key, --topic or --reason, or give --all");

    struct error error;
    const struct source_config *source =
        command_find_source(&invocation->config, request.pipeline, &error);
    if (!source)
        return command_fail(&error);
    return action <= ACTION_SHOW ? look(source, &request, action == ACTION_SHOW, given->json)
                                 : change(source, &request, action == ACTION_DISCARD, given->json);
}

const struct command parked_command = {
    .name = "parked",
    .summary = "List, show, retry or discard events that could not be sent.",
    .usage = "  baton parked list --from postgres://app@localhost/shop\n"
             "  baton parked show 1042 -c baton.yaml\n"
             "  baton parked retry --topic 'orders.*' -c baton.yaml\n"
             "  baton parked discard --reason 'too large' -c baton.yaml",
    .options = options,
    .options_size = sizeof(struct parked_options),
    .settings = (const char *const[]){"from", "password", "table", "layout", NULL},
    .operand_name = "list, show, retry or discard",
    .operands_max = 2,
    .need = CONFIG_NEEDS_SOURCE,
    .run = parked,
};
