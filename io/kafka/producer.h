/* librdkafka's producer. Making and destroying one blocks, and belongs in the blocking pool. */
#pragma once

#include "io/kafka/client.h"

enum client_role {
    CLIENT_MAIN,
    /* Sends suspects, one at a time for each partition. It has no gapless guarantee, so a rejection
     * does not end it. Only a producer that replaces another has one. */
    CLIENT_SUSPECTS,
    CLIENT_COUNT,
};

struct producer {
    struct client clients[CLIENT_COUNT];
    kafka_partitioner *partitioner;
    size_t batch_events;
    size_t batch_bytes;
    bool lingers_by_choice; /* the user has set linger.ms */
    atomic_bool hurrying;
};

/* Returns a producer that has reached a broker, or null. The first also looks for a topic that the
 * configuration names. */
struct producer *producer_connect(const struct sink_config *config, bool first,
                                  struct error *error);
/* Drops whatever is unacknowledged. Its topic handles must be gone. */
void producer_destroy(struct producer *producer);
/* Has what was produced sent without lingering. This one is for the core, and does not block. */
void producer_hurry(struct producer *producer, struct core *core);

/* Clients are made in order, so this visits all that there are. */
#define producer_for_each(client, producer)                                                        \
    for (__auto_type(client) = (producer)->clients;                                                \
         (client) < (producer)->clients + CLIENT_COUNT && (client)->handle; (client)++)
