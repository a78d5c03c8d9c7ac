/* Bytes that grow at the end and are consumed from the front. A zeroed buffer is empty. */
#pragma once

#include "base/slice.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

/* Returns room for `size` more bytes. The caller adds what it wrote to buffer->size. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, struct slice bytes);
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
