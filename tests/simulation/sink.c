/* A connection to the broker. Events reach the broker in order, and their acknowledgements come
 * back in any order or not at all. With one event per key it acts like RabbitMQ, and otherwise like
 * Kafka. */
#include "tests/simulation/world.h"

struct sink {
    struct actor actor;
    struct writer *writer;
    struct chain sent;
    struct chain stored; /* and not yet acknowledged */
};

static bool is_bad(const struct sink *sink, const struct event *event)
{
    return core_now_us(sink->actor.core) < sink->actor.world->bad_until_us[event->id];
}

static void shuffle_in(struct sink *sink, struct chain *chain, struct event *event)
{
    (rand_r(&sink->actor.seed) % 2 ? chain_push : chain_push_front)(chain, event);
}

/* What was on the wire may still reach the broker, up to any point. */
static void deliver_a_prefix(struct actor *actor)
{
    struct sink *sink = container_of(actor, struct sink, actor);
    for (const struct event *event = sink->sent.first;
         event && !is_bad(sink, event) && rand_r(&actor->seed) % 4; event = event->next)
        world_arrive(actor->world, event->id);
}

static void give_back(struct sink *sink, struct chain *events)
{
    struct chain shuffled = {0};
    for (struct event *event; (event = chain_pop(events));)
        shuffle_in(sink, &shuffled, event);
    for (struct event *event; (event = chain_pop(&shuffled));)
        writer_unknown(sink->writer, event);
}

/* The engine relies on hearing of a key's events in order, as both brokers' sinks see to. */
static void acknowledge_some(struct sink *sink, bool all)
{
    bool skipped[KEY_STRIDE] = {0};
    struct chain stored = chain_take(&sink->stored);
    for (struct event *event; (event = chain_pop(&stored));) {
        bool *skip = &skipped[event->id % KEY_STRIDE];
        *skip = !all && (*skip || rand_r(&sink->actor.seed) % 3 == 0);
        if (*skip)
            chain_push(&sink->stored, event);
        else
            writer_stored(sink->writer, event);
    }
}

static void take_one(struct sink *sink, struct event *event)
{
    struct world *world = sink->actor.world;
    if (is_bad(sink, event)) {
        atomic_store_explicit(&world->key_was_rejected[event->id % KEY_STRIDE], true,
                              memory_order_relaxed);
        if (!world->one_per_key) {
            acknowledge_some(sink, true);
            give_back(sink, &sink->sent);
        }
        writer_rejected(sink->writer, event, BLAME_EVENT, "it is bad");
    } else if (world->one_per_key && actor_meets_fault(&sink->actor, 30)) {
        writer_deferred(sink->writer, event);
    } else {
        world_arrive(world, event->id);
        chain_push(&sink->stored, event);
    }
}

static void act(struct timer *timer)
{
    struct sink *sink = container_of(timer, struct sink, actor.timer);
    if (actor_meets_fault(&sink->actor, 20)) {
        deliver_a_prefix(&sink->actor);
        give_back(sink, &sink->sent);
        give_back(sink, &sink->stored);
        return;
    }
    acknowledge_some(sink, false);
    for (int count = rand_r(&sink->actor.seed) % 12; count-- && sink->sent.first;)
        take_one(sink, chain_pop(&sink->sent));
    if (sink->sent.first || sink->stored.first)
        actor_act_soon(&sink->actor);
}

static void sink_send(void *self)
{
    struct sink *sink = self;
    int room = 1 + rand_r(&sink->actor.seed) % 20;
    for (struct event *event; room-- && (event = writer_next(sink->writer));)
        chain_push(&sink->sent, event);
    if (sink->sent.first)
        actor_act_soon(&sink->actor);
}

static void *sink_open(struct writer *writer)
{
    struct sink *sink =
        actor_create(sizeof *sink, writer_config(writer)->options, writer_core(writer), act);
    sink->actor.crash = deliver_a_prefix;
    sink->writer = writer;
    writer_ready(writer);
    return sink;
}

/* Only the size is ever read. */
static bool swell(struct event *event, struct arena *arena, struct error *error)
{
    (void)arena, (void)error;
    event->encoded.size = event->id % 3 ? 0 : (size_t)event->id % 7 * 20 * KIB;
    return true;
}

const struct sink_type made_up_swelling_sink = {
    .encode = swell,
    .open = sink_open,
    .send = sink_send,
    .close = actor_close,
};

const struct sink_type made_up_sink = {
    .open = sink_open,
    .send = sink_send,
    .close = actor_close,
};
