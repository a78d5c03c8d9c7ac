#include "codecs/inbound_body.h"

#include <inttypes.h>

#define KEPT_BYTES_MAX (4 * MIB)

static bool names(struct slice text, const char *name)
{
    return text.size == strlen(name) && strncasecmp(text.data, name, text.size) == 0;
}

/* A refused body leaves a large buffer empty, which buffer_consume would keep. */
static void recycle(struct buffer *buffer)
{
    buffer->size = 0;
    if (buffer->capacity > KEPT_BYTES_MAX)
        buffer_free(buffer);
}

static bool check_size(const struct body_decoder *decoder, struct slice bytes, struct error *error)
{
    return bytes.size <= (size_t)decoder->settings->size_max ||
           fail(error,
                "its body comes to more than the limit of %" PRId64 " bytes (decode.max_size)",
                decoder->settings->size_max);
}

static bool begin(struct body_decoder *decoder, const struct body *body, struct error *error)
{
    recycle(&decoder->expanded);
    recycle(&decoder->converted);
    return check_size(decoder, body->bytes, error);
}

static bool expand(struct body_decoder *decoder, const struct compressor *compressor,
                   struct body *body, struct error *error)
{
    if (!compressor_decompress(compressor, &decoder->compression, body->bytes,
                               decoder->settings->size_max, &decoder->expanded, error))
        return false;
    body->bytes = buffer_slice(&decoder->expanded);
    body->encoding = (struct slice){0};
    return true;
}

static bool is_for(const struct baton_coder *own, struct slice name)
{
    return own && own->name && name.size && names(name, own->name);
}

static bool convert(struct body_decoder *decoder, struct body *body, struct error *error)
{
    const struct body_settings *settings = decoder->settings;
    if (is_for(settings->own_serializer, body->type)) {
        body->type = (struct slice){0};
        return coder_decode(settings->own_serializer, &body->bytes, settings->size_max,
                            &decoder->converted, error);
    }
    for (int kind = SERIALIZER_MSGPACK; kind < SERIALIZER_COUNT; kind++) {
        if (!names(body->type, serializers[kind].content_type))
            continue;
        struct error cause;
        if (!serializers[kind].decode(body->bytes, &decoder->converted, &body->bytes, &cause))
            return fail(error, "its body is %s", cause.text);
        body->type = slice_of(serializers[SERIALIZER_JSON].content_type);
        return check_size(decoder, body->bytes, error);
    }
    return true;
}

bool body_decode(struct body_decoder *decoder, struct body *body, struct error *error)
{
    if (!begin(decoder, body, error))
        return false;
    if (!body->bytes.data || decoder->settings->keep)
        return true;
    const struct baton_coder *own = decoder->settings->own_compressor;
    if (is_for(own, body->encoding)) {
        if (!coder_decode(own, &body->bytes, decoder->settings->size_max, &decoder->expanded,
                          error))
            return false;
        body->encoding = (struct slice){0};
    }
    if (body->encoding.size && !names(body->encoding, "identity")) {
        const struct compressor *compressor = compressor_for_encoding(body->encoding);
        if (!compressor)
            return true;
        if (!expand(decoder, compressor, body, error))
            return false;
    }
    return !body->type.size || convert(decoder, body, error);
}

/* A topic may hold both generations of LZ4. The new one states its size, so it goes first. */
static bool expand_raytree(struct body_decoder *decoder, struct body *body, struct error *error)
{
    const struct body_settings *settings = decoder->settings;
    if (strcmp(settings->compressor->name, "lz4") != 0)
        return expand(decoder, settings->compressor, body, error);
    struct error ignored;
    bool old = settings->raytree.generation == RAYTREE_OLD;
    return expand(decoder, compressor_find("raytree-lz4"), body, old ? &ignored : error) ||
           expand(decoder, compressor_find("raytree-lz4-old"), body, old ? error : &ignored);
}

bool body_decode_raytree(struct body_decoder *decoder, struct body *body, struct error *error)
{
    const struct body_settings *settings = decoder->settings;
    body->type = (struct slice){0};
    if (!begin(decoder, body, error))
        return false;
    if (!body->bytes.data || settings->keep)
        return true;
    if (settings->compressor && !expand_raytree(decoder, body, error))
        return false;
    if (settings->serializer == SERIALIZER_RAW)
        return true;
    if (!decoder->raytree)
        decoder->raytree = raytree_reader_make(&settings->raytree, settings->serializer);
    struct error cause;
    if (!raytree_read(decoder->raytree, body->bytes, &decoder->converted, &body->bytes, &cause))
        return fail(error, "its body is %s; check decode.serializer and decode.compressor",
                    cause.text);
    return check_size(decoder, body->bytes, error);
}

void body_decoder_free(struct body_decoder *decoder)
{
    compressor_context_free(&decoder->compression);
    raytree_reader_free(decoder->raytree);
    buffer_free(&decoder->expanded);
    buffer_free(&decoder->converted);
}
