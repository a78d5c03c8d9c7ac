/* The outbox. A position is the id of the last event read. */
#include <inttypes.h>

#include "tests/simulation/world.h"

struct source {
    struct actor actor;
    struct reader *reader;
    int64_t last_id;
};

static bool submit_next(struct source *source)
{
    size_t size = rand_r(&source->actor.seed) % 50 ? 8000 : EVENT_BYTES_MAX;
    struct event *event = reader_add(source->reader, size);
    if (!event)
        return false;
    world_fill(event, source->last_id + 1);
    /* As a codec would reject it, before any sink sees it. */
    struct world *world = source->actor.world;
    if (event->id % 2 && core_now_us(source->actor.core) < world->bad_until_us[event->id]) {
        atomic_store_explicit(&world->key_was_rejected[event->id % KEY_STRIDE], true,
                              memory_order_relaxed);
        event_reject(event, &event->batch->arenas[0], "it is malformed");
    }
    reader_submit(source->reader, event);
    source->last_id++;
    return true;
}

static void read_page(struct timer *timer)
{
    struct source *source = container_of(timer, struct source, actor.timer);
    const struct world *world = source->actor.world;
    if (actor_meets_fault(&source->actor, 200)) {
        reader_rewind(source->reader);
        return;
    }
    int64_t committed =
        MIN(world->event_count, core_now_us(source->actor.core) / world->event_interval_us);
    size_t room = reader_room(source->reader, 1 + rand_r(&source->actor.seed) % 20, 0, 8000);
    bool blocked = room == 0;
    for (; room && !blocked && source->last_id < committed; room--)
        blocked = !submit_next(source);
    reader_mark(source->reader);
    if (source->last_id == world->event_count)
        reader_end(source->reader);
    else if (!blocked)
        actor_act_soon(&source->actor);
}

static void *source_open(struct reader *reader)
{
    struct source *source = actor_create(sizeof *source, reader_config(reader)->source.options,
                                         reader_core(reader), read_page);
    source->reader = reader;
    return source;
}

static void source_start(void *self, const struct claim *claim)
{
    struct source *source = self;
    source->last_id = strtoll(claim->position, NULL, 10);
    actor_act_soon(&source->actor);
}

static void source_resume(void *source)
{
    actor_act_soon(source);
}

static void source_halt(void *source)
{
    timer_cancel(&((struct actor *)source)->timer);
}

static char *source_position(void *source)
{
    return text_format("%" PRId64, ((struct source *)source)->last_id);
}

static void source_settled(void *source, struct event *event)
{
    struct world *world = ((struct actor *)source)->world;
    if (!world_arrivals(world, event->id) && !world->parked[event->id].present &&
        !world->discarded[event->id])
        world->violation = "an event settled that is neither stored nor parked";
}

const struct source_mode made_up_source = {
    .open = source_open,
    .start = source_start,
    .resume = source_resume,
    .halt = source_halt,
    .position = source_position,
    .settled = source_settled,
    .close = actor_close,
};
