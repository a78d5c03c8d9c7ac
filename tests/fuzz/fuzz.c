#include "tests/fuzz/fuzz.h"

#include <errno.h>

#include "engine/arena.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
DECLARE_WRAP(arena_reserve);
DECLARE_WRAP(buffer_read_file);

/* libFuzzer passes no context. */
static struct {
    struct buffer copies; /* of pointers */
    const char *file_path;
    struct slice file_contents;
} current;

static void *keep(void *memory)
{
    invariant(memory);
    buffer_append(&current.copies, (struct slice){(const char *)&memory, sizeof memory});
    return memory;
}

char *fuzz_copy(struct slice bytes)
{
    /* ASan gives a pointer even for no bytes. */
    char *copy = keep(malloc(bytes.size));
    slice_put(copy, bytes);
    return copy;
}

char *fuzz_text(struct slice bytes)
{
    return keep(strndup(bytes.data ? bytes.data : "", bytes.size));
}

struct slice fuzz_line(struct slice *rest)
{
    struct slice line = *rest;
    if (!line.data)
        return line;
    const char *end = memchr(line.data, '\n', line.size);
    if (end)
        line.size = end - line.data;
    *rest = end ? (struct slice){end + 1, rest->size - line.size - 1} : (struct slice){0};
    return (struct slice){fuzz_copy(line), line.size};
}

struct event fuzz_event(struct slice rest)
{
    struct event event = {0};
    event.destination = event.routing_key = event.topic = fuzz_line(&rest);
    event.payload = fuzz_line(&rest);
    event.message_id = rest.data ? fuzz_line(&rest) : SLICE("id");
    event.routed_key = event.key = fuzz_line(&rest);
    event.type = fuzz_line(&rest);
    event.headers = keep(calloc(rest.size / 2 + 1, sizeof *event.headers));
    while (rest.data) {
        struct header *header = &event.headers[event.header_count++];
        header->name = fuzz_line(&rest);
        header->value = rest.data ? fuzz_line(&rest) : SLICE("");
    }
    return event;
}

void fuzz_provide_file(const char *path, struct slice contents)
{
    current.file_path = path;
    current.file_contents = contents;
}

bool WRAP(buffer_read_file)(struct buffer *buffer, const char *path, size_t size_max)
{
    if (!same_text(path, current.file_path) || current.file_contents.size > size_max) {
        errno = ENOENT;
        return false;
    }
    buffer_append(buffer, current.file_contents);
    return true;
}

/* A real arena's large chunks would hide an overrun. */
char *WRAP(arena_reserve)(struct arena *arena, size_t size)
{
    arena->room = size;
    return arena->next = keep(malloc(size));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz((struct slice){(const char *)data, size});
    for (size_t i = 0; i < current.copies.size / sizeof(void *); i++)
        free(((void **)current.copies.data)[i]);
    buffer_free(&current.copies);
    current.file_path = NULL;
    return 0;
}
