/* The sink for file:PATH and stdout, and the source for file:PATH and stdin: one line of JSON for
 * each event. */
#pragma once

#include "engine/sink.h"
#include "engine/source.h"

extern const struct sink_type file_sink;
extern const struct source_type file_source;
