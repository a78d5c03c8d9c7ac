#include "io/postgres/track.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/command.h"
#include "io/postgres/emit.h"

struct track_options {
    struct setting *entity_type;
    struct setting *topic;
    struct setting *key;
    struct setting *columns;
    struct setting *exclude;
    struct setting *name;
    int64_t wait_us;
    bool backfill;
    bool remove;
    bool print;
};

#define FLAG(field, flag_kind, text)                                                               \
    {                                                                                              \
        .name = #field, .kind = (flag_kind), .offset = offsetof(struct track_options, field),      \
        .help = (text)                                                                             \
    }

static const struct option_spec options[] = {
    FLAG(entity_type, OPTION_TEXT, "what events call the entity (default: the table's name)"),
    FLAG(topic, OPTION_TEXT, "the events' topic (default: the entity type)"),
    FLAG(key, OPTION_TEXT, "the events' key (default {entity_type}:{entity_id})"),
    FLAG(columns, OPTION_TEXT, "send only these columns, separated by commas, or * for all"),
    FLAG(exclude, OPTION_TEXT, "send all columns but these"),
    FLAG(backfill, OPTION_SWITCH, "also write an event for each row that the table has"),
    FLAG(remove, OPTION_SWITCH, "stop tracking the table"),
    FLAG(print, OPTION_SWITCH, "print the SQL instead of running it; needs no database"),
    {.name = "wait",
     .kind = OPTION_DURATION,
     .offset = offsetof(struct track_options, wait_us),
     .fallback = "30s",
     .min = "0s",
     .max = "24h",
     .help = "how long to keep asking for the table's lock"},
    FLAG(name, OPTION_TEXT, "with -c, the pipeline whose outbox to write to"),
    {0},
};

static const char *text_of(const struct setting *setting)
{
    return setting ? setting->value : NULL;
}

static bool has_unknown_placeholder(const char *key)
{
    struct buffer sample = {0};
    bool known = emit_render_key(&sample, key, SLICE(""), SLICE(""));
    buffer_free(&sample);
    return !known;
}

/* Returns null if the flags make sense together. */
static const char *find_misuse(const struct track_options *given)
{
    const struct setting *choices[] = {given->entity_type, given->topic, given->key, given->columns,
                                       given->exclude};
    for (size_t i = 0; i < count_of(choices); i++) {
        if (choices[i] && given->remove)
            return "--remove takes no flags that describe events";
        if (choices[i] && !*choices[i]->value)
            return "--entity-type, --topic, --key, --columns and --exclude cannot be empty";
    }
    if (given->columns && given->exclude)
        return "give --columns or --exclude, not both";
    if (given->backfill && (given->remove || given->print))
        return "--backfill cannot be combined with --remove or --print";
    if (given->key && has_unknown_placeholder(given->key->value))
        return "--key can use only {entity_type} and {entity_id}";
    return NULL;
}

static enum exit_code apply(const struct source_config *source, const struct track_request *request,
                            bool backfill)
{
    struct error error;
    char *outcome = track_apply(source, request, &error);
    if (!outcome)
        return command_fail(&error);
    puts(outcome);
    free(outcome);
    if (!backfill)
        return EXIT_DONE;
    fflush(stdout);
    int64_t count;
    if (!track_backfill(source, request->table, &count, &error))
        return command_fail(&error);
    printf("backfilled %" PRId64 " rows\n", count);
    return EXIT_DONE;
}

static enum exit_code track(struct invocation *invocation)
{
    const struct track_options *given = invocation->options;
    const char *misuse = find_misuse(given);
    if (misuse)
        return command_misuse(misuse);
    struct error error;
    const struct source_config *source =
        command_find_source(&invocation->config, text_of(given->name), &error);
    if (!source)
        return command_fail(&error);
    const struct track_request request = {
        .table = invocation->operands[0],
        .entity_type = text_of(given->entity_type),
        .topic = text_of(given->topic),
        .key = text_of(given->key),
        .columns = text_of(given->columns),
        .exclude = text_of(given->exclude),
        .wait_us = given->wait_us,
        .remove = given->remove,
    };
    if (!given->print)
        return apply(source, &request, given->backfill);
    char *sql = track_script(source, &request);
    fputs(sql, stdout);
    free(sql);
    return EXIT_DONE;
}

const struct command track_command = {
    .name = "track",
    .summary = "Write a table's inserts, updates and deletes to the outbox.",
    .usage = "  baton track orders --from postgres://app@localhost/shop --backfill\n"
             "  baton track users --exclude password_hash --print > V2__track_users.sql\n"
             "  baton track orders --from postgres://app@localhost/shop --remove",
    .settings = (const char *const[]){"from", "password", "table", NULL},
    .options = options,
    .options_size = sizeof(struct track_options),
    .operand_name = "the table to track",
    .operands_max = 1,
    .need = CONFIG_NEEDS_SOURCE,
    .offline_switch = "print",
    .run = track,
};
