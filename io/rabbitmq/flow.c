#include "io/rabbitmq/flow.h"

#include <stdio.h>

#include "base/units.h"
#include "io/rabbitmq/topology.h"

#define REVIEW_INTERVAL_US_MAX (5 * SECOND)

enum {
    TAG_BYTES = 24,
    /* A prefetch is too high if it lasts this many reviews. */
    SLOW_REVIEWS = 4,
};

static amqp_bytes_t put_tag(char *tag, const struct flow *flow)
{
    snprintf(tag, TAG_BYTES, "baton-%u", flow->consumers);
    return amqp_cstring_bytes(tag);
}

void flow_reset(struct flow *flow)
{
    *flow = (struct flow){
        .connection = flow->connection,
        .subscription = flow->subscription,
        .prefetch = (size_t)flow->subscription->prefetch,
    };
}

void flow_start(struct flow *flow)
{
    char tag[TAG_BYTES];
    flow->state = FLOW_ON;
    flow->consumers++;
    connection_send(flow->connection, SOURCE_CHANNEL, AMQP_BASIC_QOS_METHOD,
                    &(amqp_basic_qos_t){.prefetch_count = flow->prefetch});
    connection_send(flow->connection, SOURCE_CHANNEL, AMQP_BASIC_CONSUME_METHOD,
                    &(amqp_basic_consume_t){.queue = amqp_cstring_bytes(flow->subscription->queue),
                                            .consumer_tag = put_tag(tag, flow)});
}

void flow_cancel(struct flow *flow)
{
    char tag[TAG_BYTES];
    if (flow->state != FLOW_ON)
        return;
    flow->state = FLOW_CANCELLING;
    connection_send(flow->connection, SOURCE_CHANNEL, AMQP_BASIC_CANCEL_METHOD,
                    &(amqp_basic_cancel_t){.consumer_tag = put_tag(tag, flow)});
}

/* One by one, since a batch would take in those that are being handled. */
void flow_on_cancelled(struct flow *flow)
{
    for (uint64_t tag = flow->first_unwanted; tag && tag <= flow->last_tag; tag++)
        connection_send(flow->connection, SOURCE_CHANNEL, AMQP_BASIC_REJECT_METHOD,
                        &(amqp_basic_reject_t){.delivery_tag = tag, .requeue = true});
    flow->first_unwanted = 0;
    flow->state = FLOW_OFF;
}

int64_t flow_review_interval_us(const struct flow *flow)
{
    return MIN(flow->subscription->endpoint.heartbeat_us, REVIEW_INTERVAL_US_MAX);
}

static void lower_prefetch(struct flow *flow, size_t prefetch)
{
    log_info(flow->connection->reconnect.log,
             "lowering the prefetch to %zu, to suit the sink's pace", prefetch);
    flow->prefetch = prefetch;
    flow_cancel(flow);
}

bool flow_review(struct flow *flow, size_t in_flight, bool one_waits)
{
    size_t settled = flow->settled;
    bool stuck = flow->one_waited && one_waits;
    flow->one_waited = one_waits;
    flow->settled = 0;
    if (stuck && flow->prefetch > 1 && settled * SLOW_REVIEWS < flow->prefetch) {
        size_t fitting = MIN(in_flight, flow->prefetch) / 2;
        lower_prefetch(flow, MAX(MAX(settled, fitting), 1));
        flow->first_unwanted = flow->last_tag;
        flow->one_waited = false;
        return true;
    }
    return false;
}
