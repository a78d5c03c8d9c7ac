/* Any bytes are safe in both directions. What decodes is JSON, and JSON keeps its meaning: after
 * one round trip, which settles the spelling, nothing changes. */
#include "codecs/json_reader.h"
#include "codecs/serializer.h"
#include "tests/fuzz/fuzz.h"

/* Returns a null slice on failure. */
static struct slice apply(serializer_function *function, struct slice input)
{
    struct buffer room = {0};
    struct slice result;
    struct error error;
    if (function(input, &room, &result, &error))
        result.data = fuzz_copy(result);
    else
        result = (struct slice){0};
    buffer_free(&room);
    return result;
}

static void check_members(struct slice input, bool valid)
{
    struct error error;
    size_t count;
    if (!json_count_object(input, &count, &error))
        return;
    invariant(valid);
    struct header *members = allocate(count * sizeof *members + 1);
    json_read_object(fuzz_copy(input), input.size, members);
    for (size_t i = 0; i < count; i++)
        invariant(members[i].type == HEADER_TEXT || json_check(members[i].value, &error));
    free(members);
}

void fuzz(struct slice input)
{
    struct error error;
    bool valid = json_check(input, &error);
    check_members(input, valid);
    for (int kind = SERIALIZER_MSGPACK; kind <= SERIALIZER_PROTOBUF; kind++) {
        const struct serializer *serializer = &serializers[kind];
        struct slice decoded = apply(serializer->decode, input);
        invariant(!decoded.data || json_check(decoded, &error));

        struct slice encoded = apply(serializer->encode, input);
        invariant(valid == (encoded.data != NULL));
        if (!valid)
            continue;
        decoded = apply(serializer->decode, encoded);
        invariant(decoded.data && same_slice(apply(serializer->encode, decoded), encoded));
    }
}
