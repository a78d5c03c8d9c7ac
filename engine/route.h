/* Decides where an event goes: to which sink, under which destination and key, and so through
 * which shard. Routes are immutable, and any thread may use them. */
#pragma once

#include "engine/template.h"

struct route {
    /* Topics that the sink takes, where * matches any text. None means all. */
    const char **patterns;
    size_t pattern_count;
    /* Headers that an event must have too. Each value is a pattern, and ends with a NUL. */
    struct header *conditions;
    size_t condition_count;
    struct text_template *destination;
    struct text_template *routing_key; /* null where the broker has none */
    struct text_template *key;
};

bool route_matches(const struct route *route, struct slice topic);
/* By its topic and its headers. */
bool route_takes(const struct route *route, const struct event *event);
/* Says why the route does not take the event, as if there were no other. Returns false. */
bool route_refuse(const struct route *route, const struct event *event, struct error *error);
/* Fills in the event's destination, routing key, routed key and key hash. */
bool route_apply(const struct route *route, struct event *event, struct arena *arena,
                 struct error *error);
/* For an event that no route can take: it is sharded and held by its own topic and key. */
void route_fall_back(struct event *event);
/* Changes whenever the route would treat some event differently. */
uint64_t route_fingerprint(const struct route *route, uint64_t seed);
void route_free(struct route *route);

/* Of the destination and the routing key. */
uint64_t route_destination_hash(const struct event *event);
/* Equal for the events that must stay in order: those of one destination, routing key and key. An
 * event without a key has one to itself. Parked events are stored with it. */
uint64_t route_order_hash(const struct event *event);

/* Takes the hash's high half, and leaves the low half evenly spread for tables within a shard. */
static inline size_t route_shard(uint64_t key_hash, size_t shard_count)
{
    return (key_hash >> 32) * shard_count >> 32;
}
