/* Protobuf's wire format. protobuf-c works on generated structures, so it would need a tree per
 * event and a schema at build time; these work in one pass. */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"

enum protobuf_wire {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

enum {
    PROTOBUF_NUMBER_MAX = (1 << 29) - 1,
    VARINT_BYTES_MAX = 10,
};

#define PROTOBUF_CUT_SHORT "it is cut short"
#define PROTOBUF_WRONG_WIRE "a field of the wrong wire type"

struct protobuf_field {
    uint32_t number;
    enum protobuf_wire wire;
    uint64_t value;
    struct slice bytes;
};

static inline uint64_t zigzag(int64_t value)
{
    return (uint64_t)value << 1 ^ -(uint64_t)(value < 0);
}

static inline int64_t unzigzag(uint64_t value)
{
    return (int64_t)(value >> 1 ^ -(value & 1));
}

static inline char *protobuf_put_varint(char *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (char)(value | 0x80);
    *out++ = (char)value;
    return out;
}

/* For WIRE_BYTES, the value is the size of what the caller appends next. */
static inline void protobuf_append(struct buffer *out, uint32_t number, enum protobuf_wire wire,
                                   uint64_t value)
{
    char *at = protobuf_put_varint(buffer_reserve(out, 2 * VARINT_BYTES_MAX), number << 3 | wire);
    if (wire == WIRE_VARINT || wire == WIRE_BYTES)
        buffer_commit(out, protobuf_put_varint(at, value));
    else
        buffer_commit(out, store_le64(at, value) - (wire == WIRE_FIXED32 ? 4 : 0));
}

static inline void protobuf_append_bytes(struct buffer *out, uint32_t number, struct slice bytes)
{
    protobuf_append(out, number, WIRE_BYTES, bytes.size);
    buffer_append(out, bytes);
}

/* Holds the place of a field's size until its contents are written. */
static inline size_t protobuf_open(struct buffer *out, uint32_t number)
{
    protobuf_append(out, number, WIRE_BYTES, 0);
    return out->size - 1;
}

static inline void protobuf_close(struct buffer *out, size_t place)
{
    char varint[VARINT_BYTES_MAX];
    size_t size = out->size - place - 1;
    if (size < 0x80)
        out->data[place] = (char)size;
    else
        buffer_replace_byte(out, place,
                            (struct slice){varint, protobuf_put_varint(varint, size) - varint});
}

/* These return a fault, or null. */

static inline const char *protobuf_take_varint(struct slice *rest, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; rest->size; shift += 7) {
        uint8_t byte = *rest->data;
        *rest = (struct slice){rest->data + 1, rest->size - 1};
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (shift == 63 && byte > 1)
            return "a varint of more than 64 bits";
        if (byte < 0x80)
            return NULL;
    }
    return PROTOBUF_CUT_SHORT;
}

/* Takes what follows a tag, or an element of a packed array. field->wire says which kind. */
static inline const char *protobuf_take_value(struct slice *rest, struct protobuf_field *field)
{
    size_t size = field->wire == WIRE_FIXED64 ? 8 : 4;
    if (field->wire == WIRE_VARINT || field->wire == WIRE_BYTES) {
        const char *fault = protobuf_take_varint(rest, &field->value);
        if (fault)
            return fault;
        size = field->wire == WIRE_BYTES ? field->value : 0;
    } else if (field->wire != WIRE_FIXED64 && field->wire != WIRE_FIXED32) {
        return "a group or an unknown wire type";
    } else if (rest->size >= size) {
        field->value = size == 8 ? load_le64(rest->data) : __builtin_bswap32(load_be32(rest->data));
    }
    if (rest->size < size)
        return PROTOBUF_CUT_SHORT;
    field->bytes = (struct slice){rest->data, size};
    *rest = (struct slice){rest->data + size, rest->size - size};
    return NULL;
}

static inline __attribute__((always_inline)) const char *protobuf_take(struct slice *rest,
                                                                       struct protobuf_field *field)
{
    uint64_t tag;
    const char *fault = protobuf_take_varint(rest, &tag);
    if (fault)
        return fault;
    if (tag >> 3 == 0 || tag >> 3 > PROTOBUF_NUMBER_MAX)
        return "a field number out of range";
    field->number = tag >> 3;
    field->wire = tag & 7;
    return protobuf_take_value(rest, field);
}
