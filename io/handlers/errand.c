#include "io/handlers/errand.h"

#include <time.h>

#include "base/public.h"
#include "engine/message.h"

static struct slice header_or(const struct event *event, struct slice name, struct slice fallback)
{
    struct slice value = event_header(event, name);
    return value.data ? value : fallback;
}

struct slice errand_entity(const struct event *event)
{
    return header_or(event, SLICE("entity_type"), event->topic);
}

static unsigned change_of(const struct event *event)
{
    struct slice name = header_or(event, SLICE("change_type"), event->type);
    if (name.size != strlen("insert"))
        return 0;
    return strncasecmp(name.data, "insert", name.size) == 0   ? BATON_INSERT
           : strncasecmp(name.data, "update", name.size) == 0 ? BATON_UPDATE
           : strncasecmp(name.data, "delete", name.size) == 0 ? BATON_DELETE
                                                              : 0;
}

static void describe(struct errand *errand, const struct event *event,
                     struct baton_delivery *delivery)
{
    struct message message = message_of(event);
    if (message.header_count > errand->header_capacity) {
        errand->header_capacity = 2 * message.header_count;
        errand->headers =
            reallocate(errand->headers, errand->header_capacity * sizeof *errand->headers);
    }
    for (size_t i = 0; i < message.header_count; i++)
        errand->headers[i] = (struct baton_header){public_bytes(message.headers[i].name),
                                                   public_bytes(message.headers[i].value)};
    *delivery = (struct baton_delivery){
        .event = {.id = public_bytes(event->message_id),
                  .topic = public_bytes(event->topic),
                  .key = public_bytes(event->key),
                  .type = public_bytes(event->type),
                  .payload = public_bytes(message.body),
                  .headers = errand->headers,
                  .header_count = message.header_count,
                  .time_us = event->time_us},
        .entity_type = public_bytes(errand_entity(event)),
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

static struct client *client_of(struct errand *errand, const struct handler *handler)
{
    struct client **client = &errand->clients[handler - errand->roster->handlers];
    if (!*client)
        *client = client_open(&handler->endpoint, &errand->cancelled);
    return *client;
}

static bool call(struct errand *errand, const struct handler *handler,
                 const struct baton_delivery *delivery)
{
    struct answer *answer = &errand->answer;
    answer->retry_after_us = 0;
    answer->reason.text[0] = '\0';
    if (handler->callback)
        answer->verdict = handler->callback(handler->context, delivery, &answer->reason);
    else
        client_post(client_of(errand, handler), delivery, answer);
    return answer->verdict == BATON_HANDLED;
}

static bool handle(struct errand *errand, size_t index)
{
    const struct roster *roster = errand->roster;
    const struct event *event = errand->events[index];
    struct baton_delivery delivery;
    describe(errand, event, &delivery);
    struct slice entity = public_slice(delivery.entity_type);
    enum fate best = FATE_UNKNOWN;
    for (const struct handler *handler = event->place ? event->place : roster->handlers;
         handler < roster->handlers + roster->handler_count; handler++) {
        enum fate fate = match(handler, entity, delivery.change);
        best = MIN(best, fate);
        delivery.attempt = errand_attempt(event, handler);
        if (fate == FATE_HANDLED && !call(errand, handler, &delivery)) {
            errand->failed = handler;
            return false;
        }
    }
    errand->fates[index] = best;
    return true;
}

static void handle_singly(struct errand *errand)
{
    /* Release: a core that recalls the errand may report all that came before this claim. */
    while (atomic_fetch_add_explicit(&errand->claimed, 1, memory_order_release) < errand->count) {
        size_t index = errand->finished;
        if (index + 1 < errand->count)
            event_prefetch(errand->events[index + 1]);
        if (!handle(errand, index))
            return;
        errand->finished++;
    }
}

static void handle_together(struct errand *errand)
{
    const struct handler *handler = errand->roster->handlers;
    struct client *client = client_of(errand, handler);
    bool ok = true;
    for (size_t i = 0; ok && i < errand->count; i++) {
        const struct event *event = errand->events[i];
        errand->fates[i] = match(handler, errand_entity(event), change_of(event));
        ok = errand->fates[i] != FATE_HANDLED || client_add(client, event, &errand->answer);
    }
    if (ok)
        client_post_batch(client, &errand->answer);
    if (errand->answer.verdict == BATON_HANDLED)
        errand->finished = errand->count;
    else
        errand->failed = handler;
}

static int64_t now_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec / 1000;
}

static void run(struct job *job)
{
    struct errand *errand = container_of(job, struct errand, job);
    int64_t start_us = now_us();
    errand->finished = 0;
    errand->failed = NULL;
    if (roster_batch(errand->roster))
        handle_together(errand);
    else
        handle_singly(errand);
    errand->took_us = now_us() - start_us;
}

size_t errand_recall(struct errand *errand)
{
    size_t claimed = atomic_exchange(&errand->claimed, errand->count);
    return MIN(claimed, errand->count);
}

static void discard(struct job *job)
{
    errand_free(container_of(job, struct errand, job));
}

struct errand *errand_create(const struct roster *roster)
{
    struct errand *errand =
        allocate_aligned(sizeof *errand + roster->handler_count * sizeof *errand->clients);
    errand->roster = roster;
    errand->job.run = run;
    errand->job.discard = discard;
    return errand;
}

void errand_free(struct errand *errand)
{
    for (size_t i = 0; i < errand->roster->handler_count; i++)
        if (errand->clients[i])
            client_close(errand->clients[i]);
    free(errand->headers);
    free(errand);
}
