/* Flags are shorthand for a file with one pipeline: each fills in the setting of its name. */
#pragma once

#include <stdio.h>

#include "cli/command.h"

/* Reads the arguments after the command's name. Free what the invocation holds afterwards, also on
 * failure. */
bool flags_read(const struct command *command, char **arguments, struct invocation *invocation,
                struct error *error);
void flags_print_help(const struct command *command, FILE *out);
