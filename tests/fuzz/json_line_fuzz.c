/* Lines of the file sink: a whole one is never taken for torn, and any piece of one is. */
#include "codecs/json_line.h"
#include "tests/fuzz/fuzz.h"

enum {
    CUTS_MAX = 16,
};

static bool is_torn(struct slice line, size_t size)
{
    return json_line_is_torn((struct slice){fuzz_copy((struct slice){line.data, size}), size});
}

void fuzz(struct slice input)
{
    json_line_is_torn(input);
    struct event event = fuzz_event(input);
    struct arena arena = {0};
    struct error error;
    if (json_line_encode(&event, &arena, &error)) {
        struct slice line = event.encoded;
        size_t whole = line.size - 1;
        invariant(memchr(line.data, '\n', line.size) == line.data + whole);
        invariant(!is_torn(line, whole) && is_torn(line, whole - 1));
        size_t step = whole / CUTS_MAX + 1;
        for (size_t size = 1 + input.size % step; size < whole; size += step)
            invariant(is_torn(line, size));
    }
    arena_clear(&arena);
}
