/* Bytes as hex in tests, so that a failure shows where they differ. */
#pragma once

#include "tests/unit/test.h"

#include "base/buffer.h"
#include "codecs/hex.h"

/* Replaces the buffer's contents. Spaces may part the bytes. */
static inline struct slice bytes_of_hex(struct buffer *buffer, struct slice hex)
{
    buffer->size = 0;
    buffer_reserve(buffer, 0);
    for (size_t i = 0; i < hex.size; i += hex.data[i] == ' ' ? 1 : 2)
        if (hex.data[i] != ' ')
            buffer_append(buffer, (struct slice){&(char){(char)hex_byte(hex.data + i)}, 1});
    return buffer_slice(buffer);
}

static inline void assert_hex(struct slice bytes, struct slice hex)
{
    struct buffer expected = {0};
    bytes_of_hex(&expected, hex);
    assert_memory_equal(bytes.data, expected.data,
                        bytes.size < expected.size ? bytes.size : expected.size);
    assert_int_equal(bytes.size, expected.size);
    buffer_free(&expected);
}
