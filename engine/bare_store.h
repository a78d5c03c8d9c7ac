/* A store that keeps nothing, for a source that has no lease to take and keeps its own position, if
 * any. It grants each claim at once, with the source's first position. */
#pragma once

#include "engine/store.h"

extern const struct store_type bare_store;
