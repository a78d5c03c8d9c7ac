/* Each compressor beside its library, which is called with its context and its room at hand. */
#include <brotli/decode.h>
#include <brotli/encode.h>
#include <libdeflate.h>
#include <lz4.h>
#include <lz4frame.h>
#include <zstd.h>

#include "base/units.h"
#include "bench/micro/harness.h"
#include "codecs/compressor.h"

struct trial {
    struct micro_conversion conversion;
    const struct compressor *compressor;
    struct compressor_context *context;
    struct slice in;
    struct buffer *out;
    size_t room;
};

typedef void run_function(const struct micro_conversion *conversion);

static void baton_compress(const struct micro_conversion *conversion)
{
    const struct trial *trial = (const struct trial *)conversion;
    struct error error;
    trial->out->size = 0;
    invariant(
        compressor_compress(trial->compressor, trial->context, trial->in, trial->out, &error));
}

static void baton_decompress(const struct micro_conversion *conversion)
{
    const struct trial *trial = (const struct trial *)conversion;
    struct error error;
    trial->out->size = 0;
    invariant(compressor_decompress(trial->compressor, trial->context, trial->in, 64 * MIB,
                                    trial->out, &error));
}

static void gzip_compress(const struct micro_conversion *conversion)
{
    const struct trial *trial = (const struct trial *)conversion;
    invariant(libdeflate_gzip_compress(trial->context->gzip_encoder, trial->in.data, trial->in.size,
                                       trial->out->data, trial->room));
}

static void gzip_decompress(const struct micro_conversion *conversion)
{
    const struct trial *trial = (const struct trial *)conversion;
    invariant(!libdeflate_gzip_decompress(trial->context->gzip_decoder, trial->in.data,
                                          trial->in.size, trial->out->data, trial->room, NULL));
}

static void lz4_compress(const struct micro_conversion *conversion)
{
    const struct trial *trial = (const struct trial *)conversion;
    const LZ4F_preferences_t preferences = {.frameInfo.blockMode = LZ4F_blockIndependent};
    invariant(!LZ4F_isError(LZ4F_compressFrame(trial->out->data, trial->room, trial->in.data,
                                               trial->in.size, &preferences)));
}

static void lz4_decompress(const struct micro_conversion *conversion)
{
    const struct trial *trial = (const struct trial *)conversion;
    size_t taken = trial->in.size, given = trial->room;
    invariant(!LZ4F_decompress(trial->context->lz4_decoder, trial->out->data, &given,
                               trial->in.data, &taken, NULL));
}

static void block_compress(const struct micro_conversion *conversion)
{
    const struct trial *trial = (const struct trial *)conversion;
    invariant(LZ4_compress_default(trial->in.data, trial->out->data, trial->in.size, trial->room));
}

static void block_decompress(const struct micro_conversion *conversion)
{
    const struct trial *trial = (const struct trial *)conversion;
    struct slice block = {trial->in.data + sizeof(uint32_t), trial->in.size - sizeof(uint32_t)};
    invariant(LZ4_decompress_safe(block.data, trial->out->data, block.size, trial->room) > 0);
}

static void brotli_compress(const struct micro_conversion *conversion)
{
    const struct trial *trial = (const struct trial *)conversion;
    size_t size = trial->room;
    invariant(BrotliEncoderCompress(4, BROTLI_DEFAULT_WINDOW, BROTLI_MODE_GENERIC, trial->in.size,
                                    (const uint8_t *)trial->in.data, &size,
                                    (uint8_t *)trial->out->data));
}

static void brotli_decompress(const struct micro_conversion *conversion)
{
    const struct trial *trial = (const struct trial *)conversion;
    size_t size = trial->room;
    invariant(BrotliDecoderDecompress(trial->in.size, (const uint8_t *)trial->in.data, &size,
                                      (uint8_t *)trial->out->data));
}

static void zstd_compress(const struct micro_conversion *conversion)
{
    const struct trial *trial = (const struct trial *)conversion;
    invariant(
        !ZSTD_isError(ZSTD_compressCCtx(trial->context->zstd_encoder, trial->out->data, trial->room,
                                        trial->in.data, trial->in.size, ZSTD_CLEVEL_DEFAULT)));
}

static void zstd_decompress(const struct micro_conversion *conversion)
{
    const struct trial *trial = (const struct trial *)conversion;
    invariant(!ZSTD_isError(ZSTD_decompressDCtx(trial->context->zstd_decoder, trial->out->data,
                                                trial->room, trial->in.data, trial->in.size)));
}

static const struct library {
    const char *compressor;
    run_function *compress;
    run_function *decompress;
} libraries[] = {
    {"gzip", gzip_compress, gzip_decompress},
    {"lz4", lz4_compress, lz4_decompress},
    {"raytree-lz4", block_compress, block_decompress},
    {"brotli", brotli_compress, brotli_decompress},
    {"zstd", zstd_compress, zstd_decompress},
};

static const size_t payload_sizes[] = {256, 16 * KIB, MIB};

/* It lasts as long as the process. */
struct subject {
    struct compressor_context context;
    struct buffer payload, packed, out;
    struct trial trials[4];
};

static void write_orders(struct buffer *payload, size_t size)
{
    for (unsigned seed = 1; payload->size < size;) {
        int noise = rand_r(&seed);
        buffer_format(
            payload,
            "{\"order\":%d,\"customer\":\"%08x\",\"currency\":\"EUR\",\"items\":[{\"sku\":"
            "\"SKU-%d\",\"quantity\":%d,\"price\":%d.99}]}\n",
            noise % 10000, noise, noise % 99991, 1 + noise % 7, noise % 199);
    }
    payload->size = size;
}

static void add_subject(struct subject *subject, const struct library *library, size_t size)
{
    write_orders(&subject->payload, size);
    buffer_reserve(&subject->out, 2 * size + KIB);
    struct trial packing = {.compressor = compressor_find(library->compressor),
                            .context = &subject->context,
                            .in = buffer_slice(&subject->payload),
                            .out = &subject->out,
                            .room = subject->out.capacity};
    /* These first runs also make the contexts. */
    baton_compress(&packing.conversion);
    buffer_append(&subject->packed, buffer_slice(&subject->out));
    packing.conversion.json_bytes = size;
    packing.conversion.wire_bytes = subject->packed.size;
    struct trial unpacking = packing;
    unpacking.in = buffer_slice(&subject->packed);
    unpacking.room = size;
    baton_decompress(&unpacking.conversion);

    run_function *const runs[] = {baton_compress, library->compress, baton_decompress,
                                  library->decompress};
    for (size_t i = 0; i < count_of(runs); i++) {
        subject->trials[i] = i < 2 ? packing : unpacking;
        subject->trials[i].conversion.run = runs[i];
        char *name = text_format("%s/%s/%zu/%s", i < 2 ? "compress" : "decompress",
                                 library->compressor, size, i % 2 ? "library" : "baton");
        micro_add_conversion(name, &subject->trials[i].conversion);
        free(name);
    }
}

void add_compressor_micros(void)
{
    static struct subject subjects[count_of(libraries)][count_of(payload_sizes)];
    for (size_t i = 0; i < count_of(libraries); i++)
        for (size_t j = 0; j < count_of(payload_sizes); j++)
            add_subject(&subjects[i][j], &libraries[i], payload_sizes[j]);
}
