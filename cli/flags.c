#include "cli/flags.h"

#include "codecs/codec.h"
#include "codecs/envelope.h"
#include "codecs/inbound.h"
#include "lib/builder.h"
#include "lib/subscriber.h"
#include "lib/yaml_settings.h"

#define TEMPLATE_SUFFIX "-template"

enum scope {
    SCOPE_COMMAND,
    SCOPE_PIPELINE,
    SCOPE_SINK,
    SCOPE_PROCESS,
    SCOPE_COUNT,
};

enum {
    TABLES_MAX = 32,
};

struct table {
    const struct option_spec *options;
    enum scope scope;
    const char *heading;
    struct slice group; /* the map that holds its settings, and the start of their flags */
};

struct parser {
    const struct command *command;
    struct invocation *invocation;
    struct setting *maps[SCOPE_COUNT];
    const char *file;
    const char *a_setting; /* any that a flag has set */
};

static size_t list_tables(const struct command *command, struct table *tables)
{
    size_t count = 0;
    if (command->options)
        tables[count++] = (struct table){.options = command->options, .scope = SCOPE_COMMAND};
    tables[count++] = (struct table){pipeline_options, SCOPE_PIPELINE, "Pipeline", {0}};
    for (const struct source_type *const *type = source_types; *type; type++)
        tables[count++] = (struct table){(*type)->options, SCOPE_PIPELINE, (*type)->url_form, {0}};
    tables[count++] = (struct table){subscriber_options, SCOPE_PIPELINE, "Subscribers", {0}};
    tables[count++] = (struct table){inbound_options, SCOPE_PIPELINE, NULL, SLICE("decode")};
    tables[count++] = (struct table){codec_options, SCOPE_PIPELINE, "Codecs", {0}};
    for (size_t i = 0; i < envelope_count; i++)
        if (envelopes[i]->options)
            tables[count++] = (struct table){envelopes[i]->options, SCOPE_PIPELINE, NULL,
                                             option_choice(ENVELOPE_NAMES, (int)i)};
    tables[count++] = (struct table){sink_options, SCOPE_SINK, "Any sink", {0}};
    for (const struct sink_type *const *type = sink_types; *type; type++)
        tables[count++] = (struct table){(*type)->options, SCOPE_SINK, (*type)->url_form, {0}};
    tables[count++] = (struct table){process_options, SCOPE_PROCESS, "Process", {0}};
    return count;
}

/* An option without help is only for files, as are the maps and lists within a group. */
static bool is_flag(const struct command *command, const struct table *table,
                    const struct option_spec *option)
{
    if (!option || !option->help || (table->group.data && option->kind == OPTION_TREE))
        return false;
    for (const char *const *name = command->settings; name && *name; name++)
        if (!table->group.data && strcmp(*name, option->name) == 0)
            return true;
    return !command->settings || table->scope == SCOPE_COMMAND;
}

static char *flag_name(const struct table *table, const struct option_spec *option,
                       const char *suffix)
{
    return table->group.data ? text_format("%.*s-%s", SLICE_SHOWN(table->group), option->name)
                             : text_format("%s%s", option->name, suffix);
}

/* Where a command has a --key or --topic of its own, the sink's are still there with a suffix. */
static bool names(const char *flag, const struct table *table, const struct option_spec *option)
{
    char *name = flag_name(table, option, "");
    char *long_form = flag_name(table, option, TEMPLATE_SUFFIX);
    bool same = setting_name_equal(flag, name) ||
                (table->scope == SCOPE_SINK && setting_name_equal(flag, long_form));
    free(name);
    free(long_form);
    return same;
}

static const struct option_spec *find_flag(const struct command *command, const char *name,
                                           struct table *found)
{
    struct table tables[TABLES_MAX];
    size_t count = list_tables(command, tables);
    for (const struct table *table = tables; table < tables + count; table++) {
        *found = *table;
        for (const struct option_spec *option = table->options; option->name; option++)
            if (is_flag(command, table, option) && names(name, table, option))
                return option;
    }
    return NULL;
}

static struct setting *group_in(struct setting *map, struct slice group, const char *flag)
{
    char *name = slice_copy(group);
    struct setting *found = setting_find(map, name);
    found = found ? found : setting_add(map, SETTING_MAP, name, flag);
    free(name);
    return found;
}

static bool set(struct parser *parser, const struct table *table, const char *name,
                const char *flag, const char *value, struct error *error)
{
    enum scope scope = table->scope;
    /* --to is the URL of the one sink that the other sink flags describe. */
    if (strcmp(name, "to") == 0) {
        scope = SCOPE_SINK;
        name = "url";
    }
    struct setting *map = parser->maps[scope];
    if (table->group.data)
        map = group_in(map, table->group, flag);
    if (setting_find(map, name))
        return fail(
            error, "%s is given twice%s", flag,
            scope == SCOPE_COMMAND ? "" : "; for several sinks or pipelines, use a file with -c");
    struct setting *setting = setting_add(map, SETTING_VALUE, name, flag);
    if (scope != SCOPE_COMMAND) {
        parser->a_setting = setting->origin;
        return setting_assign(setting, value, error);
    }
    /* A key to look for is data, even if it looks like a reference. */
    setting->value = text_copy(value);
    return true;
}

/* Takes its value from after an = sign, or else from the next argument. */
static bool read_flag(struct parser *parser, const char *flag, const char *value, char ***rest,
                      struct error *error)
{
    const struct command *command = parser->command;
    const char *name = strncmp(flag, "--", 2) == 0 ? flag + 2 : "";
    struct table table = {0};
    const struct option_spec *option = find_flag(command, name, &table);
    if (!option && strcmp(flag, "-c") != 0 && strcmp(name, "config") != 0)
        return fail(error, "unknown flag %.*s; see `baton %s --help`", (int)strcspn(flag, ": "),
                    flag, command->name);
    bool is_switch = option && option->kind == OPTION_SWITCH;
    if (is_switch && table.scope == SCOPE_COMMAND)
        return value ? fail(error, "%s takes no value", flag)
                     : set(parser, &table, option->name, flag, "true", error);
    if (!value && **rest && strncmp(**rest, is_switch ? "-" : "--", is_switch ? 1 : 2) != 0)
        value = *(*rest)++;
    if (!value && !is_switch)
        return fail(error, "%s needs a value; see `baton %s --help`", flag, command->name);
    if (option)
        return set(parser, &table, option->name, flag, value ? value : "true", error);
    if (parser->file)
        return fail(error, "%s is given twice; list all pipelines in one file", flag);
    parser->file = value;
    return true;
}

static bool read_arguments(struct parser *parser, char **rest, struct error *error)
{
    const struct command *command = parser->command;
    size_t operand_count = 0;
    while (*rest) {
        const char *argument = *rest++;
        if (*argument != '-') {
            /* It is not shown, since it may be a URL with a password. */
            if (operand_count == command->operands_max)
                return fail(error, "an argument has no flag before it; see `baton %s --help`",
                            command->name);
            parser->invocation->operands[operand_count++] = argument;
            continue;
        }
        const char *equals = strchrnul(argument, '=');
        char *flag = slice_copy((struct slice){argument, equals - argument});
        bool ok = read_flag(parser, flag, *equals ? equals + 1 : NULL, &rest, error);
        free(flag);
        if (!ok)
            return false;
    }
    if (command->operand_name && operand_count == 0)
        return fail(error, "%s is missing; see `baton %s --help`", command->operand_name,
                    command->name);
    if (parser->file && parser->a_setting)
        return fail(error, "%s cannot be combined with -c; put the setting in the file",
                    parser->a_setting);
    return true;
}

static bool check_required(const struct parser *parser, enum config_need need, struct error *error)
{
    if (need >= CONFIG_NEEDS_SOURCE && !setting_find(parser->maps[SCOPE_PIPELINE], "from"))
        return fail(error, "--from is missing; give the database's URL, or a file with -c");
    if (need >= CONFIG_NEEDS_SINKS && !setting_find(parser->maps[SCOPE_SINK], "url"))
        return fail(error, "--to is missing; give a broker's URL, file:PATH or stdout");
    return true;
}

bool flags_read(const struct command *command, char **arguments, struct invocation *invocation,
                struct error *error)
{
    struct setting *root = setting_add(NULL, SETTING_MAP, NULL, "flags");
    struct setting *pipeline = setting_add(root, SETTING_MAP, "pipelines", "flags");
    struct parser parser = {
        .command = command,
        .invocation = invocation,
        .maps = {[SCOPE_COMMAND] = setting_add(NULL, SETTING_MAP, NULL, "flags"),
                 [SCOPE_PIPELINE] = pipeline,
                 [SCOPE_SINK] = setting_add(pipeline, SETTING_MAP, "to", "--to"),
                 [SCOPE_PROCESS] = root},
    };
    *invocation = (struct invocation){
        .config.root = root,
        .own_flags = parser.maps[SCOPE_COMMAND],
        .options = allocate(command->options_size),
    };
    if (command->options)
        option_set_defaults(command->options, invocation->options);
    if (!read_arguments(&parser, arguments, error) ||
        (command->options &&
         !option_read(command->options, invocation->own_flags, invocation->options, error)))
        return false;
    bool offline =
        command->offline_switch && setting_find(invocation->own_flags, command->offline_switch);
    enum config_need need = command->need - offline;
    if (!parser.file)
        return check_required(&parser, need, error) &&
               builder_finish(&invocation->config, root, need, error);
    setting_free(root);
    invocation->config.root = root = yaml_read_settings(parser.file, error);
    return root && builder_finish(&invocation->config, root, need, error);
}

static void print_flag(const char *name, const char *value, const char *help, const char *fallback,
                       FILE *out)
{
    char *flag = text_format("--%s %s", name, value);
    for (char *letter = flag; *letter != ' '; letter++)
        if (*letter == '_')
            *letter = '-';
    enum {
        FLAG_WIDTH = 26,
    };
    if (strlen(flag) > FLAG_WIDTH)
        fprintf(out, "  %s\n  %*s %s", flag, FLAG_WIDTH, "", help);
    else
        fprintf(out, "  %-*s %s", FLAG_WIDTH, flag, help);
    fprintf(out, fallback ? " (default %s)\n" : "%.0s\n", fallback ? fallback : "");
    free(flag);
}

static const char *value_name(const struct option_spec *option)
{
    static const char *const names[] = {
        [OPTION_TEXT] = "TEXT", [OPTION_TREE] = "TEXT",         [OPTION_SWITCH] = "[true|false]",
        [OPTION_COUNT] = "N",   [OPTION_DURATION] = "DURATION", [OPTION_SIZE] = "SIZE",
    };
    return option->choices ? option->choices : names[option->kind];
}

static void print_option(const struct command *command, const struct table *table,
                         const struct option_spec *option, FILE *out)
{
    bool own = table->scope == SCOPE_COMMAND;
    bool shadowed = !own && !table->group.data && command->options &&
                    option_find(command->options, option->name);
    if (shadowed && table->scope != SCOPE_SINK)
        return;
    char *name = flag_name(table, option, shadowed ? TEMPLATE_SUFFIX : "");
    print_flag(name, own && option->kind == OPTION_SWITCH ? "" : value_name(option), option->help,
               option->fallback, out);
    free(name);
}

void flags_print_help(const struct command *command, FILE *out)
{
    fprintf(out, "%s\n\nUsage:\n%s\n\n", command->summary, command->usage);
    print_flag("config", "FILE, -c FILE", "read all settings from a YAML file", NULL, out);
    struct table tables[TABLES_MAX];
    size_t count = list_tables(command, tables);
    for (const struct table *table = tables; table < tables + count; table++) {
        const char *heading = command->settings ? NULL : table->heading;
        for (const struct option_spec *option = table->options; option->name; option++) {
            if (!is_flag(command, table, option))
                continue;
            if (heading)
                fprintf(out, "\n%s\n", heading);
            heading = NULL;
            print_option(command, table, option, out);
        }
    }
}
