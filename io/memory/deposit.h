/* A library caller's events, on their way into a journal. */
#pragma once

#include "io/memory/journal.h"

/* Checks the events, and fills in a missing id or time. Adds all or none. */
bool deposit_events(struct journal *journal, const struct baton_event *events, size_t count,
                    struct baton_error *error);
