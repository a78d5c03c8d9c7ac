#include <errno.h>
#include <signal.h>

#include "cli/flags.h"

static const struct command *const commands[] = {&init_command,   &run_command,    &replay_command,
                                                 &parked_command, &forget_command, &track_command};

static void print_help(FILE *out)
{
    fputs("baton relays events from a PostgreSQL outbox to Kafka and RabbitMQ.\n\n"
          "Usage: baton COMMAND [FLAGS]\n\n",
          out);
    for (size_t i = 0; i < count_of(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`baton COMMAND --help` lists a command's flags, and `baton --version` the version.\n",
          out);
}

static bool asks_for_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static enum exit_code invoke(const struct command *command, char **arguments)
{
    for (char **argument = arguments; *argument; argument++) {
        if (asks_for_help(*argument)) {
            flags_print_help(command, stdout);
            return EXIT_DONE;
        }
    }
    struct invocation invocation;
    struct error error;
    enum exit_code code = flags_read(command, arguments, &invocation, &error)
                              ? command->run(&invocation)
                              : command_misuse(error.text);
    config_free(&invocation.config);
    setting_free(invocation.own_flags);
    free(invocation.options);
    return code;
}

static enum exit_code dispatch(char **arguments)
{
    const char *name = *arguments;
    if (!name || asks_for_help(name) || strcmp(name, "help") == 0) {
        print_help(name ? stdout : stderr);
        return name ? EXIT_DONE : EXIT_USAGE;
    }
    if (strcmp(name, "--version") == 0) {
        puts("baton " BATON_VERSION);
        return EXIT_DONE;
    }
    for (size_t i = 0; i < count_of(commands); i++)
        if (strcmp(name, commands[i]->name) == 0)
            return invoke(commands[i], arguments + 1);
    struct error error;
    error_set(&error, true, "unknown command %.*s; see `baton --help`", (int)strcspn(name, ":="),
              name);
    return command_misuse(error.text);
}

int main(int count, char **arguments)
{
    /* A closed pipe or socket must come back as an error from the write. */
    signal(SIGPIPE, SIG_IGN);
    enum exit_code code = dispatch(arguments + (count > 0));
    if (fflush(stdout) == 0 && !ferror(stdout))
        return code;
    struct error error;
    error_set(&error, true, "cannot write to stdout: %s", strerror(errno));
    return command_fail(&error);
}
