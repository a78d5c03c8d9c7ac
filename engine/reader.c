/* The reader's data path: it gives a source room for events, routes them to the codec workers, and
 * settles them when they come back. */
#include <inttypes.h>

#include "engine/stages.h"

enum {
    IN_FLIGHT_MIN = 512,
    LOOK_AHEAD_EVENTS = 4,
};

struct core *reader_core(const struct reader *reader)
{
    return reader->stage.core;
}

const struct log *reader_log(const struct reader *reader)
{
    return &reader->pipeline->log;
}

const struct pipeline_config *reader_config(const struct reader *reader)
{
    return reader->config;
}

/* A stop must finish all that is in flight, or the next start repeats some of it. So the reader
 * runs ahead only by what the sinks settled in the last quarter of the stop timeout. For a fast
 * sink that doubles with each round trip, until the buffer is the limit. */
static size_t in_flight_max(struct reader *reader)
{
    struct pace *pace = &reader->pace;
    int64_t period_us = MAX(reader->config->stop_timeout_us / 8, SECOND);
    int64_t late_us = core_now_us(reader->stage.core) - pace->period_end_us;
    if (late_us >= 0) {
        pace->last_period = late_us < period_us ? pace->this_period : 0;
        pace->this_period = 0;
        pace->period_end_us += late_us + period_us;
    }
    return MAX(pace->this_period + pace->last_period, IN_FLIGHT_MIN);
}

static size_t left_of(size_t limit, size_t taken)
{
    return limit > taken ? limit - taken : 0;
}

size_t reader_room(struct reader *reader, size_t wanted, size_t coming, size_t event_size)
{
    if (timer_is_set(&reader->parking.chase))
        return 0;
    const struct batch_pool *pool = &reader->pool;
    size_t event_bytes = batch_event_bytes(event_size);
    size_t allowed = in_flight_max(reader);
    /* No fetch takes more than a quarter of either limit, so that fetching and sending overlap. */
    wanted = MIN(wanted, MIN(allowed, pool->bytes_max / event_bytes) / 4);
    wanted = MAX(wanted, 1);
    bool fits = coming + wanted <= left_of(allowed, reader->in_flight) &&
                (coming + wanted) * event_bytes <= left_of(pool->bytes_max, pool->bytes_taken);
    fits |= reader->in_flight + coming == 0;
    atomic_store_explicit(&reader->starved, !fits, memory_order_relaxed);
    return fits ? wanted : 0;
}

static void retire_if_done(struct reader *reader, struct batch *batch)
{
    if (batch->pending || batch == reader->batch)
        return;
    if (batch_is_current(reader->pipeline, batch)) {
        /* It stays in the ledger, where it keeps the position from passing its events. */
        if (batch->blocked)
            return;
        ledger_settle(&reader->ledger, &batch->entry);
    }
    batch_release(&reader->pool, batch);
}

void reader_mark(struct reader *reader)
{
    const struct source_mode *source = reader->config->source.mode;
    if (source->position)
        ledger_mark(&reader->ledger, source->position(reader->source));
    struct batch *batch = reader->batch;
    reader->batch = NULL;
    if (batch)
        retire_if_done(reader, batch);
}

struct event *reader_add(struct reader *reader, size_t size)
{
    struct event *event = reader->batch ? batch_add(reader->batch, size) : NULL;
    if (event)
        return event;
    if (reader->batch)
        reader_mark(reader);
    struct batch *batch = reader->batch = batch_take(&reader->pool, size);
    atomic_store_explicit(&reader->starved, !batch, memory_order_relaxed);
    if (!batch)
        return NULL;
    batch->epoch = pipeline_epoch(reader->pipeline);
    ledger_add(&reader->ledger, &batch->entry);
    return batch_add(batch, size);
}

/* Returns false, with the last sink, if none takes the event. */
static bool choose_sink(const struct pipeline_config *config, const struct event *event,
                        size_t *sink)
{
    size_t count = pipeline_routed_sinks(config);
    if (event->dead) {
        *sink = count;
        return true;
    }
    for (*sink = 0; !route_takes(&config->sinks[*sink].route, event); ++*sink)
        if (*sink == count - 1)
            return false;
    return true;
}

/* Returns false, with the error, if the event has had to fall back on its own topic and key. */
static bool route_event(const struct pipeline_config *config, struct event *event, size_t *sink,
                        struct error *error)
{
    struct arena *arena = &event->batch->arenas[READER_ARENA];
    bool routed = choose_sink(config, event, sink)
                      ? route_apply(&config->sinks[*sink].route, event, arena, error)
                      : route_refuse(&config->sinks[*sink].route, event, error);
    if (!routed)
        route_fall_back(event);
    return routed;
}

void reader_find_key(struct reader *reader, struct event *event)
{
    size_t sink;
    struct error error;
    route_event(reader->config, event, &sink, &error);
}

void reader_dispatch(struct reader *reader, struct event *event)
{
    const struct pipeline_config *config = reader->config;
    struct arena *arena = &event->batch->arenas[READER_ARENA];
    struct error error;
    if (event->origin && event->origin->fault && event->outcome == OUTCOME_PENDING && !event->dead)
        event_reject(event, arena, event->origin->fault);
    size_t sink;
    /* It goes through a writer all the same, so that events which fail alike queue up in order. */
    if (!route_event(config, event, &sink, &error) && event->outcome == OUTCOME_PENDING)
        event_reject(event, arena, error.text);
    size_t shard = route_shard(event->key_hash, config->shards);
    event->writer = reader->pipeline->first_writers[sink];
    if (!config->sinks[sink].type->single_writer)
        event->writer += shard;
    event->batch->pending++;
    port_send(&reader->to_workers[shard], event);
}

void reader_submit(struct reader *reader, struct event *event)
{
    const struct pipeline_config *config = reader->config;
    reader->in_flight++;
    if (config->settles_early && config->source.mode->settled)
        config->source.mode->settled(reader->source, event);
    if (config->dedup.type)
        screen_enter(reader, event);
    else
        reader_dispatch(reader, event);
}

void reader_expect(struct reader *reader, int64_t count)
{
    atomic_store(&reader->expected, reader->delivered + (int64_t)reader->in_flight + count);
}

void reader_finish(struct reader *reader, struct event *event, bool settled)
{
    const struct source_mode *source = reader->config->source.mode;
    struct batch *batch = event->batch;
    if (settled && source->settled && !reader->config->settles_early &&
        batch_is_current(reader->pipeline, batch))
        source->settled(reader->source, event);
    reader->pace.this_period += settled;
    reader->in_flight--;
    batch->blocked |= !settled;
    batch->pending--;
    retire_if_done(reader, batch);
}

void reader_conclude(struct reader *reader, struct event *event)
{
    if (reader->config->dedup.type)
        screen_release(reader, event, true);
    reader_finish(reader, event, event->outcome != OUTCOME_UNSENT);
}

static void turn_away(struct reader *reader, struct event *event)
{
    reader->pipeline->writers[event->writer].turned_away_received++;
    bool current = batch_is_current(reader->pipeline, event->batch);
    if (current && reader->config->source.store->park) {
        parking_enqueue(reader, event);
        return;
    }
    if (current && event->outcome == OUTCOME_REJECTED && failure_take(reader, event))
        return;
    if (current && event->outcome == OUTCOME_REJECTED) {
        struct error error;
        error_set(&error, true, "event %" PRId64 " (message id %.*s) cannot be sent%s: %s",
                  event->id, SLICE_SHOWN(event->message_id), event->dead ? " as a dead letter" : "",
                  event->reason);
        reader_fail(reader, &error);
    }
    event->outcome = OUTCOME_UNSENT;
    reader_conclude(reader, event);
}

/* Prefetches what it takes to conclude the event, which may be null. Returns the next. */
static const struct event *look_ahead(const struct reader *reader, const struct event *event)
{
    if (!event)
        return NULL;
    event_prefetch(event->next);
    map_prefetch(&reader->screen.firsts, event->id_hash);
    return event->next;
}

void reader_receive(struct stage *stage, struct chain events)
{
    struct reader *reader = container_of(stage, struct reader, stage);
    if (reader->state == READER_CLOSED)
        return;
    size_t stored = 0;
    const struct event *ahead = events.first;
    for (size_t i = 0; i < LOOK_AHEAD_EVENTS; i++)
        ahead = look_ahead(reader, ahead);
    for (struct event *event; (event = chain_pop(&events));) {
        ahead = look_ahead(reader, ahead);
        stored += event->outcome == OUTCOME_STORED && !event->dead;
        if (event->outcome == OUTCOME_STORED && event->dead)
            reader_count(&reader->dead_letters);
        if (event->outcome == OUTCOME_DROPPED)
            reader_count(&reader->skipped);
        if (event->batch->round)
            parking_receive(reader, event);
        else if (event->outcome == OUTCOME_REJECTED || event->outcome == OUTCOME_HELD)
            turn_away(reader, event);
        else
            reader_conclude(reader, event);
    }
    atomic_fetch_add(&reader->delivered, stored);
    lifecycle_progress(reader, true);
}
