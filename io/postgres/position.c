#include "io/postgres/position.h"

#include <inttypes.h>

#include "base/memory.h"
#include "codecs/json.h"

enum {
    VERSION = 1,
    MEMBERS_MAX = 8,
};

struct members {
    struct header items[MEMBERS_MAX];
    ptrdiff_t count;
};

/* A copy of the member's value, or null. */
static char *find(const struct members *members, const char *name)
{
    for (ptrdiff_t i = 0; i < members->count; i++)
        if (slice_equal(members->items[i].name, slice_of(name)))
            return slice_copy(members->items[i].value);
    return NULL;
}

static bool find_integer(const struct members *members, const char *name, int64_t *out)
{
    char *text = find(members, name);
    char *end = text;
    *out = text ? strtoll(text, &end, 10) : 0;
    bool ok = end != text && !*end;
    free(text);
    return ok;
}

static bool is_snapshot(const char *text)
{
    return text && !text[strspn(text, "0123456789:,")];
}

static bool read_members(struct position *position, const struct members *members)
{
    int64_t version;
    position->from = find(members, "from");
    position->to = find(members, "to");
    return find_integer(members, "version", &version) && version == VERSION &&
           is_snapshot(position->from) && find_integer(members, "from_hi", &position->from_hi) &&
           (!position->to ||
            (is_snapshot(position->to) && find_integer(members, "to_hi", &position->to_hi) &&
             find_integer(members, "last_id", &position->last_id)));
}

bool position_parse(struct position *position, const char *text, struct error *error)
{
    position_free(position);
    char *copy = text_copy(text);
    struct members members = {.count = json_count_members(slice_of(copy))};
    bool ok = members.count > 0 && members.count <= MEMBERS_MAX;
    if (ok)
        json_split_members(copy, strlen(copy), members.items);
    ok = ok && read_members(position, &members);
    free(copy);
    return ok || fail(error, "the saved position is damaged, or from a newer baton; upgrade baton, "
                             "or start over with `baton forget`");
}

char *position_format(const struct position *position)
{
#define BETWEEN_WINDOWS "{\"version\": %d, \"from\": \"%s\", \"from_hi\": %" PRId64
    if (!position->to)
        return text_format(BETWEEN_WINDOWS "}", VERSION, position->from, position->from_hi);
    return text_format(BETWEEN_WINDOWS ", \"to\": \"%s\", \"to_hi\": %" PRId64
                                       ", \"last_id\": %" PRId64 "}",
                       VERSION, position->from, position->from_hi, position->to, position->to_hi,
                       position->last_id);
}

void position_close_window(struct position *position)
{
    free(position->from);
    *position = (struct position){.from = position->to, .from_hi = position->to_hi};
}

void position_free(struct position *position)
{
    free(position->from);
    free(position->to);
    *position = (struct position){0};
}
