/* An event as one line of JSON, the format of the file and stdout sinks. */
#pragma once

#include "base/error.h"
#include "engine/arena.h"
#include "engine/event.h"

/* Sets event->encoded, line feed included. */
bool json_line_encode(struct event *event, struct arena *arena, struct error *error);

/* Whether the text is the start of such a line, and not all of one. */
bool json_line_is_torn(struct slice text);
