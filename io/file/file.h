/* The sink for file:PATH and stdout: one line of JSON for each event. */
#pragma once

#include "engine/sink.h"

extern const struct sink_type file_sink;
