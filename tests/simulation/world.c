#include "tests/simulation/world.h"

void relay_configure(struct relay *relay, struct world *world, int64_t shards)
{
    struct error error;
    *relay = (struct relay){.world = world};
    relay->sink = (struct sink_config){
        .type = world->swelling ? &made_up_swelling_sink : &made_up_sink,
        .options = relay,
        .label = "the broker",
        .route = {.destination = template_parse("{topic}", &error),
                  .key = template_parse("{key}", &error)},
        .one_per_key = world->one_per_key,
    };
    relay->config = (struct pipeline_config){
        .name = "test",
        .source = {.mode = &made_up_source,
                   .store = &made_up_store,
                   .options = relay,
                   .label = "the outbox"},
        .sinks = &relay->sink,
        .sink_count = 1,
        .shards = shards,
        .buffer_bytes = 256 * KIB,
        .lease_us = SECOND,
        .retry = {.attempts = 2, .delay_us = 20 * MILLISECOND, .backoff = 2},
        .park_limit = EVENTS_MAX,
        .stop_timeout_us = MINUTE,
        .drain = true,
    };
}

void relay_end(struct relay *relay)
{
    for (struct actor *actor = relay->actors, *next; actor; actor = next) {
        next = actor->next;
        if (!actor->closed && actor->crash)
            actor->crash(actor);
        free(actor);
    }
    route_free(&relay->sink.route);
}

void *actor_create(size_t size, struct relay *relay, struct core *core,
                   void (*act)(struct timer *timer))
{
    struct actor *actor = allocate(size);
    *actor = (struct actor){relay, relay->world, core, rand_r(&core->seed), .timer.fire = act};
    actor->next = atomic_exchange_explicit(&relay->actors, actor, memory_order_relaxed);
    return actor;
}

bool actor_meets_fault(struct actor *actor, int one_in)
{
    return actor->world->faults && rand_r(&actor->seed) % one_in == 0;
}

void actor_act_soon(struct actor *actor)
{
    int64_t longest_us = actor->world->delay_us * (actor_meets_fault(actor, 40) ? 200 : 1);
    if (!timer_is_set(&actor->timer))
        timer_set(actor->core, &actor->timer, rand_r(&actor->seed) % longest_us);
}

void actor_close(void *self)
{
    struct actor *actor = self;
    timer_cancel(&actor->timer);
    actor->closed = true;
}

void world_fill(struct event *event, int64_t id)
{
    event->id = id;
    event->topic = event->message_id = SLICE("events");
    if (id % KEY_STRIDE)
        event->key = (struct slice){&"-abcdefghij"[id % KEY_STRIDE], 1};
}

int64_t world_parked_count(const struct world *world)
{
    int64_t count = 0;
    for (int64_t id = 1; id <= world->event_count; id++)
        count += world->parked[id].present;
    return count;
}

void world_arrive(struct world *world, int64_t id)
{
    int64_t earlier = id - KEY_STRIDE;
    while (earlier > 0 && world->discarded[earlier])
        earlier -= KEY_STRIDE;
    if (id % KEY_STRIDE && earlier > 0 && !world_arrivals(world, earlier))
        world->violation = "an event overtook an earlier one of its key";
    if (atomic_fetch_add_explicit(&world->arrivals[id], 1, memory_order_relaxed) && !world->faults)
        world->violation = "an event was repeated without any fault";
}

void world_check(struct world *world)
{
    for (int64_t id = 1; id <= world->saved; id++)
        if (!world_arrivals(world, id) && !world->parked[id].present && !world->discarded[id])
            world->violation = "the position passed an event that is neither stored nor parked";
}
