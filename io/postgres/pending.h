/* Modes mark and delete: reads the rows that are still pending, in order, and has them marked or
 * deleted once their events have settled.
 *
 * Each page is the first pending rows that are not in flight, all from one snapshot. Paging by id
 * alone would pass over a row that commits late, and then send its successor first. */
#pragma once

#include "engine/source.h"

extern const struct source_mode pending_mode;
