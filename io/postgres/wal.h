/* Mode wal: reads inserts and messages from a replication slot, in the order of their commits.
 * First it sends the backlog, the rows that `baton init` found to be older than the slot.
 *
 * The position in baton.positions is the truth. The slot is only ever told what has been saved
 * there, so a slot that is ahead of it has lost events. */
#pragma once

#include "engine/source.h"

extern const struct source_mode wal_mode;
