/* The reader's data path: it gives a source room for events, routes them to the codec workers, and
 * settles them when they come back. */
#include <inttypes.h>

#include "engine/stages.h"

enum {
    IN_FLIGHT_MIN = 512,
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
    const struct batch_pool *pool = &reader->pool;
    size_t event_bytes = batch_event_bytes(event_size);
    size_t allowed = in_flight_max(reader);
    /* No fetch takes more than a quarter of either limit, so that fetching and sending overlap. */
    wanted = MIN(wanted, MIN(allowed, pool->bytes_max / event_bytes) / 4);
    wanted = MAX(wanted, 1);
    bool fits = coming + wanted <= left_of(allowed, reader->in_flight) &&
                (coming + wanted) * event_bytes <= left_of(pool->bytes_max, pool->bytes_taken);
    return fits || reader->in_flight + coming == 0 ? wanted : 0;
}

static bool is_current(const struct reader *reader, const struct batch *batch)
{
    return batch->epoch == atomic_load_explicit(&reader->pipeline->epoch, memory_order_relaxed);
}

static void retire_if_done(struct reader *reader, struct batch *batch)
{
    if (batch->pending || batch == reader->batch)
        return;
    if (is_current(reader, batch)) {
        /* It stays in the ledger, where it keeps the position from passing its events. */
        if (batch->blocked)
            return;
        ledger_settle(&reader->ledger, &batch->entry);
    }
    batch_release(&reader->pool, batch);
}

void reader_close_batch(struct reader *reader)
{
    struct batch *batch = reader->batch;
    reader->batch = NULL;
    if (batch)
        retire_if_done(reader, batch);
}

void reader_mark(struct reader *reader)
{
    ledger_mark(&reader->ledger, reader->config->source.type->position(reader->source));
    reader_close_batch(reader);
}

struct event *reader_add(struct reader *reader, size_t size)
{
    struct event *event = reader->batch ? batch_add(reader->batch, size) : NULL;
    if (event)
        return event;
    if (reader->batch)
        reader_mark(reader);
    struct batch *batch = reader->batch = batch_take(&reader->pool, size);
    if (!batch)
        return NULL;
    batch->epoch = atomic_load_explicit(&reader->pipeline->epoch, memory_order_relaxed);
    ledger_add(&reader->ledger, &batch->entry);
    return batch_add(batch, size);
}

static void fail_on(struct reader *reader, const struct event *event, const char *reason)
{
    struct error error;
    error_set(&error, true,
              "event %" PRId64
              " (message id %.*s) cannot be sent: %s. Nothing was skipped: fix the "
              "cause or the event, and start again",
              event->id, SLICE_SHOWN(event->message_id), reason);
    reader_fail(reader, &error);
}

static bool route(const struct reader *reader, struct event *event, struct error *error)
{
    const struct pipeline_config *config = reader->config;
    for (size_t i = 0; i < config->sink_count; i++) {
        const struct sink_config *sink = &config->sinks[i];
        if (!route_matches(&sink->route, event->topic))
            continue;
        if (!route_apply(&sink->route, event, &event->batch->arenas[READER_ARENA], error))
            return false;
        event->writer = reader->pipeline->first_writers[i];
        if (!sink->type->single_writer)
            event->writer += route_shard(event->key_hash, config->shards);
        return true;
    }
    return fail(error, "no sink takes its topic \"%.*s\"", SLICE_SHOWN(event->topic));
}

void reader_submit(struct reader *reader, struct event *event)
{
    struct error error;
    if (!route(reader, event, &error)) {
        fail_on(reader, event, error.text);
        return;
    }
    event->batch->pending++;
    reader->in_flight++;
    port_send(&reader->to_workers[route_shard(event->key_hash, reader->config->shards)], event);
}

void reader_expect(struct reader *reader, int64_t count)
{
    atomic_store(&reader->expected, reader->delivered + (int64_t)reader->in_flight + count);
}

void reader_receive(struct stage *stage, struct chain events)
{
    struct reader *reader = container_of(stage, struct reader, stage);
    if (reader->state == READER_CLOSED)
        return;
    const struct source_type *source = reader->config->source.type;
    size_t stored = 0;
    for (struct event *event; (event = chain_pop(&events));) {
        struct batch *batch = event->batch;
        if (event->outcome == OUTCOME_STORED) {
            stored++;
            if (source->settled && is_current(reader, batch))
                source->settled(reader->source, event);
        } else {
            batch->blocked = true;
            if (event->outcome == OUTCOME_REJECTED)
                fail_on(reader, event, event->reason);
        }
        reader->in_flight--;
        batch->pending--;
        retire_if_done(reader, batch);
    }
    atomic_fetch_add(&reader->delivered, stored);
    reader->pace.this_period += stored;
    lifecycle_events_returned(reader);
}
