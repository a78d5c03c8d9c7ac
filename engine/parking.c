/* Moves events that writers turn away into the store, and sends them again from there.
 *
 * They come back from a writer in order and are parked in that order, so the store always has the
 * first few of a key. One settles only when its parking is durable.
 *
 * Parked events travel in rounds: fetch some, send them the usual way, record what became of them.
 * Rounds have a pool of their own, so that they go on when live events fill the buffer. The first
 * rounds after a claim send nothing, and only make the writers hold the keys. */
#include <inttypes.h>

#include "engine/stages.h"

#define ROUND_INTERVAL_US (500 * MILLISECOND)
#define CHASE_US (250 * MILLISECOND)
#define PARK_BYTES_MAX (1 * MIB)

enum {
    PARK_EVENTS_MAX = 2000, /* in one call */
};

static const struct store_type *store_of(const struct reader *reader)
{
    return reader->config->source.store;
}

static int64_t now_us(const struct reader *reader)
{
    return core_now_us(reader->stage.core);
}

static bool is_stopping(const struct reader *reader)
{
    return reader->result != PIPELINE_RUNNING;
}

static bool ends_drain(const struct reader *reader)
{
    return reader->state == READER_FLUSHING && !is_stopping(reader) && reader->in_flight == 0;
}

void parking_enqueue(struct reader *reader, struct event *event)
{
    chain_push(&reader->parking.queue, event);
    reader->parking.queue_length++;
}

static void finish_queued(struct reader *reader, size_t count, bool settled)
{
    reader->parking.queue_length -= count;
    while (count--)
        reader_finish(reader, chain_pop(&reader->parking.queue), settled);
}

static void log_parked(struct reader *reader, size_t count)
{
    struct parking *parking = &reader->parking;
    const struct event *event = parking->queue.first;
    for (; count && event->outcome != OUTCOME_REJECTED; count--)
        event = event->next;
    if (count && log_limit_allows(&parking->park_log, now_us(reader), SECOND))
        log_warning(reader_log(reader),
                    "parked event %" PRId64 " (message id %.*s): %s; it is retried by itself, and "
                    "%" PRId64 " are parked in all",
                    event->id, SLICE_SHOWN(event->message_id), event->reason,
                    (int64_t)parking->total);
}

void parking_parked(struct reader *reader, size_t count, int64_t total)
{
    struct parking *parking = &reader->parking;
    parking->total = total;
    parking->full = count < parking->offered;
    parking->offered = 0;
    parking->exhausted &= count == 0;
    log_parked(reader, count);
    finish_queued(reader, count, true);
    if (parking->full && log_limit_allows(&parking->full_log, now_us(reader), LOG_REPEAT_US))
        log_warning(
            reader_log(reader),
            "waiting, because parking is full with %" PRId64 " events; fix their cause, "
            "discard them with `baton parked discard`, or raise park_limit and park_limit_size",
            total);
    lifecycle_progress(reader, count);
}

static void release_if_done(struct parking *parking, struct batch *batch)
{
    if (batch && batch->pending == 0 && batch != parking->batch)
        batch_release(&parking->pool, batch);
}

static void close_batch(struct parking *parking)
{
    struct batch *batch = parking->batch;
    parking->batch = NULL;
    release_if_done(parking, batch);
}

static void forget(struct parking *parking, struct event *event)
{
    event->batch->pending--;
    release_if_done(parking, event->batch);
}

static void end_round(struct parking *parking)
{
    close_batch(parking);
    for (struct event *event; (event = chain_pop(&parking->results));)
        forget(parking, event);
    parking->stage = ROUND_NONE;
}

static void begin_round(struct reader *reader, enum fetch fetch)
{
    struct parking *parking = &reader->parking;
    timer_cancel(&parking->timer);
    parking->round = MAX(parking->round + 1, 1);
    parking->stage = ROUND_FETCHING;
    parking->fetch = fetch;
    parking->fetched = parking->outstanding = parking->delivered = 0;
    store_of(reader)->fetch(reader->store, fetch);
}

struct event *parking_add(struct reader *reader, size_t size)
{
    struct parking *parking = &reader->parking;
    struct event *event = parking->batch ? batch_add(parking->batch, size) : NULL;
    if (event)
        return event;
    close_batch(parking);
    parking->batch = batch_take(&parking->pool, size);
    parking->batch->epoch = pipeline_epoch(reader->pipeline);
    parking->batch->round = parking->round;
    return batch_add(parking->batch, size);
}

void parking_submit(struct reader *reader, struct event *event)
{
    struct parking *parking = &reader->parking;
    if (parking->fetch == FETCH_ALL)
        event->outcome = OUTCOME_PARKED;
    /* Until some get through they will most likely fail, and must not take live events with them.
     */
    event->suspect = !parking->recovering;
    parking->fetched++;
    parking->outstanding++;
    reader_dispatch(reader, event);
}

void parking_fetched(struct reader *reader)
{
    reader->parking.stage = ROUND_SENDING;
    lifecycle_progress(reader, false);
}

void parking_receive(struct reader *reader, struct event *event)
{
    struct parking *parking = &reader->parking;
    if (!batch_is_current(reader->pipeline, event->batch)) {
        forget(parking, event);
        return;
    }
    chain_push(&parking->results, event);
    parking->outstanding--;
    parking->delivered += event->outcome == OUTCOME_STORED || event->outcome == OUTCOME_DROPPED;
}

/* A busy key is never free of parked events, since new ones join during each round. So when only
 * that tail is left, reading pauses for a moment, and the rounds catch up. */
static void update_chase(struct reader *reader)
{
    struct parking *parking = &reader->parking;
    struct timer *chase = &parking->chase;
    bool tail = parking->delivered && parking->fetched < FETCH_EVENTS_MAX;
    if (tail && parking->recovering && now_us(reader) - chase->due_us > 4 * CHASE_US)
        timer_set(reader->stage.core, chase, CHASE_US);
    else if (parking->fetched == 0 && reader->in_flight == 0)
        timer_cancel(chase);
}

static void end_chase(struct timer *timer)
{
    lifecycle_progress(container_of(timer, struct reader, parking.chase), false);
}

static void tell_writers_all_is_resolved(struct reader *reader)
{
    for (size_t i = 0; i < reader->pipeline->writer_count; i++) {
        struct writer *writer = &reader->pipeline->writers[i];
        atomic_store(&writer->turned_away_resolved, writer->turned_away_received);
        core_post(writer->stage.core, &writer->resolved_task);
    }
}

static void after_retries(struct reader *reader)
{
    struct parking *parking = &reader->parking;
    parking->unreported += parking->delivered;
    if (parking->unreported &&
        (parking->total == 0 ||
         log_limit_allows(&parking->delivery_log, now_us(reader), 5 * SECOND))) {
        log_info(reader_log(reader), "delivered %zu parked events; %" PRId64 " remain",
                 parking->unreported, (int64_t)parking->total);
        parking->unreported = 0;
    }
    /* A stop at the limit leaves events unparked. Later ones must then stay held, and unparked too.
     */
    if (is_stopping(reader))
        return;
    if (parking->total == 0 && parking->queue_length == 0)
        tell_writers_all_is_resolved(reader);
    update_chase(reader);
    parking->recovering = parking->delivered;
    parking->exhausted = parking->fetch == FETCH_PROMISING && parking->fetched == 0;
    parking->full = false; /* there may be room now */
    /* Rounds that deliver nothing are spaced out, however many keys are due. */
    parking->round_due = parking->recovering || timer_is_set(&parking->chase);
}

void parking_recorded(struct reader *reader, int64_t total)
{
    struct parking *parking = &reader->parking;
    parking->total = total;
    end_round(parking);
    if (parking->fetch != FETCH_ALL)
        after_retries(reader);
    else if (parking->fetched == 0)
        lifecycle_loaded(reader);
    lifecycle_progress(reader, false);
}

void parking_load(struct reader *reader)
{
    reader->parking.round_due = reader->parking.total;
    if (reader->parking.total)
        begin_round(reader, FETCH_ALL);
    else
        lifecycle_loaded(reader);
}

/* Events with an origin travel to the store whole, so their size counts too. */
static size_t count_for_one_call(const struct parking *parking)
{
    size_t count = 0;
    size_t bytes = 0;
    for (const struct event *event = parking->queue.first;
         event && count < PARK_EVENTS_MAX && bytes < PARK_BYTES_MAX; event = event->next) {
        count++;
        bytes += event->origin ? event->payload.size : 0;
    }
    return count;
}

static void park_queue(struct reader *reader)
{
    struct parking *parking = &reader->parking;
    if (parking->offered || parking->queue_length == 0)
        return;
    if (parking->full && is_stopping(reader)) {
        finish_queued(reader, parking->queue_length, false);
    } else if (!parking->full) {
        parking->offered = count_for_one_call(parking);
        store_of(reader)->park(reader->store, parking->queue.first, parking->offered);
    }
}

void parking_proceed(struct reader *reader)
{
    struct parking *parking = &reader->parking;
    park_queue(reader);
    if (parking->stage == ROUND_SENDING && parking->outstanding == 0) {
        parking->stage = ROUND_RECORDING;
        store_of(reader)->record(reader->store, parking->fetch, parking->results.first);
    }
    if (parking->stage != ROUND_NONE || is_stopping(reader) || reader->state < READER_LOADING)
        return;
    if (reader->state == READER_LOADING)
        begin_round(reader, FETCH_ALL);
    else if (ends_drain(reader) && parking->total && !parking->exhausted)
        begin_round(reader, FETCH_PROMISING);
    else if (parking->round_due && !ends_drain(reader))
        begin_round(reader, FETCH_DUE);
    else if ((parking->total || parking->full) && !timer_is_set(&parking->timer))
        timer_set(reader->stage.core, &parking->timer, ROUND_INTERVAL_US);
}

bool parking_is_busy(const struct reader *reader)
{
    return reader->parking.stage != ROUND_NONE && reader->parking.fetch != FETCH_ALL;
}

static void on_round_due(struct timer *timer)
{
    struct reader *reader = container_of(timer, struct reader, parking.timer);
    reader->parking.round_due = true;
    lifecycle_progress(reader, false);
}

void parking_rewind(struct reader *reader)
{
    struct parking *parking = &reader->parking;
    finish_queued(reader, parking->queue_length, false);
    end_round(parking);
    timer_cancel(&parking->timer);
    parking->offered = 0;
    timer_cancel(&parking->chase);
    parking->full = parking->recovering = parking->exhausted = false;
}

void parking_init(struct reader *reader)
{
    reader->parking.pool.bytes_max = SIZE_MAX / 2;
    reader->parking.timer.fire = on_round_due;
    reader->parking.chase.fire = end_chase;
}
