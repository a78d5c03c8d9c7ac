#include "engine/gate.h"

static struct chain merge(struct chain a, struct chain b)
{
    struct chain merged = {0};
    while (a.first && b.first)
        chain_push(&merged, chain_pop(a.first->sequence < b.first->sequence ? &a : &b));
    chain_append(&merged, a.first ? a : b);
    return merged;
}

/* A merge sort, since sinks give events back in whatever order their library reports them. */
static struct chain sort(struct chain events)
{
    if (events.first == events.last)
        return events;
    struct chain halves[2] = {0};
    size_t count = 0;
    for (struct event *event; (event = chain_pop(&events));)
        chain_push(&halves[count++ % 2], event);
    return merge(sort(halves[0]), sort(halves[1]));
}

static bool takes_turns(const struct gate *gate, const struct event *event)
{
    return gate->exclusive && event->routed_key.data;
}

void gate_enter(struct gate *gate, struct chain events)
{
    chain_append(&gate->fresh, events);
}

struct event *gate_pass(struct gate *gate)
{
    if (gate->again_unsorted) {
        gate->again = sort(gate->again);
        gate->again_unsorted = false;
    }
    if (gate->again.first) {
        event_prefetch(gate->again.first->next);
        return chain_pop(&gate->again);
    }

    for (struct event *event; (event = chain_pop(&gate->fresh));) {
        event_prefetch(gate->fresh.first);
        event->sequence = gate->entered++;
        if (!takes_turns(gate, event))
            return event;
        struct event *current = map_get(&gate->passing, event->key_hash);
        if (!current) {
            map_put(&gate->passing, event->key_hash, event);
            return event;
        }
        chain_push(&current->followers, event);
    }
    return NULL;
}

void gate_put_back(struct gate *gate, struct event *event)
{
    /* Behind an exclusive gate no two of these share a key, so any order will do. */
    if (!gate->exclusive && gate->again.first && event->sequence < gate->again.last->sequence)
        gate->again_unsorted = true;
    chain_push(&gate->again, event);
}

void gate_leave(struct gate *gate, struct event *event)
{
    if (!takes_turns(gate, event))
        return;
    struct event *next = chain_pop(&event->followers);
    if (!next) {
        map_remove(&gate->passing, event->key_hash);
        return;
    }
    next->followers = event->followers;
    map_put(&gate->passing, event->key_hash, next);
    chain_push(&gate->again, next);
}

void gate_hold(struct gate *gate, const struct event *event)
{
    if (event->routed_key.data)
        map_put(&gate->held, event->key_hash, gate);
}

void gate_free(struct gate *gate)
{
    map_free(&gate->passing);
    map_free(&gate->held);
}
