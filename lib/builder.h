/* The builder makes the tree of settings that a file or the flags would. Most of its functions are
 * public: see "Settings" in baton.h. */
#pragma once

#include "include/baton.h"
#include "lib/config.h"

/* Like baton_set, for a value that stands for a caller's object. With a size, the builder keeps a
 * copy of the object, and otherwise only the pointer. */
void builder_set_object(struct baton_settings *settings, const char *name, const char *value,
                        const void *object, size_t size);

/* Gives a finished tree its meaning, like config_read. The command comes this way too. */
bool builder_finish(struct config *config, struct setting *root, enum config_need need,
                    struct error *error);
