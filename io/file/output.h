/* Opens a file sink's output. It blocks, so it belongs in a connector's attempt. */
#pragma once

#include "base/error.h"

struct output {
    int fd;
    bool on_disk; /* a regular file, which can be synced */
};

/* A null path means stdout. A file is created if need be, locked against other writers, and rid of
 * the torn last line that a crash may have left. */
bool output_open(struct output *output, const char *path, struct error *error);
