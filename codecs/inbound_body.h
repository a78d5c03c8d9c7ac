/* Undoes a body's compressor and serializer, within the size limit. */
#pragma once

#include "base/units.h"
#include "codecs/coder.h"
#include "codecs/compressor.h"
#include "codecs/raytree_forms.h"

struct body_settings {
    int64_t size_max;
    bool keep;                                /* decode nothing */
    const struct baton_coder *own_serializer; /* a library caller's, or null */
    const struct baton_coder *own_compressor;
    /* RayTree's wire names neither of these. */
    int serializer;
    const struct compressor *compressor; /* null for none */
    struct raytree_options raytree;
};

/* One thread's. It is ready once it has its settings. */
struct body_decoder {
    const struct body_settings *settings;
    struct compressor_context compression;
    struct raytree_reader *raytree;
    struct buffer expanded;
    struct buffer converted;
};

/* Decoding changes the names along with the bytes, which last until the next call. */
struct body {
    struct slice bytes;
    struct slice type;
    struct slice encoding;
};

/* Leaves alone whatever is not one of baton's, and JSON. */
bool body_decode(struct body_decoder *decoder, struct body *body, struct error *error);
bool body_decode_raytree(struct body_decoder *decoder, struct body *body, struct error *error);
void body_decoder_free(struct body_decoder *decoder);
