/* Deduplication in Redis, for redis:// and rediss:// URLs. */
#pragma once

#include "engine/dedup.h"

extern const struct dedup_type redis_dedup;
