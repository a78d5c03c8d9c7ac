/* Runs a configuration's pipelines on a runtime of their own. The rest of its functions are public:
 * see "Running" in baton.h. */
#pragma once

#include "include/baton.h"
#include "lib/config.h"

/* All are optional. */
struct observers {
    baton_logger *logger;
    void *logger_context;
    baton_reporter *reporter;
    void *reporter_context;
    int report_interval_ms;
};

/* The config must outlast the relay, and be left alone for good if baton_free fails. Returns null
 * on failure. */
struct baton *relay_start(struct config *config, enum baton_mode mode,
                          const struct observers *observers, struct error *error);
/* Has baton_free release the config, which must be on the heap, and the outbox unless it is null.
 */
void relay_adopt(struct baton *relay, struct config *config, struct baton_outbox *outbox);
