/* When a pipeline claims its lease, reads, saves, rewinds and ends. It all runs on the reader's
 * core.
 *
 *     CLAIMING ─▶ AWAITING_SINKS ─▶ LOADING ─▶ READING ─▶ FLUSHING ─▶ RELEASING ─▶ CLOSED
 *         ▲                                                   │
 *         └──────────── a rewind, unless it is stopping ──────┘
 */
#include <inttypes.h>

#include "engine/stages.h"

/* What settled since the last save is sent again after a crash. */
#define SAVE_INTERVAL_US (250 * MILLISECOND)

static bool holds_lease(const struct reader *reader)
{
    return reader->state != READER_CLAIMING && reader->state != READER_CLOSED;
}

static void halt_source(struct reader *reader)
{
    if (reader->state != READER_READING)
        return;
    reader_mark(reader);
    reader->config->source.mode->halt(reader->source);
}

/* The closing itself waits for a task, since the source or the store may be the caller. */
static void close_soon(struct reader *reader)
{
    reader->state = READER_CLOSED;
    timer_cancel(&reader->save_timer);
    timer_cancel(&reader->deadline);
    timer_cancel(&reader->parking.timer);
    timer_cancel(&reader->parking.chase);
    core_post(reader->stage.core, &reader->close_task);
}

static void save(struct reader *reader)
{
    if (reader->saving)
        return;
    timer_cancel(&reader->save_timer);
    reader->saving = true;
    reader->unsaved = false;
    reader->release_sent = reader->state == READER_RELEASING;
    free(reader->saving_position);
    reader->saving_position = slice_copy(slice_of(reader->ledger.safe_position));
    reader->config->source.store->save(reader->store, reader->saving_position,
                                       reader->release_sent);
}

/* Saving also renews the lease, so it goes on, slowly, when nothing settles. */
static void schedule_save(struct reader *reader)
{
    if (reader->saving)
        return;
    struct core *core = reader->stage.core;
    int64_t delay_us = reader->unsaved ? SAVE_INTERVAL_US : reader->config->lease_us / 3;
    if (!timer_is_set(&reader->save_timer) ||
        reader->save_timer.due_us > core_now_us(core) + delay_us)
        timer_set(core, &reader->save_timer, delay_us);
}

static void save_when_due(struct timer *timer)
{
    save(container_of(timer, struct reader, save_timer));
}

void reader_saved(struct reader *reader)
{
    const struct source_mode *source = reader->config->source.mode;
    reader->saving = false;
    if (source->saved && reader->saving_position)
        source->saved(reader->source, reader->saving_position);
    if (reader->release_sent)
        close_soon(reader);
    else if (reader->state == READER_RELEASING)
        save(reader);
    else if (reader->state == READER_FLUSHING)
        lifecycle_progress(reader, false);
    else if (holds_lease(reader))
        schedule_save(reader);
}

static void release(struct reader *reader)
{
    reader->state = READER_RELEASING;
    save(reader);
}

/* Nothing is in flight. A source may need the claim, or the saved position, to pass that on. */
static void release_if_idle(struct reader *reader)
{
    const struct source_mode *source = reader->config->source.mode;
    const char *position = reader->ledger.safe_position;
    bool unsaved = position && (reader->saving || !reader->saving_position ||
                                strcmp(position, reader->saving_position) != 0);
    if (source->saved && unsaved)
        save(reader);
    else if (!screen_is_busy(reader) && (!source->is_busy || !source->is_busy(reader->source)))
        release(reader);
}

static void flush(struct reader *reader)
{
    halt_source(reader);
    reader->state = READER_FLUSHING;
    lifecycle_progress(reader, false);
}

/* A fifth of the stop timeout is kept for the last save. */
static int64_t last_save_us(const struct reader *reader)
{
    return reader->config->stop_timeout_us / 5;
}

static void miss_deadline(struct timer *timer)
{
    struct reader *reader = container_of(timer, struct reader, deadline);
    if (reader->state == READER_RELEASING) {
        log_warning(reader_log(reader), "the position was not saved in time; the next start "
                                        "repeats what was sent since the last save");
        close_soon(reader);
        return;
    }
    if (reader->in_flight)
        log_warning(reader_log(reader),
                    "%zu events were not acknowledged in time; the next start sends them again",
                    reader->in_flight);
    else
        log_warning(reader_log(reader),
                    "the %s did not record the last deliveries in time; the next start may repeat "
                    "them",
                    screen_is_busy(reader)              ? "deduplication store"
                    : reader->config->source.subscriber ? "source"
                                                        : "database");
    timer_set(reader->stage.core, timer, last_save_us(reader));
    release(reader);
}

static void end_with(struct reader *reader, enum pipeline_result result)
{
    if (reader->state == READER_CLOSED || reader->result == PIPELINE_FAILED)
        return;
    reader->result = result;
    if (reader->state == READER_CLAIMING) {
        close_soon(reader);
        return;
    }
    if (!timer_is_set(&reader->deadline))
        timer_set(reader->stage.core, &reader->deadline,
                  reader->config->stop_timeout_us - last_save_us(reader));
    if (reader->state != READER_RELEASING)
        flush(reader);
}

void reader_fail(struct reader *reader, const struct error *error)
{
    if (!atomic_exchange(&reader->pipeline->failure_logged, true))
        log_error(reader_log(reader), "%s", error->text);
    end_with(reader, PIPELINE_FAILED);
}

void reader_end(struct reader *reader)
{
    if (reader->state == READER_READING)
        flush(reader);
}

static void stop(struct task *task)
{
    end_with(container_of(task, struct reader, stop_task), PIPELINE_STOPPED);
}

void lifecycle_progress(struct reader *reader, bool settled_some)
{
    if (!holds_lease(reader) || reader->state == READER_RELEASING)
        return;
    reader->unsaved |= settled_some;
    schedule_save(reader);
    parking_proceed(reader);
    if (reader->state == READER_READING)
        reader->config->source.mode->resume(reader->source);
    else if (reader->state == READER_FLUSHING && reader->in_flight == 0 && !parking_is_busy(reader))
        release_if_idle(reader);
}

void reader_proceed(struct reader *reader)
{
    lifecycle_progress(reader, false);
}

void reader_rewind(struct reader *reader)
{
    if (!holds_lease(reader))
        return;
    halt_source(reader);
    atomic_fetch_add(&reader->pipeline->epoch, 1);
    if (reader->config->source.mode->rewind)
        reader->config->source.mode->rewind(reader->source);
    /* Blocked batches are freed with the pool: a pipeline that has any is ending. */
    ledger_clear(&reader->ledger);
    parking_rewind(reader);
    screen_rewind(reader);
    if (reader->result != PIPELINE_RUNNING) {
        close_soon(reader);
        return;
    }
    reader->state = READER_CLAIMING;
    reader->saving = reader->unsaved = reader->release_sent = false;
    timer_cancel(&reader->save_timer);
    reader->config->source.store->claim(reader->store);
}

void lifecycle_loaded(struct reader *reader)
{
    if (reader->state != READER_LOADING)
        return;
    reader->state = READER_READING;
    struct claim claim = {.position = reader->claimed_position,
                          .token = reader->claimed_token,
                          .first_id = reader->claimed_first_id};
    reader->config->source.mode->start(reader->source, &claim);
    const struct pipeline_host *host = &reader->pipeline->host;
    if (host->started)
        host->started(host->context);
}

static void start_if_ready(struct reader *reader)
{
    const struct pipeline *pipeline = reader->pipeline;
    if (reader->state != READER_AWAITING_SINKS ||
        atomic_load(&pipeline->writers_ready) < pipeline->writer_count)
        return;
    const struct pipeline_config *config = reader->config;
    if (atomic_load(&pipeline->epoch) == 0)
        log_info(reader_log(reader), "relaying from %s to %s%s", config->source.label,
                 config->sinks[0].label, pipeline_routed_sinks(config) > 1 ? " and others" : "");
    else
        log_info(reader_log(reader), "resuming from the saved position");
    reader->state = READER_LOADING;
    parking_load(reader);
}

void reader_claimed(struct reader *reader, const struct claim *claim)
{
    if (reader->state != READER_CLAIMING)
        return;
    free(reader->claimed_position);
    free(reader->claimed_token);
    reader->claimed_position = slice_copy(slice_of(claim->position));
    reader->claimed_token = slice_copy(slice_of(claim->token));
    reader->claimed_first_id = claim->first_id;
    reader->parking.total = claim->parked;
    reader->state = READER_AWAITING_SINKS;
    schedule_save(reader);
    start_if_ready(reader);
}

static void hear_from_sinks(struct task *task)
{
    struct reader *reader = container_of(task, struct reader, sinks_task);
    if (atomic_load(&reader->pipeline->sink_failed))
        end_with(reader, PIPELINE_FAILED);
    else
        start_if_ready(reader);
}

static void open_all(struct task *task)
{
    struct reader *reader = container_of(task, struct reader, open_task);
    struct pipeline *pipeline = reader->pipeline;
    const struct source_mode *source = reader->config->source.mode;
    for (size_t i = 0; i < pipeline->writer_count; i++)
        core_post(pipeline->writers[i].stage.core, &pipeline->writers[i].open_task);
    screen_open(reader);
    reader->source = source->open(reader);
    reader->store = reader->config->source.store->open(reader);
    reader->config->source.store->claim(reader->store);
}

static void close_all(struct task *task)
{
    struct reader *reader = container_of(task, struct reader, close_task);
    struct pipeline *pipeline = reader->pipeline;
    const struct source_mode *source = reader->config->source.mode;
    source->close(reader->source);
    screen_close(reader);
    reader->config->source.store->close(reader->store);
    /* With no stop and no failure, only the end of a drain leads here. */
    if (reader->result == PIPELINE_RUNNING)
        reader->result = PIPELINE_DRAINED;
    if (reader->result != PIPELINE_FAILED)
        log_info(reader_log(reader), "%s after delivering %" PRId64 " events",
                 reader->result == PIPELINE_DRAINED ? "drained" : "stopped",
                 (int64_t)reader->delivered);
    if (reader->duplicates || reader->dead_letters || reader->skipped)
        log_info(reader_log(reader),
                 "besides: %" PRId64 " duplicates, %" PRId64 " dead letters, %" PRId64 " skipped",
                 (int64_t)reader->duplicates, (int64_t)reader->dead_letters,
                 (int64_t)reader->skipped);
    if (reader->parking.total)
        log_warning(reader_log(reader), "%" PRId64 " events are parked; see `baton parked list`",
                    (int64_t)reader->parking.total);
    for (size_t i = 0; i < pipeline->writer_count; i++)
        core_post(pipeline->writers[i].stage.core, &pipeline->writers[i].close_task);
}

void reader_init(struct reader *reader, struct pipeline *pipeline, struct core *core)
{
    const struct pipeline_config *config = pipeline->config;
    *reader = (struct reader){
        .stage = {.core = core, .receive = reader_receive},
        .pipeline = pipeline,
        .config = config,
        .to_workers = allocate_aligned(config->shards * sizeof(struct port)),
        .pool.bytes_max = config->buffer_bytes,
        .save_timer.fire = save_when_due,
        .deadline.fire = miss_deadline,
        .open_task.run = open_all,
        .sinks_task.run = hear_from_sinks,
        .stop_task.run = stop,
        .close_task.run = close_all,
    };
    parking_init(reader);
    for (int64_t i = 0; i < config->shards; i++)
        reader->to_workers[i] = (struct port){.core = core, .to = &pipeline->workers[i].stage};
}
