/* Puts a delivered message together from its frames. Its memory serves for one after another. */
#pragma once

#include "codecs/inbound.h"
#include "io/rabbitmq/frame.h"

struct delivery {
    enum {
        DELIVERY_NONE,
        DELIVERY_AWAITS_HEADER,
        DELIVERY_AWAITS_BODY,
        DELIVERY_WHOLE,
    } state;
    uint64_t tag;
    struct received received; /* once it is whole */

    uint64_t body_size;
    struct buffer routing_key;
    struct buffer place;
    struct buffer properties;
    struct buffer headers; /* of struct header */
    struct buffer json;    /* the values of typed headers */
    struct buffer body;
};

void delivery_begin(struct delivery *delivery, const amqp_basic_deliver_t *method,
                    struct slice queue);
/* Takes a header or body frame. Returns false if it is malformed or out of turn. */
bool delivery_add(struct delivery *delivery, const struct frame *frame);
void delivery_clear(struct delivery *delivery);
void delivery_free(struct delivery *delivery);
