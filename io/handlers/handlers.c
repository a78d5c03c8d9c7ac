/* Deals events out as trips, up to `concurrency` at a time, and reports what became of them.
 *
 * The exclusive gate keeps each key in order. A trip is sized to take about a millisecond, going
 * by the last one: thousands of events for quick handlers, and one for slow ones. If it takes much
 * longer it is recalled, so that a slow event holds up only its own key. */
#include "io/handlers/handlers.h"

#include <inttypes.h>

#include "base/backoff.h"
#include "base/url.h"
#include "io/handlers/trip.h"

#define TRIP_US MILLISECOND
#define RECALL_US (10 * MILLISECOND)
#define UNAVAILABLE_DELAY_FIRST_US (50 * MILLISECOND)
#define UNAVAILABLE_DELAY_MAX_US (5 * SECOND)
#define BATCH_PAYLOAD_BYTES (512 * KIB)

enum {
    TRIP_GROWTH = 4,
};

struct dispatcher {
    struct writer *writer;
    struct core *core;
    const struct roster *roster;
    struct chain ready; /* they have passed the gate, so no two share a key */
    size_t ready_count;
    size_t trip_size;
    struct timer pause; /* while an endpoint has asked to be left alone */
    struct log_limit failure_log;
    struct log_limit outage_log;
    struct trip *trips[]; /* made as they are needed */
};

static void make_ready(struct dispatcher *dispatcher, struct event *event)
{
    chain_push(&dispatcher->ready, event);
    dispatcher->ready_count++;
}

/* The rest of a run has yet to pass the gate, each once the one before it is reported. Returns
 * false if the gate has turned the event away instead, as after a rewind. */
static bool take_in_hand(struct trip *trip, size_t index)
{
    struct dispatcher *dispatcher = trip->dispatcher;
    if (trip->leads[index])
        return true;
    for (struct event *event; (event = writer_next(dispatcher->writer));) {
        if (event == trip->events[index])
            return true;
        make_ready(dispatcher, event);
    }
    return false;
}

static void report_finished(struct trip *trip, size_t end)
{
    struct writer *writer = trip->dispatcher->writer;
    for (; trip->first < end; trip->first++) {
        struct event *event = trip->events[trip->first];
        enum fate fate = trip->fates[trip->first];
        if (trip->first + TRIP_LOOK_AHEAD < end) {
            writer_prefetch(writer, trip->events[trip->first + TRIP_LOOK_AHEAD / 2]);
            prefetch_for_writing(trip->events[trip->first + TRIP_LOOK_AHEAD]);
            __builtin_prefetch(&trip->events[trip->first + TRIP_LOOK_AHEAD]->routed_key);
        }
        if (!take_in_hand(trip, trip->first))
            continue;
        if (fate == FATE_HANDLED)
            writer_stored(writer, event);
        else
            writer_dropped(writer, event,
                           fate == FATE_UNKNOWN ? "messages of an unknown type"
                                                : "messages without a handler");
    }
}

static void give_back(struct trip *trip, size_t from)
{
    for (size_t i = from; i < trip->end; i++)
        if (trip->leads[i])
            writer_unknown(trip->dispatcher->writer, trip->events[i]);
    trip->end = from;
}

static void pause_for(struct dispatcher *dispatcher, int64_t asked_us)
{
    struct timer *pause = &dispatcher->pause;
    if (asked_us &&
        (!timer_is_set(pause) || pause->due_us < core_now_us(dispatcher->core) + asked_us))
        timer_set(dispatcher->core, pause, asked_us);
}

static void await_handler(struct dispatcher *dispatcher, struct event *event, const char *reason,
                          int64_t asked_us)
{
    struct core *core = dispatcher->core;
    int64_t now_us = core_now_us(core);
    if (log_limit_allows(&dispatcher->outage_log, now_us, LOG_REPEAT_US))
        log_warning(writer_log(dispatcher->writer), "%s; waiting for it", reason);
    int64_t delay_us = backoff_grown_us(UNAVAILABLE_DELAY_FIRST_US, 2, event->deferrals++,
                                        UNAVAILABLE_DELAY_MAX_US);
    pause_for(dispatcher, asked_us);
    writer_postponed(dispatcher->writer, event, asked_us ? asked_us : delay_us);
}

static void report_failure(struct trip *trip, struct event *event)
{
    struct dispatcher *dispatcher = trip->dispatcher;
    const struct handler *handler = trip->failed;
    const struct answer *answer = &trip->answer;
    struct error error;
    error_set(&error, false, "%s: %.*s", handler->label, (int)sizeof answer->reason.text,
              *answer->reason.text ? answer->reason.text : "it failed and gave no reason");
    event->rejections = trip_attempt(event, handler) - 1;
    event->place = (void *)handler;
    /* A parked event has a schedule of its own, and waiting here would hold up other keys'. */
    bool may_wait = !event->batch->round && answer->verdict != BATON_REJECTED;
    if (may_wait && answer->verdict == BATON_UNAVAILABLE) {
        await_handler(dispatcher, event, error.text, answer->retry_after_us);
        return;
    }
    struct retry_policy policy =
        roster_retry_policy(dispatcher->roster, handler, trip_entity(event));
    if (!may_wait || ++event->rejections >= policy.attempts) {
        writer_rejected(dispatcher->writer, event, BLAME_KNOWN, error.text);
        return;
    }
    if (log_limit_allows(&dispatcher->failure_log, core_now_us(dispatcher->core), LOG_REPEAT_US))
        log_warning(writer_log(dispatcher->writer),
                    "retrying event %" PRId64 " after attempt %" PRIu32 " of %" PRId64 ": %s",
                    event->id, event->rejections, policy.attempts, error.text);
    int64_t delay_us =
        backoff_grown_us(policy.delay_us, policy.backoff, event->rejections - 1, HOUR);
    writer_postponed(dispatcher->writer, event, MAX(delay_us, answer->retry_after_us));
}

/* Nothing says which event of a batch was at fault, so each is sent again alone. */
static void report_failed_batch(struct trip *trip)
{
    if (trip->answer.verdict == BATON_UNAVAILABLE) {
        for (size_t i = 0; i < trip->count; i++)
            if (trip->leads[i])
                report_failure(trip, trip->events[i]);
        return;
    }
    for (size_t i = 0; i < trip->count; i++)
        trip->events[i]->suspect = true;
    pause_for(trip->dispatcher, trip->answer.retry_after_us);
    give_back(trip, 0);
}

static void resize(struct dispatcher *dispatcher, size_t finished, int64_t took_us)
{
    size_t fitting = finished * TRIP_US / MAX(took_us, 1);
    size_t most = MIN(dispatcher->trip_size * TRIP_GROWTH, TRIP_EVENTS_MAX);
    if (!roster_batch(dispatcher->roster))
        dispatcher->trip_size = MAX(MIN(fitting, most), 1);
}

static void handlers_send(void *sink);

static void on_return(struct job *job)
{
    struct trip *trip = container_of(job, struct trip, job);
    struct dispatcher *dispatcher = trip->dispatcher;
    size_t finished = trip->finished;
    timer_cancel(&trip->recall_timer);
    trip->is_out = false;
    report_finished(trip, finished);
    if (trip->failed && roster_batch(trip->roster) && trip->count > 1) {
        report_failed_batch(trip);
    } else if (trip->failed) {
        if (take_in_hand(trip, finished))
            report_failure(trip, trip->events[finished]);
        give_back(trip, finished + 1);
    }
    /* Where failures are frequent, a large trip would mostly be given back. */
    resize(dispatcher, finished, trip->failed ? MAX(trip->took_us, TRIP_US) : trip->took_us);
    handlers_send(dispatcher);
}

static void recall(struct timer *timer)
{
    struct trip *trip = container_of(timer, struct trip, recall_timer);
    struct dispatcher *dispatcher = trip->dispatcher;
    /* Then it is the machine that is slow, and another trip would fare no better. */
    if (atomic_load(&trip->claimed) == 0) {
        timer_set(dispatcher->core, timer, RECALL_US);
        return;
    }
    size_t begun = trip_recall(trip);
    /* The run in hand stays whole: once its event passed the gate, a rewind could free it. */
    size_t run = begun - 1;
    while (!trip->leads[run])
        run--;
    report_finished(trip, run);
    give_back(trip, begun);
    resize(dispatcher, begun - 1, RECALL_US);
    handlers_send(dispatcher);
}

/* Whether the gate, having passed the first, would pass this one too. */
static bool may_join(const struct event *event, const struct event *first)
{
    return event->outcome == OUTCOME_PENDING && !event->suspect &&
           event->batch->epoch == first->batch->epoch && event->batch->round == first->batch->round;
}

static void fill(struct dispatcher *dispatcher, struct trip *trip)
{
    bool is_batch = roster_batch(dispatcher->roster);
    size_t count_max = dispatcher->ready.first->suspect ? 1 : dispatcher->trip_size;
    size_t count = 0, bytes = 0;
    struct event *first = NULL, *event = NULL;
    for (; count < count_max; count++) {
        if (event)
            event = event == first ? first->followers.first : event->next;
        if (!event || !may_join(event, first))
            event = first = dispatcher->ready.first;
        if (!event)
            break;
        bytes += is_batch ? event->payload.size : 0;
        if (count && (event->suspect || bytes > BATCH_PAYLOAD_BYTES))
            break;
        if (event == first) {
            chain_pop(&dispatcher->ready);
            dispatcher->ready_count--;
        }
        trip->events[count] = event;
        trip->leads[count] = event == first;
        trip->resumes[count] = event->place;
    }
    trip->count = trip->end = count;
    trip->first = 0;
}

static void start(struct dispatcher *dispatcher, struct trip *trip)
{
    fill(dispatcher, trip);
    trip->is_out = true;
    trip->job.ran = false;
    atomic_store(&trip->claimed, 0);
    if (trip->count > 1 && !roster_batch(dispatcher->roster))
        timer_set(dispatcher->core, &trip->recall_timer, RECALL_US);
    job_start(dispatcher->core, &trip->job);
}

static bool pull(struct dispatcher *dispatcher)
{
    for (struct event *event; dispatcher->ready_count < dispatcher->trip_size &&
                              (event = writer_next(dispatcher->writer));)
        make_ready(dispatcher, event);
    return dispatcher->ready_count;
}

static struct trip *trip_at(struct dispatcher *dispatcher, size_t index)
{
    struct trip *trip = dispatcher->trips[index];
    if (trip)
        return trip;
    trip = dispatcher->trips[index] = trip_create(dispatcher->roster);
    trip->dispatcher = dispatcher;
    trip->job.done = on_return;
    trip->recall_timer.fire = recall;
    return trip;
}

static void handlers_send(void *sink)
{
    struct dispatcher *dispatcher = sink;
    if (timer_is_set(&dispatcher->pause))
        return;
    for (int64_t i = 0; i < dispatcher->roster->concurrency; i++) {
        if (dispatcher->trips[i] && dispatcher->trips[i]->is_out)
            continue;
        if (!pull(dispatcher))
            return;
        start(dispatcher, trip_at(dispatcher, i));
    }
}

static void end_pause(struct timer *timer)
{
    handlers_send(container_of(timer, struct dispatcher, pause));
}

static void *handlers_open(struct writer *writer)
{
    const struct roster *roster = writer_config(writer)->options;
    struct dispatcher *dispatcher =
        allocate(sizeof *dispatcher + roster->concurrency * sizeof *dispatcher->trips);
    dispatcher->writer = writer;
    dispatcher->core = writer_core(writer);
    dispatcher->roster = roster;
    dispatcher->trip_size = MAX(roster_batch(roster), 1);
    dispatcher->pause.fire = end_pause;
    writer_ready(writer);
    return dispatcher;
}

/* A handler that is stuck keeps its trip, and the runtime keeps the events and the settings. */
static void handlers_close(void *sink)
{
    struct dispatcher *dispatcher = sink;
    timer_cancel(&dispatcher->pause);
    for (int64_t i = 0; i < dispatcher->roster->concurrency && dispatcher->trips[i]; i++) {
        struct trip *trip = dispatcher->trips[i];
        timer_cancel(&trip->recall_timer);
        trip_recall(trip);
        atomic_store(&trip->cancelled, true);
        if (trip->is_out)
            job_abandon(&trip->job);
        else
            trip_free(trip);
    }
    free(dispatcher);
}

static bool handlers_accept(const char *url)
{
    return url_has_scheme(url, "http") || url_has_scheme(url, "https") ||
           strcmp(url, ROSTER_URL) == 0;
}

static bool handlers_configure(struct sink_config *config, struct error *error)
{
    struct roster *roster = config->options;
    if (config->wait)
        return setting_fail(config->url, error, "a handler is always waited for; remove wait");
    if (!roster_read(roster, config->url, error))
        return false;
    config->one_per_key = true;
    config->label = roster->handler_count == 1 ? text_copy(roster->handlers[0].label)
                                               : text_format("%zu handlers", roster->handler_count);
    return true;
}

void handlers_inherit(struct sink_config *config, const struct retry_policy *retry)
{
    ((struct roster *)config->options)->retry = *retry;
}

static void handlers_unconfigure(struct sink_config *config)
{
    roster_release(config->options);
}

const struct sink_type handlers_sink = {
    .name = "handlers",
    .url_form = "http[s]://HOST/PATH",
    .wire = WIRE_LINE,
    .accepts = handlers_accept,
    .options = roster_options,
    .options_size = sizeof(struct roster),
    .single_writer = true,
    .configure = handlers_configure,
    .unconfigure = handlers_unconfigure,
    .open = handlers_open,
    .send = handlers_send,
    .close = handlers_close,
};
