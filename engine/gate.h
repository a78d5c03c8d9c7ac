/* The key gate decides which event a sink may send next, so that each key stays in order through
 * retries.
 *
 * Events enter in source order, pass to the sink, and then either leave or come back. An exclusive
 * gate lets one event of a key pass at a time, for brokers that can refuse one message and take the
 * next. Behind an open gate, the sink must give back all later events of a key along with one that
 * it could not store. Events without a key never wait for each other.
 *
 * An event that enters rejected passes only once the earlier ones of its key have left, since it
 * would otherwise be parked ahead of them.
 *
 * Keys are told apart by their hash: a collision can only make one key wait for another.
 * Owned by the writer's core. A zeroed gate is open and empty. */
#pragma once

#include "base/map.h"
#include "engine/event.h"

enum {
    GATE_GROUPS = 4096,
};

struct gate {
    bool exclusive;
    uint64_t entered;
    struct chain fresh;
    struct chain again; /* older than all fresh events */
    bool again_unsorted;
    struct map current; /* the events that others of their key wait for, as their followers */

    /* For an open gate, by groups of keys. */
    struct map barred;            /* rejected events, with later ones as their followers */
    uint32_t passed[GATE_GROUPS]; /* and not left yet */
};

void gate_enter(struct gate *gate, struct chain events);
/* The next event whose turn has come, or null. */
struct event *gate_pass(struct gate *gate);
/* The event passed but was not stored. It will pass again before any later one of its key. */
void gate_put_back(struct gate *gate, struct event *event);
/* The event passed and is finished, for better or worse. */
void gate_leave(struct gate *gate, struct event *event);

/* The event passed, and later ones of its key must wait until it leaves. Returns false if another
 * has that place already: then this one must be put back. */
bool gate_block(struct gate *gate, struct event *event);

static inline bool gate_has_events(const struct gate *gate)
{
    return gate->again.first || gate->fresh.first;
}

void gate_free(struct gate *gate);
