#include "codecs/inbound.h"

#include "codecs/inbound_envelope.h"

struct inbound_settings {
    int envelope;
    int compressor;
    struct setting *raytree;
    struct body_settings body;
};

struct inbound {
    enum inbound_envelope envelope;
    struct body_decoder decoder;

    /* The message in hand. */
    struct received received;
    struct survey survey;
    struct body body;
    size_t header_count; /* its event's */
    struct slice fault;  /* with its NUL */
    struct error error;
};

#define FIELD(name) offsetof(struct inbound_settings, name)

const struct option_spec inbound_options[] = {
    {.name = "envelope",
     .kind = OPTION_CHOICE,
     .offset = FIELD(envelope),
     .choices = INBOUND_ENVELOPE_NAMES,
     .fallback = "auto",
     .help = "whose headers and properties to expect"},
    {.name = "serializer",
     .kind = OPTION_CHOICE,
     .offset = FIELD(body.serializer),
     .choices = SERIALIZER_NAMES,
     .fallback = "json",
     .help = "the form of RayTree's bodies"},
    {.name = "compressor",
     .kind = OPTION_CHOICE,
     .offset = FIELD(compressor),
     .choices = COMPRESSOR_NAMES,
     .fallback = "none",
     .help = "how RayTree's bodies are compressed"},
    {.name = "keep_body",
     .kind = OPTION_SWITCH,
     .offset = FIELD(body.keep),
     .fallback = "false",
     .help = "pass bodies on as they came"},
    {.name = "max_size",
     .kind = OPTION_SIZE,
     .offset = FIELD(body.size_max),
     .fallback = "64MiB",
     .min = "1KiB",
     .max = "1GiB",
     .help = "the most that a body may expand to, and the longest line"},
    {.name = "raytree", .kind = OPTION_TREE, .offset = FIELD(raytree)},
    {0},
};

static bool read_map(const struct option_spec *table, const struct setting *map, void *target,
                     struct error *error)
{
    const struct option_spec *tables[] = {table, NULL};
    option_set_defaults(table, target);
    if (map && map->kind != SETTING_MAP)
        return setting_fail(map, error, "expected lines of name: value");
    return option_read(table, map, target, error) && option_check_known(map, tables, error);
}

static bool read_settings(struct inbound_settings *settings, const struct setting *map,
                          struct error *error)
{
    struct raytree_options *raytree = &settings->body.raytree;
    if (!read_map(inbound_options, map, settings, error) ||
        !read_map(raytree_option_table, settings->raytree, raytree, error))
        return false;
    raytree->map = settings->raytree;
    settings->body.own_serializer = setting_object(setting_find(map, "serializer"));
    settings->body.own_compressor = setting_object(setting_find(map, "compressor"));
    char *name = slice_copy(option_choice(COMPRESSOR_NAMES, settings->compressor));
    settings->body.compressor = settings->compressor ? compressor_find(name) : NULL;
    free(name);
    /* What a serializer needs beyond this is only for writing. */
    return raytree_options_check(raytree, SERIALIZER_JSON, error);
}

struct inbound_settings *inbound_configure(const struct setting *pipeline, struct error *error)
{
    struct inbound_settings *settings = allocate(sizeof *settings);
    if (read_settings(settings, setting_find(pipeline, "decode"), error))
        return settings;
    free(settings);
    return NULL;
}

void inbound_release(struct inbound_settings *settings)
{
    free(settings);
}

size_t inbound_size_max(const struct inbound_settings *settings)
{
    return settings->body.size_max;
}

struct inbound *inbound_open(const struct inbound_settings *settings)
{
    struct inbound *inbound = allocate_aligned(sizeof *inbound);
    inbound->envelope = settings->envelope;
    inbound->decoder.settings = &settings->body;
    return inbound;
}

void inbound_close(struct inbound *inbound)
{
    body_decoder_free(&inbound->decoder);
    buffer_free(&inbound->survey.roles);
    free(inbound);
}

static bool decode(struct inbound *inbound, struct error *error)
{
    const struct received *received = &inbound->received;
    if (received->fault)
        return fail(error, "%s", received->fault);
    if (inbound->survey.envelope != INBOUND_RAYTREE)
        return body_decode(&inbound->decoder, &inbound->body, error);
    return survey_check(&inbound->survey, &received->message, error) &&
           body_decode_raytree(&inbound->decoder, &inbound->body, error);
}

static void note_fault(struct inbound *inbound)
{
    const struct received *received = &inbound->received;
    if (received->place.size)
        error_prefix(&inbound->error, "%.*s", SLICE_SHOWN(received->place));
    inbound->fault = (struct slice){inbound->error.text, strlen(inbound->error.text) + 1};
    inbound->body = survey_body(&inbound->survey, &received->message);
}

static bool is_decoded(const struct inbound *inbound)
{
    return inbound->body.bytes.data != inbound->received.message.body.data;
}

size_t inbound_take(struct inbound *inbound, const struct received *received)
{
    const struct message *message = &received->message;
    inbound->received = *received;
    survey_make(&inbound->survey, message, received->wire, inbound->envelope);
    inbound->body = survey_body(&inbound->survey, message);
    inbound->fault = (struct slice){0};
    if (!decode(inbound, &inbound->error))
        note_fault(inbound);
    inbound->header_count = survey_kept_headers(&inbound->survey, message) +
                            !!inbound->body.type.data + !!inbound->body.encoding.data;

    size_t size = sizeof(struct origin) + sizeof *message +
                  (message->header_count + inbound->header_count) * sizeof(struct header) +
                  message->body.size + message->key.size + message->id.size + message->type.size +
                  message->content_type.size + message->content_encoding.size +
                  message->reply_to.size + received->topic.size + received->place.size +
                  inbound->body.type.size + inbound->body.encoding.size + inbound->fault.size +
                  inbound->survey.room;
    for (size_t i = 0; i < message->header_count; i++)
        size += message->headers[i].name.size + message->headers[i].value.size;
    /* Its identity is made of two of these. */
    if (inbound->survey.envelope == INBOUND_CLOUDEVENTS) {
        size += message->id.size + 1;
        for (size_t i = 0; i < message->header_count; i++)
            size += message->headers[i].value.size;
    }
    return size + (is_decoded(inbound) ? inbound->body.bytes.size : 0);
}

static inline struct slice keep(char **out, struct slice text)
{
    if (!text.data)
        return text;
    struct slice copy = {memcpy(*out, text.data, text.size), text.size};
    *out += text.size;
    return copy;
}

static void keep_message(char **out, struct message *message, struct header *headers)
{
    for (size_t i = 0; i < message->header_count; i++) {
        const struct header *header = &message->headers[i];
        headers[i].name = keep(out, header->name);
        headers[i].value = keep(out, header->value);
        headers[i].type = header->type;
    }
    message->headers = headers;
    message->key = keep(out, message->key);
    message->id = keep(out, message->id);
    message->type = keep(out, message->type);
    message->content_type = keep(out, message->content_type);
    message->content_encoding = keep(out, message->content_encoding);
    message->reply_to = keep(out, message->reply_to);
    message->body = keep(out, message->body);
}

static void add_header(struct event *event, struct slice name, struct slice value)
{
    if (value.data)
        event->headers[event->header_count++] = (struct header){name, value, HEADER_TEXT};
}

/* A CloudEvent's id is unique only within its source, which is a URI and so has no space. */
static struct slice identify(const struct event *event, char *out)
{
    struct slice source = event_header(event, SLICE("ce_source"));
    if (!source.data)
        return source;
    char *end = slice_put(slice_put(slice_put(out, source), SLICE(" ")), event->message_id);
    return (struct slice){out, end - out};
}

void inbound_put(struct inbound *inbound, void *memory, struct event *event)
{
    const struct received *received = &inbound->received;
    size_t count = received->message.header_count;
    struct origin *origin = memory;
    struct message *message = (struct message *)(origin + 1);
    struct header *headers = (struct header *)(message + 1);
    event->headers = headers + count;
    char *room = (char *)(event->headers + inbound->header_count);
    char *out = room + inbound->survey.room;

    *message = received->message;
    keep_message(&out, message, headers);
    *origin = (struct origin){.name = keep(&out, received->place), .message = message};
    origin->fault = keep(&out, inbound->fault).data;
    event->origin = origin;
    event->topic = keep(&out, received->topic);
    event->payload = is_decoded(inbound) ? keep(&out, inbound->body.bytes) : message->body;
    survey_open(&inbound->survey, message, room, event);
    add_header(event, SLICE("content-type"), keep(&out, inbound->body.type));
    add_header(event, SLICE("content-encoding"), keep(&out, inbound->body.encoding));
    if (inbound->survey.envelope == INBOUND_CLOUDEVENTS)
        origin->identity = identify(event, out);
}
