/* Reads a file, a pipe or stdin piece by piece, without ever blocking its core. Files are read in
 * the blocking pool. A pipe is awaited by the reactor, so that no thread hangs on a silent one. */
#pragma once

#include "base/error.h"
#include "engine/core.h"

struct input;

/* The bytes last for the call, and there are none at the end. The error is null unless it failed.
 */
typedef void input_callback(void *owner, struct slice bytes, const struct error *error);

/* A null path means stdin. The path must outlast the runtime. */
struct input *input_open(struct core *core, const char *path, input_callback *callback,
                         void *owner);
/* Asks for one more piece. Does nothing if one is awaited already. */
void input_read(struct input *input);
void input_close(struct input *input);
