/* CloudEvents 1.0 in binary mode, by its Kafka and AMQP bindings. */
#include <ctype.h>

#include "base/timestamp.h"
#include "codecs/envelope.h"

#define KAFKA_PREFIX "ce_"
#define AMQP_PREFIX "cloudEvents_"

struct cloudevents_options {
    struct setting *source_setting;
    struct text_template *source;
};

static const struct option_spec options[] = {
    {.name = "source",
     .kind = OPTION_TEXT,
     .offset = offsetof(struct cloudevents_options, source_setting),
     .help = "template for the source attribute (default /{topic})"},
    {0},
};

static bool configure(void *argument, struct error *error)
{
    struct cloudevents_options *own = argument;
    const struct setting *setting = own->source_setting;
    if (setting && !*setting->value)
        return setting_fail(setting, error, "expected a URI reference, such as /shop/{topic}");
    own->source = template_parse(setting ? setting->value : "/{topic}", error);
    return own->source || (setting && setting_blame(setting, error));
}

static void release(void *argument)
{
    template_free(((struct cloudevents_options *)argument)->source);
}

/* A topic may be any text, but the source must be a URI reference. */
static struct slice escape_uri(struct draft *draft, struct slice text)
{
    char *out = arena_reserve(draft->arena, 3 * text.size);
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        bool escaped = byte == '%' && text.size - i > 2 && isxdigit((uint8_t)text.data[i + 1]) &&
                       isxdigit((uint8_t)text.data[i + 2]);
        if (isalnum(byte) || escaped || (byte && strchr("/.-_:~?#[]@!$&'()*+,;=", byte))) {
            *out++ = (char)byte;
        } else {
            *out++ = '%';
            *out++ = "0123456789ABCDEF"[byte >> 4];
            *out++ = "0123456789ABCDEF"[byte & 15];
        }
    }
    return draft_commit(draft, out);
}

/* An event's own header of this name wins. */
static void add_attribute(struct draft *draft, struct slice name, struct slice value)
{
    if (!event_header(draft->event, name).data)
        draft_add_text(draft, name, value);
}

static bool add_source(struct draft *draft, struct error *error)
{
    const struct cloudevents_options *own = draft->options;
    struct slice source;
    if (event_header(draft->event, SLICE("ce_source")).data)
        return true;
    if (template_render(own->source, draft->event, draft->arena, &source) != TEMPLATE_RENDERED)
        return fail(error, "it has no %.*s, which the CloudEvents source needs",
                    SLICE_SHOWN(source));
    if (source.size == 0)
        return fail(error, "its CloudEvents source is empty");
    draft_add_text(draft, SLICE("ce_source"), escape_uri(draft, source));
    return true;
}

static void rename_for_amqp(struct draft *draft)
{
    struct message *message = draft->message;
    for (size_t i = 0; i < message->header_count; i++) {
        struct slice *name = &message->headers[i].name, attribute;
        if (!slice_after(*name, SLICE(KAFKA_PREFIX), &attribute))
            continue;
        char *out = arena_reserve(draft->arena, strlen(AMQP_PREFIX) + attribute.size);
        *name = draft_commit(draft, slice_put(slice_put(out, SLICE(AMQP_PREFIX)), attribute));
    }
}

static bool seal(struct draft *draft, struct error *error)
{
    const struct event *event = draft->event;
    struct message *message = draft->message;
    add_attribute(draft, SLICE("ce_specversion"), SLICE("1.0"));
    add_attribute(draft, SLICE("ce_id"), event->message_id);
    if (!add_source(draft, error))
        return false;
    add_attribute(draft, SLICE("ce_type"), event->type.size ? event->type : event->topic);
    if (event->time_us)
        add_attribute(draft, SLICE("ce_time"), draft_time(draft, TIMESTAMP_SHORTEST));
    if (!message->content_type.data)
        message->content_type = draft_remove(draft, SLICE("content-type"));
    if (draft->wire == WIRE_AMQP)
        rename_for_amqp(draft);
    else if (draft->wire == WIRE_KAFKA)
        message->id = message->type = (struct slice){0};
    return true;
}

const struct envelope cloudevents_envelope = {
    .options = options,
    .options_size = sizeof(struct cloudevents_options),
    .configure = configure,
    .release = release,
    .headers_max = 5,
    .seal = seal,
};
