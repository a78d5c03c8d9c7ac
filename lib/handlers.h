/* Turns a pipeline's `handlers:` into subscriptions, each a pipeline with one sink. Handlers
 * without a name share one, and so do those of the same name. */
#pragma once

#include "lib/layout.h"

/* Whether this item of the list is the first of its subscription. */
bool handlers_begin_subscription(struct setting *list, const struct setting *item);

/* Rewrites a pipeline's merged settings as those of the item's subscription. Sets `isolation` to
 * the name, or to null. */
bool handlers_subscribe(struct layout *layout, const struct setting *item,
                        const struct setting **isolation, struct error *error);
