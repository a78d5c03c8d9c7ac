/* The step from an event to its message: envelope, serializer, compressor. */
#pragma once

#include "engine/pipeline.h"

/* Pipeline settings. Each envelope that has options adds a map of its own name. */
extern const struct option_spec codec_options[];

/* Reads those from the settings, of which `own` has the ones that are not defaults. `records` says
 * that payloads are RayTree's records. Call codec_release afterwards, also on failure. */
bool codec_configure(struct codec_config *config, const struct setting *settings,
                     const struct setting *own, bool records, struct error *error);
void codec_release(struct codec_config *config);
