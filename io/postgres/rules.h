/* Which of a source's settings go together. */
#pragma once

#include "io/postgres/options.h"

bool rules_check(const struct postgres_options *options, struct error *error);
