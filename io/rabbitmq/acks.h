/* The deliveries of one channel that the broker still waits for. They settle in any order, and are
 * acknowledged in batches. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

struct acks {
    struct buffer entries; /* by rising tag */
    size_t settled;
};

size_t acks_unsettled(const struct acks *acks);
/* Tags must rise. */
void acks_expect(struct acks *acks, uint64_t tag);
void acks_settle(struct acks *acks, uint64_t tag);
/* Appends the frames for all that have settled: one for those ahead of the first that has not, and
 * one for each of the rest, so that a slow message does not use up the prefetch. */
void acks_flush(struct acks *acks, struct buffer *out, uint16_t channel);
void acks_clear(struct acks *acks);
