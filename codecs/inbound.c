#include "codecs/inbound.h"

struct inbound_settings {
    int64_t size_max;
};

struct inbound {
    struct received received;
};

const struct option_spec inbound_options[] = {{0}};

struct inbound_settings *inbound_configure(const struct setting *pipeline, struct error *error)
{
    (void)pipeline, (void)error;
    return allocate(sizeof(struct inbound_settings));
}

void inbound_release(struct inbound_settings *settings)
{
    free(settings);
}

size_t inbound_size_max(const struct inbound_settings *settings)
{
    (void)settings;
    return 64 * MIB;
}

struct inbound *inbound_open(const struct inbound_settings *settings)
{
    (void)settings;
    return allocate(sizeof(struct inbound));
}

void inbound_close(struct inbound *inbound)
{
    free(inbound);
}

#define MESSAGE_SLICES(message)                                                                    \
    &(message)->body, &(message)->key, &(message)->id, &(message)->type, &(message)->content_type, \
        &(message)->content_encoding, &(message)->reply_to

size_t inbound_take(struct inbound *inbound, const struct received *received)
{
    const struct message *message = &received->message;
    const struct slice *slices[] = {MESSAGE_SLICES(message), &received->topic, &received->place};
    size_t size =
        sizeof(struct origin) + sizeof *message + 2 * message->header_count * sizeof(struct header);
    inbound->received = *received;
    for (size_t i = 0; i < count_of(slices); i++)
        size += slices[i]->size;
    for (size_t i = 0; i < message->header_count; i++)
        size += message->headers[i].name.size + message->headers[i].value.size;
    return size + (received->fault ? strlen(received->fault) + 1 : 0);
}

static void keep(char **out, struct slice *text)
{
    const char *copy = text->data ? *out : NULL;
    *out = slice_put(*out, *text);
    text->data = copy;
}

/* Where the wire has no place of its own for it, one of baton's fields came as a header. */
static struct slice *field_for(struct event *event, struct slice name)
{
    struct slice *field = slice_equal(name, SLICE("id"))     ? &event->message_id
                          : slice_equal(name, SLICE("type")) ? &event->type
                          : slice_equal(name, SLICE("key"))  ? &event->key
                                                             : NULL;
    return field && !field->data ? field : NULL;
}

void inbound_put(struct inbound *inbound, void *memory, struct event *event)
{
    const struct received *received = &inbound->received;
    size_t count = received->message.header_count;
    struct origin *origin = memory;
    struct message *message = (struct message *)(origin + 1);
    *origin = (struct origin){.name = received->place, .message = message};
    *message = received->message;
    message->headers = (struct header *)(message + 1);
    event->origin = origin;
    event->topic = received->topic;
    event->headers = message->headers + count;
    char *out = (char *)(event->headers + count);
    struct slice *slices[] = {MESSAGE_SLICES(message), &event->topic, &origin->name};
    for (size_t i = 0; i < count_of(slices); i++)
        keep(&out, slices[i]);
    if (received->fault) {
        origin->fault = out;
        out = stpcpy(out, received->fault) + 1;
    }
    event->payload = message->body;
    event->key = message->key;
    event->message_id = message->id;
    event->type = message->type;
    event->time_us = message->time_us;
    for (size_t i = 0; i < count; i++) {
        struct header *header = &message->headers[i];
        *header = received->message.headers[i];
        keep(&out, &header->name);
        keep(&out, &header->value);
        struct slice *field = field_for(event, header->name);
        if (field)
            *field = header->value;
        else
            event->headers[event->header_count++] = *header;
    }
}
