/* A library caller's own source, sink and deduplication store. Each has the URL below, and in that
 * setting's object the caller's struct from baton.h. */
#pragma once

#include "engine/pipeline.h"

#define PLUGIN_URL "plugin"
#define PLUGIN_URL_FORM "a plug-in of a program's own"

extern const struct source_type plugin_source;
extern const struct sink_type plugin_sink;
extern const struct dedup_type plugin_dedup;
