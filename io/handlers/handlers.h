/* The sink that runs handlers: C callbacks and HTTP endpoints. */
#pragma once

#include "engine/pipeline.h"

extern const struct sink_type handlers_sink;

/* For a sink of this type, once it is configured: the policy where no other is set. */
void handlers_inherit(struct sink_config *config, const struct retry_policy *retry);
