/* Decompression of any bytes keeps to its limit, and any payload survives a round trip. The input
 * is a compressor's name on a line, then the bytes. */
#include "codecs/compressor.h"
#include "tests/fuzz/fuzz.h"

enum {
    LIMIT_BYTES = 20000,
};

void fuzz(struct slice input)
{
    const struct compressor *compressor = compressor_find(fuzz_text(fuzz_line(&input)));
    if (!compressor || input.size > LIMIT_BYTES)
        return;
    struct compressor_context context = {0};
    struct buffer packed = {0}, unpacked = {0};
    struct error error;
    bool ok = compressor_decompress(compressor, &context, input, LIMIT_BYTES, &unpacked, &error);
    invariant(unpacked.size <= (ok ? LIMIT_BYTES : 0));

    /* In the same context, which a failure must not spoil. */
    buffer_free(&unpacked);
    invariant(compressor_compress(compressor, &context, input, &packed, &error));
    invariant(compressor_decompress(compressor, &context, buffer_slice(&packed), input.size,
                                    &unpacked, &error));
    invariant(slice_equal(buffer_slice(&unpacked), input));
    buffer_free(&packed);
    buffer_free(&unpacked);
    compressor_context_free(&context);
}
