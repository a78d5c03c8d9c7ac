/* A library caller's own serializer or compressor. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "include/baton.h"

/* Each replaces the body with the new contents of `room`, which must not hold it. */
bool coder_encode(const struct baton_coder *coder, struct slice *body, struct buffer *room,
                  struct error *error);
bool coder_decode(const struct baton_coder *coder, struct slice *body, size_t size_max,
                  struct buffer *room, struct error *error);
