/* Where a Kafka source's dead letters go by default: to TOPIC.GROUP.dead, on the same cluster.
 *
 * Their sink has the source's own URL and properties, so that it logs in alike and follows rotated
 * secrets. Its option `source_url` makes it overlook the URL's topics and group, and do nothing
 * until the first letter. */
#pragma once

#include "io/kafka/client.h"

/* The sink's settings, for the caller to free. The properties may be null. */
struct setting *dead_letters_settings(const struct setting *url, const struct setting *properties,
                                      const char *topic, const char *group);
/* Creates the topic unless it exists. It blocks. */
bool dead_letters_create(const struct client *client, const char *name, struct error *error);
