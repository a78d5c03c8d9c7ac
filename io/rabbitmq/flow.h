/* The source's consumer on its channel, with a prefetch that suits the sink.
 *
 * RabbitMQ hangs up on a client that leaves its socket full for 30 s, and counts a failed delivery
 * for every message that it had out. So when the reader stays full and little settles, the messages
 * that wait are given back once, and the prefetch is lowered until the next connection. It is not
 * raised, since that takes a new consumer, and a busy quorum queue reorders around a cancel. */
#pragma once

#include "io/rabbitmq/connection.h"
#include "io/rabbitmq/subscription.h"

struct flow {
    struct connection *connection;
    const struct subscription *subscription;
    enum {
        FLOW_OFF,
        FLOW_ON,
        FLOW_CANCELLING,
    } state;
    size_t prefetch;
    unsigned consumers; /* so far, for a fresh tag */

    uint64_t last_tag;
    uint64_t first_unwanted; /* from this tag on, deliveries go back unread; or 0 */
    size_t settled;          /* since the last review */
    bool one_waited;
};

/* For a new channel. */
void flow_reset(struct flow *flow);
void flow_start(struct flow *flow);
/* Does nothing unless it is on. The owner passes on the cancel-ok, and may then start it again. */
void flow_cancel(struct flow *flow);
void flow_on_cancelled(struct flow *flow);

int64_t flow_review_interval_us(const struct flow *flow);
/* May cancel. Returns true if the delivery that waits, and all behind it, are now unwanted. */
bool flow_review(struct flow *flow, size_t in_flight, bool one_waits);
