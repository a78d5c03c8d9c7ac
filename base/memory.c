#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void invariant_broken(const char *condition, const char *file, int line)
{
    fprintf(stderr, "baton: %s:%d: expected %s\n", file, line, condition);
    abort();
}

static void *require(void *memory)
{
    if (!memory) {
        fputs("baton: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *allocate(size_t size)
{
    return require(calloc(1, size ? size : 1));
}

void *allocate_aligned(size_t size)
{
    size = round_up(size, CACHE_LINE_BYTES);
    return memset(require(aligned_alloc(CACHE_LINE_BYTES, size)), 0, size);
}

void *reallocate(void *memory, size_t size)
{
    return require(realloc(memory, size ? size : 1));
}

char *text_copy(const char *text)
{
    return require(strdup(text));
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return require(size < 0 ? NULL : text);
}
