#include "io/handlers/trip.h"

#include "base/public.h"
#include "base/timestamp.h"
#include "engine/message.h"

static inline struct slice header_or(const struct event *event, struct slice name,
                                     struct slice fallback)
{
    struct slice value = event_header(event, name);
    return value.data ? value : fallback;
}

struct slice trip_entity(const struct event *event)
{
    return header_or(event, SLICE("entity_type"), event->topic);
}

static unsigned change_of(const struct event *event)
{
    struct slice name = header_or(event, SLICE("change_type"), event->type);
    char lower[sizeof "insert" - 1];
    if (name.size != sizeof lower)
        return 0;
    for (size_t i = 0; i < sizeof lower; i++)
        lower[i] = name.data[i] | ('a' - 'A');
    return memcmp(lower, "insert", sizeof lower) == 0   ? BATON_INSERT
           : memcmp(lower, "update", sizeof lower) == 0 ? BATON_UPDATE
           : memcmp(lower, "delete", sizeof lower) == 0 ? BATON_DELETE
                                                        : 0;
}

static void describe(struct trip *trip, const struct event *event, struct baton_delivery *delivery)
{
    struct message message = message_of(event);
    if (message.header_count > trip->header_capacity) {
        trip->header_capacity = 2 * message.header_count;
        trip->headers = reallocate(trip->headers, trip->header_capacity * sizeof *trip->headers);
    }
    for (size_t i = 0; i < message.header_count; i++)
        trip->headers[i] = (struct baton_header){public_bytes(message.headers[i].name),
                                                 public_bytes(message.headers[i].value)};
    *delivery = (struct baton_delivery){
        .event = {.id = public_bytes(event->message_id),
                  .topic = public_bytes(event->topic),
                  .key = public_bytes(event->key),
                  .type = public_bytes(event->type),
                  .payload = public_bytes(message.body),
                  .headers = trip->headers,
                  .header_count = message.header_count,
                  .time_us = event->time_us},
        .entity_type = public_bytes(trip_entity(event)),
        .entity_id = public_bytes(header_or(event, SLICE("entity_id"), event->key)),
        .change = change_of(event),
    };
}

/* What becomes of an event if this is its only handler, and nothing fails. */
static enum fate match(const struct handler *handler, struct slice entity, unsigned change)
{
    if (!handler_takes_entity(handler, entity))
        return FATE_UNKNOWN;
    return !handler->changes || handler->changes & change ? FATE_HANDLED : FATE_UNWANTED;
}

static struct caller *caller_of(struct trip *trip, const struct handler *handler)
{
    struct caller **caller = &trip->callers[handler - trip->roster->handlers];
    if (!*caller)
        *caller = caller_open(&handler->webhook, &trip->cancelled);
    return *caller;
}

static bool call(struct trip *trip, const struct handler *handler,
                 const struct baton_delivery *delivery)
{
    struct answer *answer = &trip->answer;
    answer->retry_after_us = 0;
    answer->reason.text[0] = '\0';
    if (handler->callback)
        answer->verdict = handler->callback(handler->context, delivery, &answer->reason);
    else
        caller_post(caller_of(trip, handler), delivery, answer);
    return answer->verdict == BATON_HANDLED;
}

static bool handle(struct trip *trip, size_t index)
{
    const struct roster *roster = trip->roster;
    const struct event *event = trip->events[index];
    struct baton_delivery delivery;
    describe(trip, event, &delivery);
    struct slice entity = public_slice(delivery.entity_type);
    bool resumes = trip->resumes[index];
    enum fate best = FATE_UNKNOWN;
    for (const struct handler *handler = resumes ? event->place : roster->handlers;
         handler < roster->handlers + roster->handler_count; handler++) {
        enum fate fate = match(handler, entity, delivery.change);
        best = MIN(best, fate);
        delivery.attempt = resumes ? trip_attempt(event, handler) : 1;
        if (fate == FATE_HANDLED && !call(trip, handler, &delivery)) {
            trip->failed = handler;
            return false;
        }
    }
    trip->fates[index] = best;
    return true;
}

/* All but its first cache line, which the core would have to win back in order to report it. */
static void prefetch(const struct event *event)
{
    for (size_t offset = CACHE_LINE_BYTES; offset < sizeof *event + CACHE_LINE_BYTES;
         offset += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)event + offset);
}

static void handle_singly(struct trip *trip)
{
    /* Release: a core that recalls the trip may report all that came before this claim. */
    while (atomic_fetch_add_explicit(&trip->claimed, 1, memory_order_release) < trip->count) {
        size_t index = trip->finished;
        if (index + TRIP_LOOK_AHEAD < trip->count)
            prefetch(trip->events[index + TRIP_LOOK_AHEAD]);
        if (!handle(trip, index))
            return;
        trip->finished++;
    }
}

static void handle_together(struct trip *trip)
{
    const struct handler *handler = trip->roster->handlers;
    struct caller *caller = caller_of(trip, handler);
    bool ok = true;
    for (size_t i = 0; ok && i < trip->count; i++) {
        const struct event *event = trip->events[i];
        trip->fates[i] = match(handler, trip_entity(event), change_of(event));
        ok = trip->fates[i] != FATE_HANDLED || caller_add(caller, event, &trip->answer);
    }
    if (ok)
        caller_post_batch(caller, &trip->answer);
    if (trip->answer.verdict == BATON_HANDLED)
        trip->finished = trip->count;
    else
        trip->failed = handler;
}

static void run(struct job *job)
{
    struct trip *trip = container_of(job, struct trip, job);
    int64_t start_us = timestamp_monotonic_us();
    trip->finished = 0;
    trip->failed = NULL;
    if (roster_batch(trip->roster))
        handle_together(trip);
    else
        handle_singly(trip);
    trip->took_us = timestamp_monotonic_us() - start_us;
}

size_t trip_recall(struct trip *trip)
{
    size_t claimed = atomic_exchange(&trip->claimed, trip->count);
    return MIN(claimed, trip->count);
}

static void discard(struct job *job)
{
    trip_free(container_of(job, struct trip, job));
}

struct trip *trip_create(const struct roster *roster)
{
    struct trip *trip =
        allocate_aligned(sizeof *trip + roster->handler_count * sizeof *trip->callers);
    trip->roster = roster;
    trip->job.run = run;
    trip->job.discard = discard;
    return trip;
}

void trip_free(struct trip *trip)
{
    for (size_t i = 0; i < trip->roster->handler_count; i++)
        if (trip->callers[i])
            caller_close(trip->callers[i]);
    free(trip->headers);
    free(trip);
}
