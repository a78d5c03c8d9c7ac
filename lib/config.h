/* Gives settings their meaning: a checked description of all that a process is to run.
 *
 *     threads: 4                  process_options
 *     defaults: {...}             anything that a pipeline takes, but its name
 *     pipelines:
 *       - name: orders            pipeline_options, codec_options, and the source type's
 *         to:
 *           - url: kafka://...    sink_options, and the sink type's
 */
#pragma once

#include "engine/pipeline.h"

struct config {
    struct setting *root;
    struct setting *merged; /* copies of the settings, laid over each pipeline's layout */
    int64_t threads;        /* 0 to fit the machine */
    int reactor;
    int64_t stop_timeout_us;
    struct pipeline_config *pipelines;
    size_t pipeline_count;
};

extern const struct option_spec process_options[];
extern const struct option_spec pipeline_options[];
extern const struct option_spec sink_options[];
/* These end with null. */
extern const struct source_type *const source_types[];
extern const struct sink_type *const sink_types[];

/* Each needs one URL more than the one before. */
enum config_need {
    CONFIG_NEEDS_NO_URL,
    CONFIG_NEEDS_SOURCE,
    CONFIG_NEEDS_SINKS,
};

/* Takes over the settings. Call config_free afterwards, also on failure. It connects to nothing. */
bool config_read(struct config *config, struct setting *root, enum config_need need,
                 struct error *error);
void config_free(struct config *config);
