/* What the libFuzzer targets share. A target checks its properties with invariant. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "engine/event.h"

/* Each target defines this. */
void fuzz(struct slice input);

/* Copies last until the input is done. Each fits exactly, so that ASan sees overruns. */
char *fuzz_copy(struct slice bytes);
/* Ends at the first NUL. */
char *fuzz_text(struct slice bytes);

/* Takes a copy of the input up to the next line feed. It is null once the input is used up. */
struct slice fuzz_line(struct slice *rest);
/* An event from lines: topic, payload, message id, key, type, then header names and values. */
struct event fuzz_event(struct slice rest);

/* No target reads the disk. This one file exists, until the input is done. */
void fuzz_provide_file(const char *path, struct slice contents);

/* Tells null from empty. */
static inline bool same_slice(struct slice a, struct slice b)
{
    return a.data && b.data ? slice_equal(a, b) : a.data == b.data;
}

static inline bool same_text(const char *a, const char *b)
{
    return same_slice(slice_of(a), slice_of(b));
}

/* The linker sends the library's calls of `name` to WRAP(name), as CMakeLists.txt asks. */
#define WRAP(name) __wrap_##name
#define REAL(name) __real_##name
#define DECLARE_WRAP(name) __typeof__(name) WRAP(name), REAL(name)
