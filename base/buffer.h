/* Bytes that grow at the end and are consumed from the front. A zeroed buffer is empty. */
#pragma once

#include "base/slice.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

void buffer_grow(struct buffer *buffer, size_t size);

/* Returns room for `size` more bytes. The caller adds what it wrote to buffer->size. */
static inline char *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (__builtin_expect(!buffer->data || buffer->capacity - buffer->size < size, 0))
        buffer_grow(buffer, size);
    return buffer->data + buffer->size;
}

/* Adds what was written into reserved room, up to `end`. */
static inline void buffer_commit(struct buffer *buffer, const char *end)
{
    buffer->size = end - buffer->data;
}

static inline void buffer_append(struct buffer *buffer, struct slice bytes)
{
    slice_put(buffer_reserve(buffer, bytes.size), bytes);
    buffer->size += bytes.size;
}

/* Replaces one byte, which held the place of a count or size that was not yet known. */
void buffer_replace_byte(struct buffer *buffer, size_t offset, struct slice bytes);
void buffer_format(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Also gives back the memory that one oversized message took. */
void buffer_consume(struct buffer *buffer, size_t size);
/* Hands the contents to the caller as a C string, and leaves the buffer empty. */
char *buffer_take_text(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

/* Appends a whole file. On failure errno says why: EFBIG if it has more than `size_max` bytes. */
bool buffer_read_file(struct buffer *buffer, const char *path, size_t size_max);

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer->data, buffer->size};
}
