/* References in a setting's value: ${NAME} for an environment variable, ${file:PATH} for a file's
 * contents, and $${ for a literal ${. What a reference yields is never expanded again. */
#pragma once

#include "base/error.h"

/* Returns text for the caller to free, or null. It may read files, so call it off the cores. */
char *reference_expand(const char *text, struct error *error);
