/* A pipeline's map `entities` overrides its settings for the events of some topics:
 *
 *     from or table             the entity gets a pipeline of its own, which inherits the rest
 *     to                        it gets a sink ahead of the others, which inherits from the last
 *     serializer, compressor    stay in the map, for the codec
 *     retry_*                   stay in the map, for handlers
 */
#pragma once

#include "base/setting.h"

/* Rewrites the first two kinds in the root's pipelines, before config_read. */
bool entities_expand(struct setting *root, struct error *error);
