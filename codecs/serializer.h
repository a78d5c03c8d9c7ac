/* Serializers turn a payload into the bytes on the wire, and back. docs/serializers.md describes
 * the forms. They keep no state, so any thread may call them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum serializer_kind {
    SERIALIZER_RAW,
    SERIALIZER_JSON,
    SERIALIZER_MSGPACK,
    SERIALIZER_PROTOBUF,
    SERIALIZER_COUNT,
};

/* In the order of the kinds, for an OPTION_CHOICE. */
#define SERIALIZER_NAMES "raw|json|msgpack|protobuf"

/* The result is either the input itself or the new contents of `room`, a buffer that the caller
 * reuses and that must not hold the input. A tombstone has nothing to convert: do not pass it. An
 * error reads "not JSON: ...", to follow "its payload is ". */
typedef bool serializer_function(struct slice input, struct buffer *room, struct slice *result,
                                 struct error *error);

struct serializer {
    const char *name;
    const char *content_type; /* null for raw, which cannot tell */
    serializer_function *encode;
    serializer_function *decode;
};

extern const struct serializer serializers[SERIALIZER_COUNT];
