/* The members of a jsonb object: any bytes are safe, and headers survive printing and splitting. */
#include "codecs/json.h"
#include "tests/fuzz/fuzz.h"

/* Returns null if the text is no object. */
static struct header *split(struct slice object, ptrdiff_t *count)
{
    char *copy = fuzz_copy(object);
    *count = json_count_members((struct slice){copy, object.size});
    if (*count <= 0)
        return NULL;
    struct header *members = allocate(*count * sizeof *members);
    json_split_members(copy, object.size, members);
    for (const struct header *member = members; member < members + *count; member++) {
        invariant(member->name.data > copy && member->value.data > member->name.data);
        invariant(member->value.data + member->value.size < copy + object.size);
    }
    return members;
}

static void append_string(struct buffer *out, const char *prefix, struct slice text)
{
    buffer_append(out, slice_of(prefix));
    char *string = allocate(json_string_room(text));
    buffer_append(out, (struct slice){string, json_put_string(string, text) - string});
    free(string);
}

static void check_round_trip(struct slice name, struct slice value)
{
    struct buffer nested = {0}, object = {0};
    append_string(&nested, "[1, {", name);
    append_string(&nested, ": ", value);
    buffer_append(&nested, SLICE("}]"));
    append_string(&object, "{", name);
    append_string(&object, ": ", value);
    append_string(&object, ", ", value);
    buffer_append(&object, SLICE(": "));
    buffer_append(&object, buffer_slice(&nested));
    buffer_append(&object, SLICE("}"));

    ptrdiff_t count;
    struct header *members = split(buffer_slice(&object), &count);
    invariant(count == 2 && members[0].type == HEADER_TEXT && members[1].type == HEADER_JSON);
    invariant(same_slice(members[0].name, name) && same_slice(members[0].value, value));
    invariant(same_slice(members[1].name, value));
    invariant(same_slice(members[1].value, buffer_slice(&nested)));
    free(members);
    buffer_free(&nested);
    buffer_free(&object);
}

void fuzz(struct slice input)
{
    ptrdiff_t count;
    free(split(input, &count));
    invariant(json_value_size(input) <= input.size);
    struct slice name = fuzz_line(&input);
    check_round_trip(name, input.data ? input : SLICE(""));
}
