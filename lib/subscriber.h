/* The settings that only a pipeline with a subscribing source has. */
#pragma once

#include "engine/pipeline.h"

extern const struct option_spec subscriber_options[];
/* It ends with null. */
extern const struct dedup_type *const dedup_types[];

/* Before the source is configured. `dead_letters` gets the user's sink for those, or null. Call
 * subscriber_release afterwards, also on failure. */
bool subscriber_read(struct pipeline_config *pipeline, const struct setting *map,
                     const struct setting **dead_letters, struct error *error);
void subscriber_release(struct pipeline_config *pipeline);
