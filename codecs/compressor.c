#include "codecs/compressor.h"

#include <brotli/decode.h>
#include <brotli/encode.h>
#include <endian.h>
#include <libdeflate.h>
#include <lz4.h>
#include <lz4frame.h>
#include <strings.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/units.h"

/* The least of the libraries' limits, and more than a PostgreSQL value can hold. */
#define PAYLOAD_BYTES_MAX ((size_t)LZ4_MAX_INPUT_SIZE)

enum {
    GZIP_LEVEL = 6,
    /* Brotli's own default of 11 is a hundred times slower. */
    BROTLI_QUALITY = 4,
};

struct room {
    char *data;
    size_t size;
};

enum outcome {
    DECODED,
    OUT_OF_ROOM,
    DAMAGED,
};

struct compressor_methods {
    void (*encode)(struct compressor_context *context, struct slice payload, struct buffer *out);
    /* On success, shrinks the room to the payload. */
    enum outcome (*decode)(struct compressor_context *context, struct slice bytes,
                           struct room *room);
};

static struct room reserve(struct buffer *out, size_t size)
{
    return (struct room){buffer_reserve(out, size), size};
}

static struct slice skip(struct slice bytes, size_t size)
{
    return (struct slice){bytes.data + size, bytes.size - size};
}

static void none_encode(struct compressor_context *context, struct slice payload,
                        struct buffer *out)
{
    (void)context;
    buffer_append(out, payload);
}

static enum outcome none_decode(struct compressor_context *context, struct slice bytes,
                                struct room *room)
{
    (void)context;
    if (bytes.size > room->size)
        return OUT_OF_ROOM;
    room->size = slice_put(room->data, bytes) - room->data;
    return DECODED;
}

static void gzip_encode(struct compressor_context *context, struct slice payload,
                        struct buffer *out)
{
    if (!context->gzip_encoder)
        context->gzip_encoder = libdeflate_alloc_compressor(GZIP_LEVEL);
    struct libdeflate_compressor *encoder = context->gzip_encoder;
    invariant(encoder);
    struct room room = reserve(out, libdeflate_gzip_compress_bound(encoder, payload.size));
    size_t size =
        libdeflate_gzip_compress(encoder, payload.data, payload.size, room.data, room.size);
    invariant(size > 0);
    out->size += size;
}

/* A gzip stream may have several members, as LZ4 and Zstandard may have several frames. */
static enum outcome gzip_decode(struct compressor_context *context, struct slice bytes,
                                struct room *room)
{
    if (!context->gzip_decoder)
        context->gzip_decoder = libdeflate_alloc_decompressor();
    invariant(context->gzip_decoder);
    size_t size = 0;
    do {
        size_t taken, given;
        enum libdeflate_result result =
            libdeflate_gzip_decompress_ex(context->gzip_decoder, bytes.data, bytes.size,
                                          room->data + size, room->size - size, &taken, &given);
        if (result != LIBDEFLATE_SUCCESS)
            return result == LIBDEFLATE_INSUFFICIENT_SPACE ? OUT_OF_ROOM : DAMAGED;
        bytes = skip(bytes, taken);
        size += given;
    } while (bytes.size);
    room->size = size;
    return DECODED;
}

static void lz4_wrote(struct buffer *out, struct room *room, size_t size)
{
    invariant(!LZ4F_isError(size));
    out->size += size;
    *room = (struct room){room->data + size, room->size - size};
}

static void lz4_encode(struct compressor_context *context, struct slice payload, struct buffer *out)
{
    if (!context->lz4_encoder)
        LZ4F_createCompressionContext(&context->lz4_encoder, LZ4F_VERSION);
    LZ4F_cctx *encoder = context->lz4_encoder;
    invariant(encoder);
    /* Java's reader refuses linked blocks. */
    const LZ4F_preferences_t preferences = {
        .frameInfo = {.blockMode = LZ4F_blockIndependent, .contentSize = payload.size},
        .autoFlush = 1,
    };
    struct room room = reserve(out, LZ4F_compressFrameBound(payload.size, &preferences));
    lz4_wrote(out, &room, LZ4F_compressBegin(encoder, room.data, room.size, &preferences));
    lz4_wrote(out, &room,
              LZ4F_compressUpdate(encoder, room.data, room.size, payload.data, payload.size, NULL));
    lz4_wrote(out, &room, LZ4F_compressEnd(encoder, room.data, room.size, NULL));
}

static enum outcome lz4_decode(struct compressor_context *context, struct slice bytes,
                               struct room *room)
{
    if (!context->lz4_decoder)
        LZ4F_createDecompressionContext(&context->lz4_decoder, LZ4F_VERSION);
    invariant(context->lz4_decoder);
    const LZ4F_decompressOptions_t options = {.stableDst = 1};
    size_t size = 0, expected;
    do {
        size_t taken = bytes.size, given = room->size - size;
        expected = LZ4F_decompress(context->lz4_decoder, room->data + size, &given, bytes.data,
                                   &taken, &options);
        bytes = skip(bytes, taken);
        size += given;
    } while (expected == 0 && bytes.size);
    if (expected == 0) {
        room->size = size;
        return DECODED;
    }
    /* In 1.9.4, a reset keeps the size that the abandoned frame still owed, and the next frame
     * fails for it. */
    LZ4F_freeDecompressionContext(context->lz4_decoder);
    context->lz4_decoder = NULL;
    return !LZ4F_isError(expected) && size == room->size ? OUT_OF_ROOM : DAMAGED;
}

static void block_encode(struct compressor_context *context, struct slice payload,
                         struct buffer *out)
{
    (void)context;
    struct room room = reserve(out, LZ4_COMPRESSBOUND(payload.size));
    int size = LZ4_compress_default(payload.data, room.data, (int)payload.size, (int)room.size);
    invariant(size > 0);
    out->size += size;
}

static enum outcome block_decode(struct compressor_context *context, struct slice bytes,
                                 struct room *room)
{
    (void)context;
    if (bytes.size > LZ4_COMPRESSBOUND(PAYLOAD_BYTES_MAX))
        return DAMAGED;
    int size = LZ4_decompress_safe(bytes.data, room->data, (int)bytes.size, (int)room->size);
    if (size >= 0) {
        room->size = size;
        return DECODED;
    }
    /* The result does not say which of the two went wrong. */
    size = LZ4_decompress_safe_partial(bytes.data, room->data, (int)bytes.size, (int)room->size,
                                       (int)room->size);
    return size == (int)room->size ? OUT_OF_ROOM : DAMAGED;
}

static void sized_block_encode(struct compressor_context *context, struct slice payload,
                               struct buffer *out)
{
    uint32_t size = htole32(payload.size);
    buffer_append(out, (struct slice){(const char *)&size, sizeof size});
    block_encode(context, payload, out);
}

/* The prefix is believed only once the block has come to exactly that size. */
static enum outcome sized_block_decode(struct compressor_context *context, struct slice bytes,
                                       struct room *room)
{
    uint32_t stated;
    if (bytes.size < sizeof stated)
        return DAMAGED;
    memcpy(&stated, bytes.data, sizeof stated);
    enum outcome outcome = block_decode(context, skip(bytes, sizeof stated), room);
    return outcome == DECODED && room->size != le32toh(stated) ? DAMAGED : outcome;
}

/* Brotli has no way to reset a state, so there is nothing to keep. */
static void brotli_encode(struct compressor_context *context, struct slice payload,
                          struct buffer *out)
{
    (void)context;
    struct room room = reserve(out, BrotliEncoderMaxCompressedSize(payload.size));
    bool encoded = BrotliEncoderCompress(BROTLI_QUALITY, BROTLI_DEFAULT_WINDOW, BROTLI_MODE_GENERIC,
                                         payload.size, (const uint8_t *)payload.data, &room.size,
                                         (uint8_t *)room.data);
    invariant(encoded);
    out->size += room.size;
}

static enum outcome brotli_decode(struct compressor_context *context, struct slice bytes,
                                  struct room *room)
{
    (void)context;
    BrotliDecoderState *decoder = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    invariant(decoder);
    const uint8_t *in = (const uint8_t *)bytes.data;
    uint8_t *out = (uint8_t *)room->data;
    size_t left = room->size;
    BrotliDecoderResult result =
        BrotliDecoderDecompressStream(decoder, &bytes.size, &in, &left, &out, NULL);
    BrotliDecoderDestroyInstance(decoder);
    if (result != BROTLI_DECODER_RESULT_SUCCESS || bytes.size)
        return result == BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT ? OUT_OF_ROOM : DAMAGED;
    room->size -= left;
    return DECODED;
}

static void zstd_encode(struct compressor_context *context, struct slice payload,
                        struct buffer *out)
{
    if (!context->zstd_encoder)
        context->zstd_encoder = ZSTD_createCCtx();
    invariant(context->zstd_encoder);
    struct room room = reserve(out, ZSTD_compressBound(payload.size));
    size_t size = ZSTD_compressCCtx(context->zstd_encoder, room.data, room.size, payload.data,
                                    payload.size, ZSTD_CLEVEL_DEFAULT);
    invariant(!ZSTD_isError(size));
    out->size += size;
}

static enum outcome zstd_decode(struct compressor_context *context, struct slice bytes,
                                struct room *room)
{
    if (bytes.size == 0)
        return DAMAGED;
    if (!context->zstd_decoder)
        context->zstd_decoder = ZSTD_createDCtx();
    invariant(context->zstd_decoder);
    size_t size =
        ZSTD_decompressDCtx(context->zstd_decoder, room->data, room->size, bytes.data, bytes.size);
    if (ZSTD_isError(size))
        return ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall ? OUT_OF_ROOM : DAMAGED;
    room->size = size;
    return DECODED;
}

#define METHODS(encode, decode) (&(const struct compressor_methods){encode, decode})

const struct compressor compressors[] = {
    {"none", NULL, METHODS(none_encode, none_decode)},
    {"gzip", "gzip", METHODS(gzip_encode, gzip_decode)},
    {"lz4", "lz4", METHODS(lz4_encode, lz4_decode)},
    {"brotli", "br", METHODS(brotli_encode, brotli_decode)},
    {"zstd", "zstd", METHODS(zstd_encode, zstd_decode)},
    {"raytree-lz4", "raytree-lz4", METHODS(sized_block_encode, sized_block_decode)},
    {"raytree-lz4-old", "raytree-lz4-old", METHODS(block_encode, block_decode)},
    {0},
};

const struct compressor *compressor_find(const char *name)
{
    for (const struct compressor *compressor = compressors; compressor->name; compressor++)
        if (strcmp(compressor->name, name) == 0)
            return compressor;
    return NULL;
}

const struct compressor *compressor_for_encoding(struct slice content_encoding)
{
    for (const struct compressor *compressor = compressors; compressor->name; compressor++) {
        struct slice own = slice_of(compressor->content_encoding);
        if (own.size == content_encoding.size &&
            (own.size == 0 || strncasecmp(own.data, content_encoding.data, own.size) == 0))
            return compressor;
    }
    return NULL;
}

/* Not every library takes a null pointer for no bytes. */
static struct slice not_null(struct slice bytes)
{
    return bytes.data ? bytes : SLICE("");
}

bool compressor_compress(const struct compressor *compressor, struct compressor_context *context,
                         struct slice payload, struct buffer *out, struct error *error)
{
    if (payload.size > PAYLOAD_BYTES_MAX)
        return fail(error, "a payload of %zu bytes is too large for %s", payload.size,
                    compressor->name);
    compressor->methods->encode(context, not_null(payload), out);
    return true;
}

/* Sizes stated in the bytes are not to be trusted, and some formats have none. So this starts over
 * in more room until the payload fits, which a reused buffer makes rare. */
bool compressor_decompress(const struct compressor *compressor, struct compressor_context *context,
                           struct slice bytes, size_t size_max, struct buffer *out,
                           struct error *error)
{
    size_max = MIN(size_max, PAYLOAD_BYTES_MAX);
    size_t wanted = MAX(out->capacity - out->size, 4 * bytes.size + KIB);
    for (;; wanted *= 4) {
        struct room room = reserve(out, MIN(wanted, size_max));
        enum outcome outcome = compressor->methods->decode(context, not_null(bytes), &room);
        if (outcome == DECODED) {
            out->size += room.size;
            return true;
        }
        if (outcome == DAMAGED)
            return fail(error, "the payload is not %s, or is damaged or cut short",
                        compressor->name);
        if (wanted >= size_max)
            return fail(error, "the %s payload comes to more than the limit of %zu bytes",
                        compressor->name, size_max);
    }
}

void compressor_context_free(struct compressor_context *context)
{
    libdeflate_free_compressor(context->gzip_encoder);
    libdeflate_free_decompressor(context->gzip_decoder);
    LZ4F_freeCompressionContext(context->lz4_encoder);
    LZ4F_freeDecompressionContext(context->lz4_decoder);
    ZSTD_freeCCtx(context->zstd_encoder);
    ZSTD_freeDCtx(context->zstd_decoder);
    *context = (struct compressor_context){0};
}
