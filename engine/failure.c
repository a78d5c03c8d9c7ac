/* What becomes of a subscriber's event that has used up its attempts. A dead letter is the message
 * as it was received, with headers that say why it failed. It settles only once that is stored. */
#include "engine/message.h"
#include "engine/stages.h"

enum {
    DEAD_HEADER_COUNT = 6,
    REASON_BYTES_MAX = 1000,
};

static struct message *make_letter(const struct reader *reader, const struct event *event,
                                   struct arena *arena)
{
    struct message *letter = arena_allocate(arena, sizeof *letter);
    const struct origin *origin = event->origin;
    struct event unencoded = *event;
    unencoded.message = origin ? origin->message : NULL;
    *letter = message_of(&unencoded);
    letter->has_partition = false;

    const struct header *old = letter->headers;
    size_t old_count = letter->header_count;
    letter->headers = arena_allocate(arena, (old_count + DEAD_HEADER_COUNT) * sizeof *old);
    letter->header_count = 0;
    for (size_t i = 0; i < old_count; i++)
        if (old[i].name.size < strlen(DEAD_PREFIX) ||
            memcmp(old[i].name.data, DEAD_PREFIX, strlen(DEAD_PREFIX)) != 0)
            letter->headers[letter->header_count++] = old[i];
    /* Only AMQP has properties for these two, and the body cannot be read without them. */
    const struct pipeline_config *config = reader->config;
    bool as_headers = config->sinks[config->sink_count - 1].type->wire != WIRE_AMQP;
    const struct header added[DEAD_HEADER_COUNT] = {
        {SLICE("content-type"), as_headers ? letter->content_type : (struct slice){0}, HEADER_TEXT},
        {SLICE("content-encoding"), as_headers ? letter->content_encoding : (struct slice){0},
         HEADER_TEXT},
        {SLICE(DEAD_PREFIX "reason"),
         {event->reason, strnlen(event->reason, REASON_BYTES_MAX)},
         HEADER_TEXT},
        {SLICE(DEAD_PREFIX "topic"), event->topic, HEADER_TEXT},
        {SLICE(DEAD_PREFIX "origin"), origin ? origin->name : (struct slice){0}, HEADER_TEXT},
        {SLICE(DEAD_PREFIX "subscriber"), slice_of(reader->config->source.subscriber), HEADER_TEXT},
    };
    for (size_t i = 0; i < DEAD_HEADER_COUNT; i++)
        if (added[i].value.data)
            letter->headers[letter->header_count++] = added[i];
    return letter;
}

static void send_dead_letter(struct reader *reader, struct event *event)
{
    event->message = make_letter(reader, event, &event->batch->arenas[READER_ARENA]);
    event->dead = true;
    event->outcome = OUTCOME_PENDING;
    event->suspect = event->returned = false;
    event->rejections = event->deferrals = 0;
    event->reason = NULL;
    event->place = NULL;
    event->batch->pending--;
    reader_dispatch(reader, event);
}

bool failure_take(struct reader *reader, struct event *event)
{
    enum failure_policy policy = reader->config->on_failure;
    if (policy == FAILURE_HOLD || event->dead)
        return false;
    if (log_limit_allows(&reader->failure_log, core_now_us(reader->stage.core), SECOND))
        log_warning(reader_log(reader), "%s a message of %.*s (message id %.*s): %s",
                    policy == FAILURE_SKIP ? "skipping" : "dead-lettering",
                    SLICE_SHOWN(event->topic), SLICE_SHOWN(event->message_id), event->reason);
    if (policy == FAILURE_DEAD_LETTER) {
        send_dead_letter(reader, event);
        return true;
    }
    event->outcome = OUTCOME_DROPPED;
    reader_count(&reader->skipped);
    reader_conclude(reader, event);
    return true;
}
