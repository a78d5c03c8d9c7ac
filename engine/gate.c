#include "engine/gate.h"

#include "engine/route.h"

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

/* An exclusive gate goes by the key alone, which also keeps a key in order across routing keys. */
static uint64_t lane_of(const struct gate *gate, const struct event *event)
{
    return gate->exclusive ? event->key_hash : route_order_hash(event);
}

/* Returns false, and keeps the event, if it must wait for another. */
static bool take_turn(struct gate *gate, struct event *event)
{
    if (!event->routed_key.data || (!gate->exclusive && gate->current.count == 0))
        return true;
    uint64_t lane = lane_of(gate, event);
    struct event *current = map_get(&gate->current, lane);
    if (!current && gate->exclusive)
        map_put(&gate->current, lane, event);
    if (!current || current == event)
        return true;
    chain_push(&current->followers, event);
    return false;
}

static size_t group_of(const struct event *event)
{
    return event->key_hash % GATE_GROUPS;
}

/* Returns false, and keeps the event, if its group must empty first. */
static bool admit(struct gate *gate, struct event *event)
{
    if (gate->exclusive || !event->routed_key.data)
        return true;
    size_t group = group_of(event);
    struct event *barred = gate->barred.count ? map_get(&gate->barred, group) : NULL;
    if (barred) {
        chain_push(&barred->followers, event);
        return false;
    }
    if (event->outcome == OUTCOME_REJECTED && gate->passed[group]) {
        map_put(&gate->barred, group, event);
        return false;
    }
    gate->passed[group]++;
    return true;
}

static void dismiss(struct gate *gate, const struct event *event)
{
    size_t group = group_of(event);
    if (--gate->passed[group] || gate->barred.count == 0)
        return;
    struct event *barred = map_get(&gate->barred, group);
    if (!barred)
        return;
    map_remove(&gate->barred, group);
    struct chain waiting = chain_take(&barred->followers);
    chain_push_front(&waiting, barred);
    chain_append(&waiting, gate->fresh);
    gate->fresh = waiting;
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
    for (struct event *event; (event = chain_pop(&gate->again));) {
        event_prefetch(gate->again.first);
        if (gate->exclusive || take_turn(gate, event))
            return event;
    }
    for (struct event *event; (event = chain_pop(&gate->fresh));) {
        const struct event *next = gate->fresh.first;
        event_prefetch(next);
        if (gate->exclusive && next && next->next)
            map_prefetch(&gate->current, next->next->key_hash);
        event->sequence = gate->entered++;
        if (admit(gate, event) && take_turn(gate, event))
            return event;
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

bool gate_block(struct gate *gate, struct event *event)
{
    if (!event->routed_key.data)
        return true;
    uint64_t lane = lane_of(gate, event);
    struct event *current = map_get(&gate->current, lane);
    if (!current)
        map_put(&gate->current, lane, event);
    return !current || current == event;
}

void gate_leave(struct gate *gate, struct event *event)
{
    if (!event->routed_key.data)
        return;
    if (!gate->exclusive)
        dismiss(gate, event);
    if (gate->current.count == 0)
        return;
    uint64_t lane = lane_of(gate, event);
    if (!gate->exclusive && map_get(&gate->current, lane) != event)
        return;
    if (gate->exclusive && event->followers.first) {
        struct event *next = chain_pop(&event->followers);
        next->followers = chain_take(&event->followers);
        map_put(&gate->current, lane, next);
        gate_put_back(gate, next);
        return;
    }
    map_remove(&gate->current, lane);
    for (struct event *follower; (follower = chain_pop(&event->followers));)
        gate_put_back(gate, follower);
}

void gate_free(struct gate *gate)
{
    map_free(&gate->current);
    map_free(&gate->barred);
}
