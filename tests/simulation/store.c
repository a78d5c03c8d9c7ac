/* The database's leases, positions and parked events. Calls take effect in order, some time after
 * they are made, and a fault can lose a call or only its answer. */
#include <inttypes.h>

#include "tests/simulation/world.h"

enum call {
    CALL_CLAIM,
    CALL_SAVE,
    CALL_PARK,
    CALL_FETCH,
    CALL_RECORD,
    CALL_COUNT,
};

struct store {
    struct actor actor;
    struct reader *reader;
    unsigned fence;
    enum call calls[CALL_COUNT];
    size_t call_count;

    int64_t position;
    bool release;
    const struct event *to_park;
    size_t park_count;
    enum fetch fetch;
    int64_t loaded_id;
    const struct event *results;
};

static void call(struct store *store, enum call call)
{
    invariant(store->call_count < CALL_COUNT);
    store->calls[store->call_count++] = call;
    actor_act_soon(&store->actor);
}

static int64_t now_us(const struct store *store)
{
    return core_now_us(store->actor.core);
}

static void try_claim(struct store *store)
{
    struct world *world = store->actor.world;
    if (world->owner && world->owner != store && now_us(store) < world->lease_until_us) {
        store->calls[store->call_count++] = CALL_CLAIM;
        timer_set(store->actor.core, &store->actor.timer, 250 * MILLISECOND);
        return;
    }
    world->owner = store;
    world->lease_until_us = now_us(store) + store->actor.relay->config.lease_us;
    store->fence = ++world->fence;
    store->loaded_id = 0;
    char *position = text_format("%" PRId64, world->saved);
    reader_claimed(store->reader,
                   &(struct claim){.position = position, .parked = world_parked_count(world)});
    free(position);
}

static void apply_save(struct store *store)
{
    struct world *world = store->actor.world;
    world->saved = store->position >= 0 ? store->position : world->saved;
    world->lease_until_us = now_us(store) + store->actor.relay->config.lease_us;
    if (store->release)
        world->owner = NULL;
}

static size_t apply_park(struct store *store)
{
    struct world *world = store->actor.world;
    const struct event *event = store->to_park;
    for (size_t taken = 0; taken < store->park_count; taken++, event = event->next) {
        if (world->parked[event->id].present)
            continue;
        if (world_parked_count(world) >= store->actor.relay->config.park_limit)
            return taken;
        bool rejected = event->outcome == OUTCOME_REJECTED;
        if (rejected ? !world->bad_until_us[event->id]
                     : !event->key.data || !world->key_was_rejected[event->id % KEY_STRIDE])
            world->violation = "an event was parked although nothing of its key was rejected";
        world->parked[event->id] = (struct parked){true, route_order_hash(event),
                                                   rejected ? now_us(store) + SECOND : 0, rejected};
    }
    return store->park_count;
}

static const struct parked *first_of_key(const struct world *world, int64_t id)
{
    const struct parked *first = &world->parked[1];
    while (!first->present || first->order_hash != world->parked[id].order_hash)
        first++;
    return first;
}

static void apply_fetch(struct store *store)
{
    struct world *world = store->actor.world;
    int room = 1 + rand_r(&store->actor.seed) % 12;
    for (int64_t id = store->fetch == FETCH_ALL ? store->loaded_id + 1 : 1;
         room && id <= world->event_count; id++) {
        if (!world->parked[id].present)
            continue;
        const struct parked *first = first_of_key(world, id);
        int64_t due_by_us = store->fetch == FETCH_DUE ? now_us(store) : 0;
        if (store->fetch == FETCH_ALL)
            world->parked[id].due_us = 0;
        else if (first->due_us > due_by_us || (first->failing && first != &world->parked[id]))
            continue;
        struct event *event = parking_add(store->reader, 0);
        world_fill(event, id);
        parking_submit(store->reader, event);
        store->loaded_id = id;
        room--;
    }
}

static void apply_record(struct store *store)
{
    struct world *world = store->actor.world;
    for (const struct event *event = store->results; event; event = event->next) {
        struct parked *parked = &world->parked[event->id];
        if (event->outcome == OUTCOME_STORED) {
            parked->present = false;
        } else if (event->outcome == OUTCOME_REJECTED) {
            parked->due_us = now_us(store) + SECOND;
            parked->failing = true;
        }
    }
}

static void serve(struct timer *timer)
{
    struct store *store = container_of(timer, struct store, actor.timer);
    const struct world *world = store->actor.world;
    enum call call = store->calls[0];
    memmove(store->calls, store->calls + 1, --store->call_count * sizeof call);
    if (store->call_count)
        actor_act_soon(&store->actor);
    if (call == CALL_CLAIM) {
        try_claim(store);
        return;
    }
    bool lost = store->fence != world->fence || actor_meets_fault(&store->actor, 100);
    size_t taken = 0;
    if (!lost && call == CALL_SAVE)
        apply_save(store);
    else if (!lost && call == CALL_PARK)
        taken = apply_park(store);
    else if (!lost && call == CALL_FETCH)
        apply_fetch(store);
    else if (!lost)
        apply_record(store);

    if (lost || actor_meets_fault(&store->actor, 100)) {
        store->call_count = 0;
        timer_cancel(timer);
        reader_rewind(store->reader);
    } else if (call == CALL_SAVE) {
        reader_saved(store->reader);
    } else if (call == CALL_PARK) {
        parking_parked(store->reader, taken, world_parked_count(world));
    } else if (call == CALL_FETCH) {
        parking_fetched(store->reader);
    } else {
        parking_recorded(store->reader, world_parked_count(world));
    }
}

static void *store_open(struct reader *reader)
{
    struct store *store = actor_create(sizeof *store, reader_config(reader)->source.options,
                                       reader_core(reader), serve);
    store->reader = reader;
    return store;
}

static void store_claim(void *store)
{
    ((struct store *)store)->call_count = 0;
    call(store, CALL_CLAIM);
}

static void store_save(void *self, const char *position, bool release)
{
    struct store *store = self;
    store->position = position ? strtoll(position, NULL, 10) : -1;
    store->release = release;
    call(store, CALL_SAVE);
}

static void store_park(void *self, const struct event *events, size_t count)
{
    struct store *store = self;
    store->to_park = events;
    store->park_count = count;
    call(store, CALL_PARK);
}

static void store_fetch(void *store, enum fetch fetch)
{
    ((struct store *)store)->fetch = fetch;
    call(store, CALL_FETCH);
}

static void store_record(void *store, enum fetch fetch, const struct event *events)
{
    (void)fetch;
    ((struct store *)store)->results = events;
    call(store, CALL_RECORD);
}

const struct store_type made_up_store = {
    .open = store_open,
    .claim = store_claim,
    .save = store_save,
    .close = actor_close,
    .park = store_park,
    .fetch = store_fetch,
    .record = store_record,
};
