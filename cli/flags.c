#include "cli/flags.h"

#include "lib/yaml_settings.h"

enum scope {
    SCOPE_PIPELINE,
    SCOPE_SINK,
    SCOPE_PROCESS,
    SCOPE_COUNT,
};

enum {
    TABLES_MAX = 16,
};

struct table {
    const struct option_spec *options;
    enum scope scope;
    const char *heading;
};

struct parser {
    const struct command *command;
    struct invocation *invocation;
    struct setting *maps[SCOPE_COUNT];
    const char *file;
    const char *a_setting; /* any that a flag has set */
};

static size_t list_tables(struct table *tables)
{
    size_t count = 0;
    tables[count++] = (struct table){pipeline_options, SCOPE_PIPELINE, "Pipeline"};
    for (const struct source_type *const *type = source_types; *type; type++)
        tables[count++] = (struct table){(*type)->options, SCOPE_PIPELINE, (*type)->url_form};
    tables[count++] = (struct table){sink_options, SCOPE_SINK, "Any sink"};
    for (const struct sink_type *const *type = sink_types; *type; type++)
        tables[count++] = (struct table){(*type)->options, SCOPE_SINK, (*type)->url_form};
    tables[count++] = (struct table){process_options, SCOPE_PROCESS, "Process"};
    return count;
}

/* An option without help is only for files. */
static bool is_flag(const struct command *command, const struct option_spec *option)
{
    if (!option || !option->help)
        return false;
    for (const char *const *name = command->settings; name && *name; name++)
        if (strcmp(*name, option->name) == 0)
            return true;
    return !command->settings;
}

static const struct table *find_table(const struct command *command, const struct table *tables,
                                      size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (is_flag(command, option_find(tables[i].options, name)))
            return &tables[i];
    return NULL;
}

static bool set(struct parser *parser, enum scope scope, const char *flag, const char *value,
                struct error *error)
{
    const char *name = flag + 2;
    /* --to is the URL of the one sink that the other sink flags describe. */
    if (setting_name_equal(name, "to")) {
        scope = SCOPE_SINK;
        name = "url";
    }
    if (setting_find(parser->maps[scope], name))
        return fail(error, "%s is given twice; for several sinks or pipelines, use a file with -c",
                    flag);
    struct setting *setting = setting_add(parser->maps[scope], SETTING_VALUE, name, flag);
    parser->a_setting = setting->origin;
    return setting_assign(setting, value, error);
}

/* Takes its value from after an = sign, or else from the next argument. */
static bool read_flag(struct parser *parser, const char *flag, const char *value, char ***rest,
                      struct error *error)
{
    const struct command *command = parser->command;
    const char *name = strncmp(flag, "--", 2) == 0 ? flag + 2 : "";
    if (command->switch_name && strcmp(name, command->switch_name) == 0) {
        parser->invocation->switched = true;
        return !value || fail(error, "%s takes no value", flag);
    }
    struct table tables[TABLES_MAX];
    const struct table *table = find_table(command, tables, list_tables(tables), name);
    bool names_file = strcmp(flag, "-c") == 0 || strcmp(name, "config") == 0;
    if (!table && !names_file)
        return fail(error, "unknown flag %.*s; see `baton %s --help`", (int)strcspn(flag, ": "),
                    flag, command->name);
    if (!value && **rest && strncmp(**rest, "--", 2) != 0)
        value = *(*rest)++;
    if (!value)
        return fail(error, "%s needs a value; see `baton %s --help`", flag, command->name);
    if (table)
        return set(parser, table->scope, flag, value, error);
    if (parser->file)
        return fail(error, "%s is given twice; list all pipelines in one file", flag);
    parser->file = value;
    return true;
}

static bool read_arguments(struct parser *parser, char **rest, struct error *error)
{
    const struct command *command = parser->command;
    while (*rest) {
        const char *argument = *rest++;
        if (*argument != '-') {
            /* It is not shown, since it may be a URL with a password. */
            if (!command->operand_name || parser->invocation->operand)
                return fail(error, "an argument has no flag before it; see `baton %s --help`",
                            command->name);
            parser->invocation->operand = argument;
            continue;
        }
        const char *equals = strchrnul(argument, '=');
        char *flag = slice_copy((struct slice){argument, equals - argument});
        bool ok = read_flag(parser, flag, *equals ? equals + 1 : NULL, &rest, error);
        free(flag);
        if (!ok)
            return false;
    }
    if (command->operand_name && !parser->invocation->operand)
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
        .maps = {[SCOPE_PIPELINE] = pipeline,
                 [SCOPE_SINK] = setting_add(pipeline, SETTING_MAP, "to", "--to"),
                 [SCOPE_PROCESS] = root},
    };
    *invocation = (struct invocation){.config.root = root};
    if (!read_arguments(&parser, arguments, error))
        return false;
    enum config_need need = invocation->switched ? command->need_when_switched : command->need;
    if (!parser.file)
        return check_required(&parser, need, error) &&
               config_read(&invocation->config, root, need, error);
    setting_free(root);
    invocation->config.root = root = yaml_read_settings(parser.file, error);
    return root && config_read(&invocation->config, root, need, error);
}

static void print_flag(const char *name, const char *value, const char *help, const char *fallback,
                       FILE *out)
{
    char *flag = text_format("--%s %s", name, value);
    for (char *letter = flag; *letter != ' '; letter++)
        if (*letter == '_')
            *letter = '-';
    fprintf(out, "  %-26s %s", flag, help);
    fprintf(out, fallback ? " (default %s)\n" : "%.0s\n", fallback ? fallback : "");
    free(flag);
}

static const char *value_name(const struct option_spec *option)
{
    static const char *const names[] = {
        [OPTION_TEXT] = "TEXT", [OPTION_TREE] = "TEXT",         [OPTION_SWITCH] = "true|false",
        [OPTION_COUNT] = "N",   [OPTION_DURATION] = "DURATION", [OPTION_SIZE] = "SIZE",
    };
    return option->choices ? option->choices : names[option->kind];
}

void flags_print_help(const struct command *command, FILE *out)
{
    fprintf(out, "%s\n\nUsage:\n%s\n\n", command->summary, command->usage);
    print_flag("config", "FILE, -c FILE", "read all settings from a YAML file", NULL, out);
    if (command->switch_name)
        print_flag(command->switch_name, "", command->switch_help, NULL, out);
    struct table tables[TABLES_MAX];
    size_t count = list_tables(tables);
    for (const struct table *table = tables; table < tables + count; table++) {
        if (!command->settings)
            fprintf(out, "\n%s\n", table->heading);
        for (const struct option_spec *option = table->options; option->name; option++)
            if (is_flag(command, option))
                print_flag(option->name, value_name(option), option->help, option->fallback, out);
    }
}
