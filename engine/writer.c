/* A writer feeds one sink instance through its key gate, and sends outcomes home to the reader. */
#include <inttypes.h>

#include "base/backoff.h"
#include "engine/stages.h"

#define DEFERRAL_FIRST_US (10 * MILLISECOND)
#define DEFERRAL_MAX_US (500 * MILLISECOND)
/* Delays that end this close together end at once, since each end scans all of them. */
#define DELAY_SLACK_US (5 * MILLISECOND)
#define STALL_US (250 * MILLISECOND)
/* After a destination has used up an event's attempts, others are not even sent for this long. */
#define CERTAIN_US (500 * MILLISECOND)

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

bool writer_is_first_shard(const struct writer *writer)
{
    return writer == writer->pipeline->writers || writer[-1].config != writer->config;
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
    atomic_store(&pipeline->sink_failed, true);
    if (!atomic_exchange(&pipeline->failure_logged, true))
        log_error(&pipeline->log, "%s", error->text);
    core_post(pipeline->reader.stage.core, &pipeline->reader.sinks_task);
    writer->failed = true;
    core_post(writer->stage.core, &writer->send_task);
}

/* Holds are loaded afresh after each rewind, since events on their way to the store were dropped.
 */
static bool is_current(struct writer *writer, const struct event *event)
{
    uint32_t epoch = pipeline_epoch(writer->pipeline);
    if (writer->epoch != epoch)
        holds_clear(&writer->holds);
    writer->epoch = epoch;
    return event->batch->epoch == epoch;
}

static void finish(struct writer *writer, struct event *event, enum outcome outcome)
{
    event->outcome = outcome;
    bool turned_away = outcome == OUTCOME_REJECTED || outcome == OUTCOME_HELD;
    bool holds = writer->pipeline->config->on_failure == FAILURE_HOLD || event->dead;
    if (holds && (turned_away || outcome == OUTCOME_PARKED))
        holds_add(&writer->holds, event);
    writer->turned_away += turned_away && !event->batch->round;
    gate_leave(&writer->gate, event);
    if (event->swollen)
        worker_relieve(writer->pipeline, event);
    port_send(&writer->to_reader, event);
}

static struct arena *arena_for(const struct writer *writer, const struct event *event)
{
    return &event->batch->arenas[writer->arena];
}

/* Returns OUTCOME_PENDING if the event is to be sent. */
static enum outcome judge(struct writer *writer, struct event *event)
{
    if (!is_current(writer, event) || writer->failed)
        return OUTCOME_UNSENT;
    if (event->outcome != OUTCOME_PARKED && holds_cover(&writer->holds, event))
        return OUTCOME_HELD;
    if (holds_find_destination(&writer->holds, event))
        event->suspect = true;
    return event->outcome;
}

const char *writer_known_rejection(const struct writer *writer, const struct event *event)
{
    const struct bad_destination *bad = holds_find_destination(&writer->holds, event);
    return bad && core_now_us(writer->stage.core) < bad->certain_until_us ? bad->reason : NULL;
}

struct event *writer_next(struct writer *writer)
{
    for (struct event *event; (event = gate_pass(&writer->gate));) {
        enum outcome outcome = judge(writer, event);
        if (outcome == OUTCOME_PENDING)
            return event;
        finish(writer, event, outcome);
    }
    return NULL;
}

static void send_soon(struct writer *writer)
{
    if (gate_has_events(&writer->gate) &&
        !atomic_load_explicit(&writer->send_task.posted, memory_order_relaxed))
        core_post(writer->stage.core, &writer->send_task);
}

static void succeed(struct writer *writer, struct event *event, enum outcome outcome)
{
    if ((event->batch->round || event->suspect) && is_current(writer, event))
        holds_note_success(&writer->holds, event);
    writer->progressed = true;
    finish(writer, event, outcome);
    send_soon(writer);
}

void writer_prefetch(const struct writer *writer, const struct event *event)
{
    map_prefetch(&writer->gate.current, event->key_hash);
}

void writer_stored(struct writer *writer, struct event *event)
{
    succeed(writer, event, OUTCOME_STORED);
}

void writer_dropped(struct writer *writer, struct event *event, const char *kind)
{
    if (log_limit_allows(&writer->drop_log, core_now_us(writer->stage.core), LOG_REPEAT_US))
        log_warning(writer_log(writer),
                    "%s: dropping %s, such as %" PRId64 " (topic %.*s, type %.*s)",
                    writer->config->label, kind, event->id, SLICE_SHOWN(event->topic),
                    SLICE_SHOWN(event->type.data ? event->type : SLICE("none")));
    succeed(writer, event, OUTCOME_DROPPED);
}

void writer_unknown(struct writer *writer, struct event *event)
{
    gate_put_back(&writer->gate, event);
    send_soon(writer);
}

static void delay(struct writer *writer, struct event *event, int64_t delay_us)
{
    struct core *core = writer->stage.core;
    struct timer *timer = &writer->delay_timer;
    event->due_us = core_now_us(core) + delay_us;
    chain_push(&writer->delayed, event);
    if (!timer_is_set(timer) || event->due_us + DELAY_SLACK_US < timer->due_us)
        timer_set(core, timer, MIN(delay_us, STALL_US));
    send_soon(writer);
}

static bool lacks_room(const struct pipeline *pipeline)
{
    bool lacks = atomic_load_explicit(&pipeline->reader.starved, memory_order_relaxed);
    for (int64_t i = 0; i < pipeline->config->shards; i++)
        lacks |= worker_is_full(&pipeline->workers[i]);
    return lacks;
}

/* Events that wait for another attempt keep their buffers, and so do those behind them. Rather than
 * hold up all other keys, they give up their attempts. */
static bool delays_stall_the_pipeline(struct writer *writer, int64_t now_us)
{
    if (writer->progressed || !lacks_room(writer->pipeline))
        writer->stalled_since_us = 0;
    else if (!writer->stalled_since_us)
        writer->stalled_since_us = now_us;
    writer->progressed = false;
    return writer->stalled_since_us && now_us - writer->stalled_since_us >= STALL_US;
}

static void end_delays(struct timer *timer)
{
    struct writer *writer = container_of(timer, struct writer, delay_timer);
    int64_t now_us = core_now_us(writer->stage.core);
    bool stalled = delays_stall_the_pipeline(writer, now_us);
    struct chain delayed = chain_take(&writer->delayed);
    for (struct event *event; (event = chain_pop(&delayed));) {
        /* Only a rejected event has a reason. A deferred one is never parked. */
        if (stalled && event->reason)
            event->outcome = OUTCOME_REJECTED;
        if (event->due_us <= now_us || event->outcome == OUTCOME_REJECTED)
            writer_unknown(writer, event);
        else
            delay(writer, event, MAX(event->due_us - now_us, DELAY_SLACK_US));
    }
}

/* A parked event has a schedule of its own, in the store. */
static bool has_attempts_left(const struct writer *writer, const struct event *event)
{
    return !event->batch->round && event->rejections + 1 < writer->pipeline->config->retry.attempts;
}

void writer_rejected(struct writer *writer, struct event *event, enum blame blame,
                     const char *reason)
{
    const struct retry_policy *policy = &writer->pipeline->config->retry;
    /* Before anything can clear the holds, which may own the text. */
    if (!event->reason || strcmp(event->reason, reason) != 0)
        event->reason = arena_copy_text(arena_for(writer, event), reason);
    bool current = is_current(writer, event);
    if (current && !gate_block(&writer->gate, event)) {
        writer_unknown(writer, event);
        return;
    }
    bool again = blame != BLAME_KNOWN && has_attempts_left(writer, event);
    if (current && blame == BLAME_DESTINATION)
        holds_add_destination(&writer->holds, event, reason,
                              again ? 0 : core_now_us(writer->stage.core) + CERTAIN_US);
    if (current && again) {
        delay(writer, event,
              backoff_grown_us(policy->delay_us, policy->backoff, event->rejections++, HOUR));
        return;
    }
    event->outcome = OUTCOME_REJECTED;
    finish(writer, event, judge(writer, event));
    send_soon(writer);
}

void writer_postponed(struct writer *writer, struct event *event, int64_t delay_us)
{
    event->reason = NULL;
    delay(writer, event, delay_us);
}

void writer_deferred(struct writer *writer, struct event *event)
{
    /* It is parked already, and waiting here would hold up the retries of all other keys. */
    if (event->batch->round) {
        writer_rejected(writer, event, BLAME_EVENT,
                        "the broker did not take it, as when a queue is full");
        return;
    }
    if (log_limit_allows(&writer->deferral_log, core_now_us(writer->stage.core), LOG_REPEAT_US))
        log_warning(writer_log(writer),
                    "%s did not take event %" PRId64 ", as when a queue is full; retrying",
                    writer->config->label, event->id);
    writer_postponed(writer, event,
                     backoff_grown_us(DEFERRAL_FIRST_US, 2, event->deferrals++, DEFERRAL_MAX_US));
}

/* Keys stay held when an operator discards their last events. Once the store is empty they go. */
static void drop_stale_holds(struct task *task)
{
    struct writer *writer = container_of(task, struct writer, resolved_task);
    if (atomic_load(&writer->turned_away_resolved) == writer->turned_away)
        holds_clear(&writer->holds);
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
    writer->sink = writer->config->type->open(writer);
}

static void close_sink(struct task *task)
{
    struct writer *writer = container_of(task, struct writer, close_task);
    struct pipeline *pipeline = writer->pipeline;
    writer->config->type->close(writer->sink);
    writer->sink = NULL;
    timer_cancel(&writer->delay_timer);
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
        .delay_timer.fire = end_delays,
        .resolved_task.run = drop_stale_holds,
        .open_task.run = open_sink,
        .send_task.run = send_events,
        .close_task.run = close_sink,
    };
}
