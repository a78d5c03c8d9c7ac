/* A view of bytes that someone else owns. A null slice has no data; an empty one has. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/memory.h"

struct slice {
    const char *data;
    size_t size;
};

#define SLICE(literal) ((struct slice){literal, sizeof(literal) - 1})

/* For "%.*s" in a message, which has no room for more. */
#define SLICE_SHOWN(slice) (int)((slice).size < 120 ? (slice).size : 120), (slice).data

static inline struct slice slice_of(const char *text)
{
    return (struct slice){text, text ? strlen(text) : 0};
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* If the text starts with the prefix, gives what follows it. */
static inline bool slice_after(struct slice text, struct slice prefix, struct slice *rest)
{
    if (text.size < prefix.size || !slice_equal((struct slice){text.data, prefix.size}, prefix))
        return false;
    *rest = (struct slice){text.data + prefix.size, text.size - prefix.size};
    return true;
}

/* Without its first `size` bytes, which it must have. */
static inline struct slice slice_skip(struct slice slice, size_t size)
{
    return (struct slice){slice.data + size, slice.size - size};
}

/* Returns the end of the copy. */
static inline char *slice_put(char *out, struct slice slice)
{
    return slice.size ? mempcpy(out, slice.data, slice.size) : out;
}

/* A C string for the caller to free, or null for a null slice. */
static inline char *slice_copy(struct slice slice)
{
    if (!slice.data)
        return NULL;
    return memcpy(allocate(slice.size + 1), slice.data, slice.size);
}
