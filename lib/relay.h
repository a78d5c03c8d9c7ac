/* Runs a configuration's pipelines on a runtime of their own. One thread at a time may call these.
 */
#pragma once

#include "lib/config.h"

struct relay;

/* The config must outlast the relay. Returns null on failure. */
struct relay *relay_start(const struct config *config, struct error *error);
/* Asks every pipeline to finish what is in flight and save its position. */
void relay_stop(struct relay *relay);

/* Becomes readable once every pipeline has ended. */
int relay_finished_fd(const struct relay *relay);
/* The sums over all pipelines, and the worst of their results. */
struct pipeline_status relay_status(const struct relay *relay);

/* Only once it has finished. Returns false if a blocking call is stuck and may still read the
 * config, which must then be left alone. */
bool relay_free(struct relay *relay);
