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

static bool read_window(void *target, const struct members *members)
{
    struct position *position = target;
    position->from = find(members, "from");
    position->to = find(members, "to");
    return is_snapshot(position->from) && find_integer(members, "from_hi", &position->from_hi) &&
           (!position->to ||
            (is_snapshot(position->to) && find_integer(members, "to_hi", &position->to_hi) &&
             find_integer(members, "last_id", &position->last_id)));
}

static bool read_wal(void *target, const struct members *members)
{
    struct wal_position *position = target;
    position->in_backlog = find_integer(members, "backlog", &position->backlog);
    return find_integer(members, "lsn", (int64_t *)&position->lsn) &&
           find_integer(members, "change_lsn", (int64_t *)&position->change_lsn) ==
               find_integer(members, "change_count", &position->change_count);
}

static bool parse(void *target, bool (*read)(void *, const struct members *), const char *text,
                  struct error *error)
{
    int64_t version;
    char *copy = text_copy(text);
    struct members members = {.count = json_count_members(slice_of(copy))};
    bool ok = members.count > 0 && members.count <= MEMBERS_MAX;
    if (ok)
        json_split_members(copy, strlen(copy), members.items);
    ok = ok && find_integer(&members, "version", &version) && version == VERSION &&
         read(target, &members);
    free(copy);
    return ok || fail(error, "the saved position is damaged, or from a newer baton; upgrade baton, "
                             "or start over with `baton forget`");
}

bool position_parse(struct position *position, const char *text, struct error *error)
{
    position_free(position);
    return parse(position, read_window, text, error);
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

bool wal_position_parse(struct wal_position *position, const char *text, struct error *error)
{
    return parse(position, read_wal, text, error);
}

char *wal_position_format(const struct wal_position *position)
{
#define AT_LSN "{\"version\": %d, \"lsn\": %" PRIu64
    if (position->in_backlog)
        return text_format(AT_LSN ", \"backlog\": %" PRId64 "}", VERSION, position->lsn,
                           position->backlog);
    if (position->change_lsn)
        return text_format(AT_LSN ", \"change_lsn\": %" PRIu64 ", \"change_count\": %" PRId64 "}",
                           VERSION, position->lsn, position->change_lsn, position->change_count);
    return text_format(AT_LSN "}", VERSION, position->lsn);
}

/* Every event from the WAL needs one, which is too often for snprintf. */
static char *put_hex(char *out, uint32_t value)
{
    for (int shift = (31 - __builtin_clz(value | 1)) / 4 * 4; shift >= 0; shift -= 4)
        *out++ = "0123456789ABCDEF"[value >> shift & 15];
    return out;
}

char *lsn_format(char out[LSN_BYTES_MAX], uint64_t lsn)
{
    char *slash = put_hex(out, lsn >> 32);
    *slash = '/';
    *put_hex(slash + 1, (uint32_t)lsn) = '\0';
    return out;
}
