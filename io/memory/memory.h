/* The in-memory outbox and queue, as sources and as a sink. The URL's object says which one. */
#pragma once

#include "engine/sink.h"
#include "engine/source.h"

extern const struct source_type memory_source;
extern const struct sink_type memory_sink;
