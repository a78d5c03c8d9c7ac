#include "base/buffer.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/units.h"

#define KEPT_BYTES_MAX (4 * MIB)

void buffer_grow(struct buffer *buffer, size_t size)
{
    buffer->capacity = MAX(buffer->size + size, buffer->capacity + buffer->capacity / 2);
    buffer->data = reallocate(buffer->data, buffer->capacity);
}

void buffer_replace_byte(struct buffer *buffer, size_t offset, struct slice bytes)
{
    buffer_reserve(buffer, bytes.size);
    char *place = buffer->data + offset;
    memmove(place + bytes.size, place + 1, buffer->size - offset - 1);
    slice_put(place, bytes);
    buffer->size += bytes.size - 1;
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    invariant(size >= 0);
    va_start(arguments, format);
    vsnprintf(buffer_reserve(buffer, size + 1), size + 1, format, arguments);
    va_end(arguments);
    buffer->size += size;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    if (size == 0)
        return;
    buffer->size -= size;
    memmove(buffer->data, buffer->data + size, buffer->size);
    if (buffer->size == 0 && buffer->capacity > KEPT_BYTES_MAX)
        buffer_free(buffer);
}

char *buffer_take_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    char *text = buffer->data;
    *buffer = (struct buffer){0};
    return text;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

bool buffer_read_file(struct buffer *buffer, const char *path, size_t size_max)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    size_t size = fread(buffer_reserve(buffer, size_max + 1), 1, size_max + 1, file);
    int failure = ferror(file) ? errno : size > size_max ? EFBIG : 0;
    fclose(file);
    buffer->size += size;
    errno = failure;
    return !failure;
}
