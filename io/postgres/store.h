/* Keeps a pipeline's lease, position and parked events in the outbox's own database, where they
 * roll back together with the events in a crash or failover. It has its own connection, so a long
 * page never delays the renewal of the lease. */
#pragma once

#include "engine/store.h"

extern const struct store_type postgres_store;
