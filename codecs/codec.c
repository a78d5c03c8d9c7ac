#include "codecs/codec.h"

#include "base/timestamp.h"
#include "codecs/coder.h"
#include "codecs/compressor.h"
#include "codecs/envelope.h"
#include "codecs/raytree_forms.h"

enum {
    CONTENT_HEADER_COUNT = 2,
};

/* How bodies are written, for a pipeline or for one of its entities. */
struct form {
    int serializer;
    int compressor_choice;

    const char *topic;                   /* an entity's pattern */
    const struct compressor *compressor; /* null for none */
    const struct baton_coder *own_serializer;
    const struct baton_coder *own_compressor;
    struct slice content_type;
    struct slice content_encoding;
};

struct codec_settings {
    struct form form; /* first, so that the same options can fill an entity's */
    int envelope_choice;
    struct setting *entities;

    struct form *entity_forms;
    size_t entity_count;
    const struct envelope *envelope;
    struct raytree_options *records; /* null unless payloads are RayTree's records */
    void *envelope_options[];        /* of every envelope */
};

/* A worker's. */
struct codec {
    const struct codec_settings *settings;
    struct raytree_writer *raytree;
    struct compressor_context compression;
    struct buffer serialized;
    struct buffer compressed;
    struct buffer scratch[DRAFT_SCRATCH_COUNT];
};

const struct option_spec codec_options[] = {
    {.name = "serializer",
     .kind = OPTION_CHOICE,
     .offset = offsetof(struct codec_settings, form.serializer),
     .choices = SERIALIZER_NAMES,
     .fallback = "raw",
     .help = "the form that payloads are sent in"},
    {.name = "compressor",
     .kind = OPTION_CHOICE,
     .offset = offsetof(struct codec_settings, form.compressor_choice),
     .choices = COMPRESSOR_NAMES,
     .fallback = "none",
     .help = "how each body is compressed"},
    {.name = "envelope",
     .kind = OPTION_CHOICE,
     .offset = offsetof(struct codec_settings, envelope_choice),
     .choices = ENVELOPE_NAMES,
     .help = "whose headers and properties to send (default: the layout's)"},
    {.name = "entities", .kind = OPTION_TREE, .offset = offsetof(struct codec_settings, entities)},
    {0},
};

static void *codec_open(const void *argument, const struct log *log)
{
    struct codec *codec = allocate_aligned(sizeof *codec);
    const struct codec_settings *settings = codec->settings = argument;
    if (settings->records)
        codec->raytree = raytree_writer_make(settings->records, settings->form.serializer, log);
    return codec;
}

static void codec_close(void *argument)
{
    struct codec *codec = argument;
    if (codec->raytree)
        raytree_writer_free(codec->raytree);
    compressor_context_free(&codec->compression);
    buffer_free(&codec->serialized);
    buffer_free(&codec->compressed);
    for (size_t i = 0; i < DRAFT_SCRATCH_COUNT; i++)
        buffer_free(&codec->scratch[i]);
    free(codec);
}

static const struct form *form_for(const struct codec_settings *settings, const struct event *event)
{
    for (size_t i = 0; i < settings->entity_count; i++) {
        struct form *form = &settings->entity_forms[i];
        if (route_matches(&(struct route){.patterns = &form->topic, .pattern_count = 1},
                          event->topic))
            return form;
    }
    return &settings->form;
}

static struct draft begin_draft(const struct codec_settings *settings, const struct form *form,
                                const struct event *event, const struct sink_config *sink,
                                struct arena *arena)
{
    struct draft draft = {
        .message = arena_allocate(arena, sizeof(struct message)),
        .event = event,
        .sink = sink,
        .wire = sink->type->wire,
        .options = settings->envelope_options[settings->envelope_choice],
        .arena = arena,
        .header_room = event->header_count + settings->envelope->headers_max + CONTENT_HEADER_COUNT,
    };
    struct message *message = draft.message;
    *message = message_of(event);
    message->headers = arena_allocate(arena, draft.header_room * sizeof(struct header));
    for (size_t i = 0; i < event->header_count; i++)
        message->headers[i] = event->headers[i];
    if (event->payload.data || settings->envelope->fills_null) {
        message->content_type = form->content_type;
        message->content_encoding = form->content_encoding;
    }
    return draft;
}

/* A header of the event's own would describe the body as it was before. */
static void place_content_header(struct draft *draft, struct slice name, struct slice value)
{
    if (!value.data)
        return;
    draft_remove(draft, name);
    if (draft->wire != WIRE_AMQP)
        draft_add_text(draft, name, value);
}

static bool serialize(struct codec *codec, const struct form *form, struct slice *body,
                      struct error *error)
{
    if (form->own_serializer)
        return coder_encode(form->own_serializer, body, &codec->serialized, error);
    if (codec->raytree)
        return raytree_write(codec->raytree, *body, &codec->serialized, body, error);
    const struct serializer *serializer = &serializers[form->serializer];
    struct error cause;
    return serializer->encode(*body, &codec->serialized, body, &cause) ||
           fail(error, "serializer %s cannot take its payload, which is %s", serializer->name,
                cause.text);
}

static bool compress(struct codec *codec, const struct form *form, struct slice *body,
                     struct error *error)
{
    if (form->own_compressor)
        return coder_encode(form->own_compressor, body, &codec->compressed, error);
    const struct compressor *compressor = form->compressor;
    if (!compressor)
        return true;
    bool ok =
        compressor_compress(compressor, &codec->compression, *body, &codec->compressed, error);
    *body = buffer_slice(&codec->compressed);
    return ok;
}

static bool encode_body(struct codec *codec, const struct form *form, struct draft *draft,
                        struct error *error)
{
    struct slice body = draft->message->body;
    bool ok = serialize(codec, form, &body, error) && compress(codec, form, &body, error);
    if (ok)
        draft->message->body =
            body.data == draft->message->body.data ? body : draft_copy(draft, body);
    buffer_consume(&codec->serialized, codec->serialized.size);
    buffer_consume(&codec->compressed, codec->compressed.size);
    return ok;
}

static bool seal(struct codec *codec, struct draft *draft, struct error *error)
{
    draft->scratch = codec->scratch;
    bool ok = codec->settings->envelope->seal(draft, error);
    for (size_t i = 0; i < DRAFT_SCRATCH_COUNT; i++)
        if (codec->scratch[i].data)
            buffer_consume(&codec->scratch[i], codec->scratch[i].size);
    return ok;
}

static bool codec_encode(void *argument, struct event *event, const struct sink_config *sink,
                         struct arena *arena, struct error *error)
{
    struct codec *codec = argument;
    const struct envelope *envelope = codec->settings->envelope;
    if (envelope->seal && !timestamp_is_valid(event->time_us))
        return fail(error, "its time is not within the years 1 to 9999");
    const struct form *form = form_for(codec->settings, event);
    struct draft draft = begin_draft(codec->settings, form, event, sink, arena);
    struct message *message = draft.message;
    if ((envelope->seal && !seal(codec, &draft, error)) ||
        (message->body.data && !encode_body(codec, form, &draft, error)))
        return false;
    place_content_header(&draft, SLICE("content-type"), message->content_type);
    place_content_header(&draft, SLICE("content-encoding"), message->content_encoding);
    event->message = message;
    return true;
}

static const struct codec_type codec_type = {
    .open = codec_open,
    .encode = codec_encode,
    .close = codec_close,
};

static bool read_options(const struct envelope *envelope, struct setting *map, void *options,
                         struct error *error)
{
    option_set_defaults(envelope->options, options);
    if (!map)
        return true;
    map->known = true;
    const struct option_spec *tables[] = {envelope->options, NULL};
    return (map->kind == SETTING_MAP ||
            setting_fail(map, error, "expected lines of name: value")) &&
           option_read(envelope->options, map, options, error) &&
           option_check_known(map, tables, error);
}

/* Defaults may hold options for an envelope that only other pipelines use. */
static bool read_envelope(struct codec_settings *codec, int index, const struct setting *settings,
                          const struct setting *own, bool records, struct error *error)
{
    const struct envelope *envelope = envelopes[index];
    if (!envelope->options)
        return true;
    void *options = codec->envelope_options[index] = allocate(envelope->options_size);
    bool for_records = records && envelope == &raytree_envelope;
    if (for_records)
        codec->records = options;
    char *name = slice_copy(option_choice(ENVELOPE_NAMES, index));
    const struct setting *given = setting_find(own, name);
    bool used = envelope == codec->envelope || for_records;
    bool ok = read_options(envelope, setting_find(settings, name), options, error) &&
              (used || !given || setting_fail(given, error, "it needs envelope to be %s", name));
    free(name);
    return ok && (!used || !envelope->configure || envelope->configure(options, error));
}

static const struct compressor *choose_compressor(const struct codec_settings *codec, int choice)
{
    char *name = slice_copy(option_choice(COMPRESSOR_NAMES, choice));
    const struct compressor *compressor = compressor_find(name);
    free(name);
    if (codec->envelope == &raytree_envelope && compressor == compressor_find("lz4")) {
        const struct raytree_options *raytree = codec->envelope_options[codec->envelope_choice];
        return compressor_find(raytree->generation == RAYTREE_OLD ? "raytree-lz4-old"
                                                                  : "raytree-lz4");
    }
    return compressor == compressor_find("none") ? NULL : compressor;
}

/* Completes a form whose options were read from the map. */
static bool finish_form(const struct codec_settings *codec, struct form *form,
                        const struct setting *map, struct error *error)
{
    const struct setting *serializer = setting_find(map, "serializer");
    const struct setting *compressor = setting_find(map, "compressor");
    if (serializer && codec->records && (serializer->object || form->topic))
        return setting_fail(serializer, error,
                            "RayTree's records take one built-in serializer for each pipeline");
    if (serializer)
        form->own_serializer = serializer->object;
    if (compressor)
        form->own_compressor = compressor->object;
    form->compressor = choose_compressor(codec, form->compressor_choice);
    form->content_type =
        slice_of(form->own_serializer ? form->own_serializer->name
                                      : serializers[form->serializer].content_type);
    form->content_encoding = slice_of(form->own_compressor ? form->own_compressor->name
                                      : form->compressor   ? form->compressor->content_encoding
                                                           : NULL);
    return true;
}

static bool read_entity_forms(struct codec_settings *codec, struct error *error)
{
    if (codec->entities->kind != SETTING_MAP)
        return setting_fail(codec->entities, error, "expected lines of topic: settings");
    const struct option_spec table[] = {
        *option_find(codec_options, "serializer"), *option_find(codec_options, "compressor"), {0}};
    for (const struct setting *entity = codec->entities->first; entity; entity = entity->next) {
        if (entity->kind != SETTING_MAP)
            return setting_fail(entity, error, "expected lines of name: value");
        for (const struct setting *one = entity->first; one; one = one->next)
            if (!option_find(table, one->name))
                return setting_fail(one, error,
                                    "an entity takes to, serializer and compressor; for any other "
                                    "setting, give it an outbox of its own with from or table");
        if (!entity->first)
            continue;
        codec->entity_forms =
            reallocate(codec->entity_forms, (codec->entity_count + 1) * sizeof(struct form));
        struct form *form = &codec->entity_forms[codec->entity_count++];
        *form = codec->form;
        form->topic = entity->name;
        if (!option_read(table, entity, form, error) || !finish_form(codec, form, entity, error))
            return false;
    }
    return true;
}

bool codec_configure(struct codec_config *config, const struct setting *settings,
                     const struct setting *own, bool records, struct error *error)
{
    struct codec_settings *codec = allocate(sizeof *codec + envelope_count * sizeof(void *));
    config->settings = codec;
    option_set_defaults(codec_options, codec);
    if (!option_read(codec_options, settings, codec, error))
        return false;
    codec->envelope = envelopes[codec->envelope_choice];
    for (size_t i = 0; i < envelope_count; i++)
        if (!read_envelope(codec, (int)i, settings, own, records, error))
            return false;
    if (codec->envelope->map_columns &&
        !codec->envelope->map_columns(codec->envelope_options[codec->envelope_choice],
                                      setting_find(settings, "columns"), error))
        return false;
    /* A record is baton's own, and means nothing to a consumer. */
    struct form *form = &codec->form;
    if (records && form->serializer == SERIALIZER_RAW)
        form->serializer = SERIALIZER_JSON;
    if (records)
        codec->records->map = setting_find(settings, "raytree");
    if (records && !raytree_options_check(codec->records, form->serializer, error))
        return false;
    /* Beside handlers, the entities' settings are theirs. */
    bool has_entities = codec->entities && !setting_find(settings, "handlers");
    if (!finish_form(codec, form, settings, error) ||
        (has_entities && !read_entity_forms(codec, error)))
        return false;
    if (codec->envelope->seal || form->serializer != SERIALIZER_RAW || form->compressor ||
        form->own_serializer || form->own_compressor || codec->entity_count)
        config->type = &codec_type;
    return true;
}

void codec_release(struct codec_config *config)
{
    struct codec_settings *codec = config->settings;
    for (size_t i = 0; codec && i < envelope_count; i++) {
        if (codec->envelope_options[i] && envelopes[i]->release)
            envelopes[i]->release(codec->envelope_options[i]);
        free(codec->envelope_options[i]);
    }
    if (codec)
        free(codec->entity_forms);
    free(codec);
}
