#include "tests/unit/world.h"

#include <inttypes.h>

/* Event `id` has key id % (WORLD_KEYS + 1), where 0 stands for none. */
#define KEY_STRIDE (WORLD_KEYS + 1)

struct actor {
    struct world *world;
    struct core *core;
    unsigned seed;
    struct timer timer;
};

static void actor_init(struct actor *actor, struct world *world, struct core *core,
                       void (*fire)(struct timer *timer))
{
    *actor = (struct actor){world, core, rand_r(&core->seed), .timer.fire = fire};
}

static void act_soon(struct actor *actor)
{
    if (!timer_is_set(&actor->timer))
        timer_set(actor->core, &actor->timer, rand_r(&actor->seed) % 200);
}

static bool fault_strikes(struct actor *actor, int one_in)
{
    return actor->world->faults && rand_r(&actor->seed) % one_in == 0;
}

static void actor_close(void *actor)
{
    timer_cancel(&((struct actor *)actor)->timer);
    free(actor);
}

struct source {
    struct actor actor;
    struct reader *reader;
    bool started;
    int64_t last_id;
};

static bool submit_next(struct source *source)
{
    size_t size = rand_r(&source->actor.seed) % 100 ? 2000 : 300000;
    struct event *event = reader_add(source->reader, size);
    if (!event)
        return false;
    int64_t id = event->id = source->last_id + 1;
    event->topic = event->message_id = SLICE("events");
    if (id % KEY_STRIDE)
        event->key = (struct slice){&"-abcdefghij"[id % KEY_STRIDE], 1};
    reader_submit(source->reader, event);
    source->last_id = id;
    return true;
}

static void read_page(struct timer *timer)
{
    struct source *source = container_of(timer, struct source, actor.timer);
    int64_t end = (int64_t)source->actor.world->event_count;
    if (fault_strikes(&source->actor, 40)) {
        reader_rewind(source->reader);
        return;
    }
    size_t room = reader_room(source->reader, 1 + rand_r(&source->actor.seed) % 50, 0, 2000);
    size_t left = room;
    while (left && source->started && source->last_id < end && submit_next(source))
        left--;
    if (!source->started)
        return;
    reader_mark(source->reader);
    if (source->last_id == end)
        reader_end(source->reader);
    else if (room && !left)
        act_soon(&source->actor);
}

static void *source_open(struct reader *reader)
{
    struct source *source = allocate(sizeof *source);
    actor_init(&source->actor, reader_config(reader)->source.options, reader_core(reader),
               read_page);
    source->reader = reader;
    return source;
}

static void source_start(void *self, const struct claim *claim)
{
    struct source *source = self;
    source->last_id = strtoll(claim->position, NULL, 10);
    source->started = true;
    act_soon(&source->actor);
}

static void source_resume(void *source)
{
    act_soon(source);
}

static void source_halt(void *self)
{
    struct source *source = self;
    source->started = false;
    timer_cancel(&source->actor.timer);
}

static char *source_position(void *self)
{
    return text_format("%" PRId64, ((struct source *)self)->last_id);
}

static void source_settled(void *self, const struct event *event)
{
    struct world *world = ((struct actor *)self)->world;
    pthread_mutex_lock(&world->lock);
    world->settled_count++;
    if (!world->arrivals[event->id])
        world->violation = "an event settled that the broker does not have";
    pthread_mutex_unlock(&world->lock);
}

struct store {
    struct actor actor;
    struct reader *reader;
    bool claiming;
};

static void answer(struct timer *timer)
{
    struct store *store = container_of(timer, struct store, actor.timer);
    if (!store->claiming) {
        reader_saved(store->reader);
        return;
    }
    char *position = text_format("%" PRId64, store->actor.world->saved);
    reader_claimed(store->reader, &(struct claim){.position = position, .token = ""});
    free(position);
}

static void *store_open(struct reader *reader)
{
    struct store *store = allocate(sizeof *store);
    actor_init(&store->actor, reader_config(reader)->source.options, reader_core(reader), answer);
    store->reader = reader;
    return store;
}

static void store_claim(void *store)
{
    ((struct store *)store)->claiming = true;
    act_soon(store);
}

static void store_save(void *self, const char *position, bool release)
{
    (void)release;
    struct store *store = self;
    struct world *world = store->actor.world;
    pthread_mutex_lock(&world->lock);
    if (position)
        world->saved = strtoll(position, NULL, 10);
    for (int64_t id = 1; id <= world->saved; id++)
        if (!world->arrivals[id])
            world->violation = "the position passed an event that the broker does not have";
    pthread_mutex_unlock(&world->lock);
    store->claiming = false;
    act_soon(&store->actor);
}

struct sink {
    struct actor actor;
    struct writer *writer;
    struct chain in_flight;
};

static void arrive(struct world *world, const struct event *event)
{
    pthread_mutex_lock(&world->lock);
    if (event->key.data && event->id > KEY_STRIDE && !world->arrivals[event->id - KEY_STRIDE])
        world->violation = "an event overtook the one before it of its key";
    world->arrivals[event->id]++;
    pthread_mutex_unlock(&world->lock);
}

/* The broker has a prefix of these. They come back newest first, to keep the gate honest. */
static void lose_connection(struct sink *sink)
{
    struct chain reversed = {0};
    bool arrived = true;
    for (struct event *event; (event = chain_pop(&sink->in_flight));) {
        arrived =
            arrived && event->id != sink->actor.world->bad_id && rand_r(&sink->actor.seed) % 4;
        if (arrived)
            arrive(sink->actor.world, event);
        chain_push_front(&reversed, event);
    }
    for (struct event *event; (event = chain_pop(&reversed));)
        writer_unknown(sink->writer, event);
}

static void acknowledge(struct timer *timer)
{
    struct sink *sink = container_of(timer, struct sink, actor.timer);
    struct world *world = sink->actor.world;
    for (struct event *event; (event = chain_pop(&sink->in_flight));) {
        if (event->id == world->bad_id) {
            writer_rejected(sink->writer, event, BLAME_EVENT, "it is bad");
            for (; (event = chain_pop(&sink->in_flight));)
                writer_unknown(sink->writer, event);
        } else if (world->one_per_key && fault_strikes(&sink->actor, 50)) {
            writer_deferred(sink->writer, event);
        } else {
            arrive(world, event);
            writer_stored(sink->writer, event);
        }
        if (fault_strikes(&sink->actor, 50))
            lose_connection(sink);
    }
}

static void sink_send(void *self)
{
    struct sink *sink = self;
    int room = 1 + rand_r(&sink->actor.seed) % 30;
    for (struct event *event; room-- && (event = writer_next(sink->writer));)
        chain_push(&sink->in_flight, event);
    if (sink->in_flight.first)
        act_soon(&sink->actor);
}

static void *sink_open(struct writer *writer)
{
    struct sink *sink = allocate(sizeof *sink);
    actor_init(&sink->actor, writer_config(writer)->options, writer_core(writer), acknowledge);
    sink->writer = writer;
    writer_ready(writer);
    return sink;
}

static const struct store_type store_type = {
    .open = store_open,
    .claim = store_claim,
    .save = store_save,
    .close = actor_close,
};

static const struct source_type source_type = {
    .open = source_open,
    .start = source_start,
    .resume = source_resume,
    .halt = source_halt,
    .position = source_position,
    .settled = source_settled,
    .close = actor_close,
};

static const struct sink_type sink_type = {
    .open = sink_open,
    .send = sink_send,
    .close = actor_close,
};

void world_configure(struct world *world, int64_t shards)
{
    struct error error;
    pthread_mutex_init(&world->lock, NULL);
    world->sink = (struct sink_config){
        .type = &sink_type,
        .options = world,
        .label = "the broker",
        .route = {.destination = template_parse("{topic}", &error),
                  .key = template_parse("{key}", &error)},
        .one_per_key = world->one_per_key,
    };
    world->config = (struct pipeline_config){
        .name = "test",
        .source = {.type = &source_type,
                   .store = &store_type,
                   .options = world,
                   .label = "the source"},
        .sinks = &world->sink,
        .sink_count = 1,
        .shards = shards,
        .buffer_bytes = 256 * KIB,
        .lease_us = 3 * MILLISECOND, /* for frequent saves */
        .stop_timeout_us = MINUTE,
        .drain = true,
    };
}

void world_free(struct world *world)
{
    route_free(&world->sink.route);
    pthread_mutex_destroy(&world->lock);
}
