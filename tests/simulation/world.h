/* A made-up outbox, store and broker around the real engine, and the judge of its promises.
 *
 * They use only their core's timers, so they run on a fake clock as well as on real threads. What
 * must outlive a relay is in the world; what dies with it is in its actors. */
#pragma once

#include "engine/pipeline.h"

enum {
    EVENTS_MAX = 600,
    /* Event `id`, from 1, has key id % KEY_STRIDE, where 0 stands for none. */
    KEY_STRIDE = 6,
    EVENT_BYTES_MAX = 300000,
};

struct parked {
    bool present;
    uint64_t order_hash;
    int64_t due_us; /* only the first of a key counts */
    bool failing;
};

struct world {
    int64_t event_count;
    int64_t event_interval_us; /* between commits */
    int64_t delay_us;          /* the usual longest time that an actor takes */
    bool one_per_key;
    bool swelling;
    bool faults;                          /* lost connections and answers, nacks, stalls */
    int64_t bad_until_us[EVENTS_MAX + 1]; /* until then the broker rejects the event */

    /* The broker's. Relaxed atomics, since a lock would hide the engine's races from a sanitizer.
     */
    atomic_uint arrivals[EVENTS_MAX + 1];
    atomic_bool key_was_rejected[KEY_STRIDE];
    _Atomic(const char *) violation;

    /* The database's. */
    int64_t saved;
    struct parked parked[EVENTS_MAX + 1];
    bool discarded[EVENTS_MAX + 1];
    const void *owner;
    int64_t lease_until_us;
    unsigned fence;
};

/* One process. */
struct relay {
    struct world *world;
    struct pipeline_config config;
    struct sink_config sink;
    _Atomic(struct actor *) actors;
};

struct actor {
    struct relay *relay;
    struct world *world;
    struct core *core;
    unsigned seed;
    struct timer timer;
    void (*crash)(struct actor *actor); /* optional: what its last bytes on the wire may still do */
    bool closed;
    struct actor *next;
};

extern const struct source_mode made_up_source;
extern const struct store_type made_up_store;
extern const struct sink_type made_up_sink;
extern const struct sink_type made_up_swelling_sink; /* which makes codec workers wait */

void relay_configure(struct relay *relay, struct world *world, int64_t shards);
/* Before the pipeline is freed. Actors that are still open go as in a crash. */
void relay_end(struct relay *relay);

/* The result starts with a struct actor. */
void *actor_create(size_t size, struct relay *relay, struct core *core,
                   void (*act)(struct timer *timer));
void actor_act_soon(struct actor *actor);
bool actor_meets_fault(struct actor *actor, int one_in);
void actor_close(void *self);

void world_fill(struct event *event, int64_t id);
int64_t world_parked_count(const struct world *world);
/* The broker stores the event. */
void world_arrive(struct world *world, int64_t id);
/* Sets world->violation if a promise is broken. */
void world_check(struct world *world);

static inline unsigned world_arrivals(const struct world *world, int64_t id)
{
    return atomic_load_explicit(&world->arrivals[id], memory_order_relaxed);
}
