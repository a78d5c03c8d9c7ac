/* Between baton's own types and those of its public header. */
#pragma once

#include "base/slice.h"
#include "include/baton.h"

/* Describes a failure to a library caller, who may have passed null. Returns false. */
bool public_fail(struct baton_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* What a caller's function has written, which may be nothing, or lack its end. */
static inline const char *public_reason(struct baton_error *error)
{
    error->text[sizeof error->text - 1] = '\0';
    return *error->text ? error->text : "it gave no reason";
}

static inline struct baton_bytes public_bytes(struct slice slice)
{
    return (struct baton_bytes){slice.data, slice.size};
}

static inline struct slice public_slice(struct baton_bytes bytes)
{
    return (struct slice){bytes.data, bytes.size};
}
