/* A writer feeds one sink instance through its key gate, and sends outcomes home to the reader. */
#include <inttypes.h>

#include "engine/stages.h"

struct core *writer_core(const struct writer *writer)
{
    return writer->stage.core;
}

const struct log *writer_log(const struct writer *writer)
{
    return &writer->pipeline->log;
}

const struct sink_config *writer_config(const struct writer *writer)
{
    return writer->config;
}

void writer_ready(struct writer *writer)
{
    struct pipeline *pipeline = writer->pipeline;
    core_post(writer->stage.core, &writer->send_task);
    if (writer->ready)
        return;
    writer->ready = true;
    atomic_fetch_add(&pipeline->writers_ready, 1);
    core_post(pipeline->reader.stage.core, &pipeline->reader.sinks_task);
}

void writer_fail(struct writer *writer, const struct error *error)
{
    struct pipeline *pipeline = writer->pipeline;
    /* All shards of a sink fail alike, and one line is enough. */
    if (!atomic_exchange(&pipeline->sink_failed, true))
        log_error(&pipeline->log, "%s", error->text);
    core_post(pipeline->reader.stage.core, &pipeline->reader.sinks_task);
    writer->failed = true;
    core_post(writer->stage.core, &writer->send_task);
}

static void finish(struct writer *writer, struct event *event, enum outcome outcome)
{
    event->outcome = outcome;
    if (outcome == OUTCOME_REJECTED)
        gate_hold(&writer->gate, event);
    gate_leave(&writer->gate, event);
    port_send(&writer->to_reader, event);
}

struct event *writer_next(struct writer *writer)
{
    /* Relaxed: the epoch only grows, so once an event is stale here, all later ones of that epoch
     * are too. A late view of it only sends a duplicate. */
    uint32_t epoch = atomic_load_explicit(&writer->pipeline->epoch, memory_order_relaxed);
    for (struct event *event; (event = gate_pass(&writer->gate));) {
        if (event->batch->epoch != epoch)
            finish(writer, event, OUTCOME_STALE);
        else if (writer->failed || gate_holds(&writer->gate, event))
            finish(writer, event, OUTCOME_HELD);
        else if (event->outcome == OUTCOME_REJECTED)
            finish(writer, event, OUTCOME_REJECTED);
        else
            return event;
    }
    return NULL;
}

static void send_soon(struct writer *writer)
{
    if (gate_has_events(&writer->gate) &&
        !atomic_load_explicit(&writer->send_task.posted, memory_order_relaxed))
        core_post(writer->stage.core, &writer->send_task);
}

void writer_stored(struct writer *writer, struct event *event)
{
    finish(writer, event, OUTCOME_STORED);
    send_soon(writer);
}

void writer_rejected(struct writer *writer, struct event *event, const char *reason)
{
    event_reject(event, &event->batch->arenas[writer->arena], reason);
    finish(writer, event, OUTCOME_REJECTED);
    send_soon(writer);
}

void writer_unknown(struct writer *writer, struct event *event)
{
    gate_put_back(&writer->gate, event);
    send_soon(writer);
}

void writer_deferred(struct writer *writer, struct event *event)
{
    chain_push(&writer->deferred, event);
    send_soon(writer);
    if (timer_is_set(&writer->deferral_timer))
        return;
    struct core *core = writer->stage.core;
    int64_t now_us = core_now_us(core);
    if (now_us - writer->deferral_timer.due_us > writer->deferral.ceiling_us)
        backoff_reset(&writer->deferral);
    timer_set(core, &writer->deferral_timer, backoff_next_us(&writer->deferral));
    if (log_limit_allows(&writer->deferral_log, now_us))
        log_warning(writer_log(writer),
                    "%s did not take event %" PRId64 ", as when a queue is full; retrying",
                    writer->config->label, event->id);
}

static void retry_deferred(struct timer *timer)
{
    struct writer *writer = container_of(timer, struct writer, deferral_timer);
    for (struct event *event; (event = chain_pop(&writer->deferred));)
        writer_unknown(writer, event);
}

static void receive(struct stage *stage, struct chain events)
{
    struct writer *writer = container_of(stage, struct writer, stage);
    gate_enter(&writer->gate, events);
    send_soon(writer);
}

static void send_events(struct task *task)
{
    struct writer *writer = container_of(task, struct writer, send_task);
    if (writer->failed)
        writer_next(writer); /* turns them all away */
    else if (writer->sink)
        writer->config->type->send(writer->sink);
}

static void open_sink(struct task *task)
{
    struct writer *writer = container_of(task, struct writer, open_task);
    writer->deferral.seed = rand_r(&writer->stage.core->seed);
    writer->sink = writer->config->type->open(writer);
}

static void close_sink(struct task *task)
{
    struct writer *writer = container_of(task, struct writer, close_task);
    struct pipeline *pipeline = writer->pipeline;
    writer->config->type->close(writer->sink);
    writer->sink = NULL;
    timer_cancel(&writer->deferral_timer);
    if (atomic_fetch_sub(&pipeline->writers_open, 1) == 1) {
        atomic_store(&pipeline->result, pipeline->reader.result);
        pipeline->host.finished(pipeline->host.context);
    }
}

void writer_init(struct writer *writer, struct pipeline *pipeline, struct core *core, size_t arena,
                 const struct sink_config *config)
{
    *writer = (struct writer){
        .stage = {.core = core, .receive = receive},
        .pipeline = pipeline,
        .config = config,
        .arena = arena,
        .gate.exclusive = config->one_per_key,
        .to_reader = {.core = core, .to = &pipeline->reader.stage},
        .deferral = {.first_us = 10 * MILLISECOND, .ceiling_us = 500 * MILLISECOND},
        .deferral_timer.fire = retry_deferred,
        .open_task.run = open_sink,
        .send_task.run = send_events,
        .close_task.run = close_sink,
    };
}
