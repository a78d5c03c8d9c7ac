/* The in-memory inbox: the default store for deduplication. */
#pragma once

#include "engine/dedup.h"

extern const struct dedup_type memory_dedup;
