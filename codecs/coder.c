#include "codecs/coder.h"

#include "base/public.h"
#include "base/units.h"

struct baton_output {
    struct buffer *room;
    size_t size_max;
    bool overflowed;
};

bool baton_write(struct baton_output *output, const void *data, size_t size)
{
    output->overflowed |= size > output->size_max - output->room->size;
    if (!output->overflowed)
        buffer_append(output->room, (struct slice){data, size});
    return !output->overflowed;
}

static bool convert(const struct baton_coder *coder, baton_converter *function, const char *verb,
                    struct slice *body, struct baton_output output, struct error *error)
{
    const char *name = coder->name ? coder->name : "the program's coder";
    if (!function)
        return fail(error, "%s has no function to %s with", name, verb);
    struct baton_error cause;
    cause.text[0] = '\0';
    output.room->size = 0;
    /* An empty result must not become a null one. */
    buffer_reserve(output.room, 0);
    bool ok = function(coder->context, public_bytes(*body), &output, &cause);
    if (output.overflowed)
        return fail(error, "%s makes more than %zu bytes of its body", name, output.size_max);
    *body = buffer_slice(output.room);
    return ok || fail(error, "%s cannot %s its body: %s", name, verb, public_reason(&cause));
}

bool coder_encode(const struct baton_coder *coder, struct slice *body, struct buffer *room,
                  struct error *error)
{
    return convert(coder, coder->encode, "encode", body,
                   (struct baton_output){.room = room, .size_max = GIB}, error);
}

bool coder_decode(const struct baton_coder *coder, struct slice *body, size_t size_max,
                  struct buffer *room, struct error *error)
{
    return convert(coder, coder->decode, "decode", body,
                   (struct baton_output){.room = room, .size_max = size_max}, error);
}
