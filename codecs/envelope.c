#include "codecs/envelope.h"

#include "base/timestamp.h"

const struct envelope baton_envelope = {0};

const struct envelope *const envelopes[] = {
    &baton_envelope,    &cloudevents_envelope, &raytree_envelope,
    &brighter_envelope, &trendyol_envelope,    &debezium_envelope,
};
const size_t envelope_count = count_of(envelopes);

void draft_clear_headers(struct draft *draft)
{
    struct message *message = draft->message;
    message->header_count = 0;
    if (draft->wire == WIRE_AMQP)
        message->key = (struct slice){0};
    else if (draft->wire == WIRE_KAFKA)
        message->id = message->type = (struct slice){0};
}

void draft_add(struct draft *draft, struct header header)
{
    struct message *message = draft->message;
    invariant(message->header_count < draft->header_room);
    message->headers[message->header_count++] = header;
}

void draft_add_text(struct draft *draft, struct slice name, struct slice value)
{
    if (value.data)
        draft_add(draft, (struct header){name, value, HEADER_TEXT});
}

struct slice draft_remove(struct draft *draft, struct slice name)
{
    struct message *message = draft->message;
    struct slice value = {0};
    size_t kept = 0;
    for (size_t i = 0; i < message->header_count; i++) {
        struct header header = message->headers[i];
        if (header.name.size == name.size &&
            strncasecmp(header.name.data, name.data, name.size) == 0)
            value = header.value;
        else
            message->headers[kept++] = header;
    }
    message->header_count = kept;
    return value;
}

struct slice draft_commit(struct draft *draft, const char *end)
{
    struct slice text = {draft->arena->next, end - draft->arena->next};
    arena_commit(draft->arena, text.size);
    return text;
}

struct slice draft_copy(struct draft *draft, struct slice bytes)
{
    return draft_commit(draft, slice_put(arena_reserve(draft->arena, bytes.size), bytes));
}

struct slice draft_time(struct draft *draft, int fraction_digits)
{
    char *out = arena_reserve(draft->arena, TIMESTAMP_BYTES_MAX);
    return draft_commit(draft, timestamp_put(out, draft->event->time_us, fraction_digits));
}
