/* Keeps a subscriber's duplicates from its sinks.
 *
 * Events wait in line for the store's answers, so they keep their order. A copy of an event that is
 * still in flight waits behind that one: it is a duplicate only if the first gets handled. So it
 * may yet be sent, and the later events of its key wait behind it, as its followers. */
#include <xxhash.h>

#include "engine/stages.h"

/* Each event waits for this many more, or for the end of the turn, while its place in the table of
 * those in flight is fetched into the cache. */
enum {
    ARRIVALS_MAX = 8,
};

static bool is_exempt(const struct event *event)
{
    return event->message_id.size == 0 || event->unique;
}

static void drop(struct reader *reader, struct event *event)
{
    event->outcome = OUTCOME_DROPPED;
    event->batch->pending++;
    reader_count(&reader->duplicates);
    reader_finish(reader, event, true);
    /* Not at once, since the source may be the caller. */
    core_post(reader->stage.core, &reader->screen.progress_task);
}

static void send_unchecked(struct reader *reader)
{
    struct chain *line = &reader->screen.line;
    while (line->first && is_exempt(line->first)) {
        line->first->batch->pending--;
        reader_dispatch(reader, chain_pop(line));
    }
}

void dedup_answer(struct reader *reader, bool seen)
{
    struct screen *screen = &reader->screen;
    struct event *event = chain_pop(&screen->line);
    event->batch->pending--;
    if (seen) {
        event->outcome = OUTCOME_STORED;
        screen_release(reader, event, false);
        drop(reader, event);
    } else {
        reader_dispatch(reader, event);
    }
    send_unchecked(reader);
}

/* The waiting copy that holds up the event's key, or null. The event must have its key. */
static struct event *find_holder(const struct screen *screen, const struct event *event)
{
    return event->routed_key.data ? map_get(&screen->holders, event->key_hash) : NULL;
}

static void await_first(struct reader *reader, struct event *copy, struct event *first)
{
    copy->next = first->copies;
    first->copies = copy;
    reader_find_key(reader, copy);
    if (copy->routed_key.data)
        map_put(&reader->screen.holders, copy->key_hash, copy);
}

static void examine(struct reader *reader, struct event *event)
{
    struct screen *screen = &reader->screen;
    if (screen->holders.count) {
        reader_find_key(reader, event);
        struct event *holder = find_holder(screen, event);
        if (holder) {
            chain_push(&holder->followers, event);
            return;
        }
    }
    if (is_exempt(event)) {
        chain_push(&screen->line, event);
        send_unchecked(reader);
        return;
    }
    uint64_t hash = event->id_hash;
    struct event *first = map_get(&screen->firsts, hash);
    if (first && slice_equal(dedup_identity(first), dedup_identity(event))) {
        await_first(reader, event, first);
        return;
    }
    if (!first)
        map_put(&screen->firsts, hash, event);
    chain_push(&screen->line, event);
    reader->config->dedup.type->check(screen->store, event);
}

static void admit(struct reader *reader)
{
    reader->screen.arrival_count--;
    examine(reader, chain_pop(&reader->screen.arrivals));
}

static void admit_all(struct task *task)
{
    struct reader *reader = container_of(task, struct reader, screen.arrivals_task);
    while (reader->screen.arrivals.first)
        admit(reader);
}

void screen_enter(struct reader *reader, struct event *event)
{
    struct screen *screen = &reader->screen;
    if (!is_exempt(event)) {
        event->id_hash = XXH3_64bits(dedup_identity(event).data, dedup_identity(event).size);
        map_prefetch(&screen->firsts, event->id_hash);
    } else if (!screen->arrivals.first && !screen->line.first && !screen->holders.count) {
        reader_dispatch(reader, event);
        return;
    }
    event->batch->pending++;
    chain_push(&screen->arrivals, event);
    if (++screen->arrival_count == 1)
        core_post(reader->stage.core, &screen->arrivals_task);
    else if (screen->arrival_count > ARRIVALS_MAX)
        admit(reader);
}

static void resume_key(struct reader *reader, struct chain followers)
{
    while (followers.first) {
        /* All at once, or a key with many copies would take quadratic time. */
        struct event *holder = find_holder(&reader->screen, followers.first);
        if (holder)
            chain_append(&holder->followers, chain_take(&followers));
        else
            examine(reader, chain_pop(&followers));
    }
}

void screen_release(struct reader *reader, struct event *event, bool remember)
{
    struct screen *screen = &reader->screen;
    if (is_exempt(event))
        return;
    bool current = batch_is_current(reader->pipeline, event->batch);
    bool handled = event->outcome == OUTCOME_STORED && !event->dead;
    /* Also after a rewind, which is just when the message will come again. */
    if (handled && remember)
        reader->config->dedup.type->remember(screen->store, event);
    if (current && map_get(&screen->firsts, event->id_hash) == event)
        map_remove(&screen->firsts, event->id_hash);
    for (struct event *copy; (copy = event->copies);) {
        event->copies = copy->next;
        struct chain followers = chain_take(&copy->followers);
        if (current && copy->routed_key.data)
            map_remove(&screen->holders, copy->key_hash);
        if (!current || event->outcome == OUTCOME_UNSENT) {
            for (; copy; copy = chain_pop(&followers))
                reader_finish(reader, copy, false);
        } else if (handled) {
            copy->batch->pending--;
            drop(reader, copy);
        } else {
            examine(reader, copy);
        }
        resume_key(reader, followers);
    }
}

static void report_progress(struct task *task)
{
    lifecycle_progress(container_of(task, struct reader, screen.progress_task), true);
}

void screen_open(struct reader *reader)
{
    const struct dedup_type *type = reader->config->dedup.type;
    reader->screen.arrivals_task.run = admit_all;
    reader->screen.progress_task.run = report_progress;
    reader->screen.store = type ? type->open(reader) : NULL;
}

bool screen_is_busy(const struct reader *reader)
{
    const struct dedup_type *type = reader->config->dedup.type;
    return type && type->is_busy && type->is_busy(reader->screen.store);
}

void screen_rewind(struct reader *reader)
{
    const struct dedup_type *type = reader->config->dedup.type;
    struct screen *screen = &reader->screen;
    if (type && type->rewind)
        type->rewind(screen->store);
    map_free(&screen->firsts);
    map_free(&screen->holders);
    chain_append(&screen->line, chain_take(&screen->arrivals));
    screen->arrival_count = 0;
    for (struct event *event; (event = chain_pop(&screen->line));) {
        screen_release(reader, event, false);
        reader_finish(reader, event, false);
    }
}

void screen_close(struct reader *reader)
{
    if (reader->config->dedup.type)
        reader->config->dedup.type->close(reader->screen.store);
    core_withdraw(reader->stage.core, &reader->screen.arrivals_task);
    core_withdraw(reader->stage.core, &reader->screen.progress_task);
    map_free(&reader->screen.firsts);
    map_free(&reader->screen.holders);
}
