/* Compression of whole payloads, in both directions. The output goes to the end of a buffer, whose
 * size a failure leaves as it was. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Those that a user can choose, for an OPTION_CHOICE. */
#define COMPRESSOR_NAMES "none|gzip|lz4|brotli|zstd"

/* What the libraries keep between payloads, for any mix of compressors. Each part is made when it
 * is first needed, so a zeroed context is ready. One thread uses it at a time. */
struct compressor_context {
    struct libdeflate_compressor *gzip_encoder;
    struct libdeflate_decompressor *gzip_decoder;
    struct LZ4F_cctx_s *lz4_encoder;
    struct LZ4F_dctx_s *lz4_decoder;
    struct ZSTD_CCtx_s *zstd_encoder;
    struct ZSTD_DCtx_s *zstd_decoder;
};

struct compressor {
    const char *name;
    /* For the content-encoding header. Null for `none`. */
    const char *content_encoding;
    const struct compressor_methods *methods;
};

/* Ends with an entry that has no name.
 *
 *   none, gzip, brotli, zstd
 *   lz4              the standard frame
 *   raytree-lz4      the payload's size in four little-endian bytes, then one raw block
 *   raytree-lz4-old  one raw block */
extern const struct compressor compressors[];

/* Both return null if there is none. */
const struct compressor *compressor_find(const char *name);
const struct compressor *compressor_for_encoding(struct slice content_encoding);

bool compressor_compress(const struct compressor *compressor, struct compressor_context *context,
                         struct slice payload, struct buffer *out, struct error *error);

/* Refuses a payload of more than `size_max` bytes. The work and the memory that it takes to find
 * out are in proportion to that limit, whatever the bytes claim. */
bool compressor_decompress(const struct compressor *compressor, struct compressor_context *context,
                           struct slice bytes, size_t size_max, struct buffer *out,
                           struct error *error);

void compressor_context_free(struct compressor_context *context);
