#include "engine/route.h"

#include <xxhash.h>

/* Events without a key move to another shard and partition every so many, which spreads them
 * evenly and still fills the brokers' batches. */
enum {
    KEYLESS_RUN = 32,
};

/* Topics are not C strings, and only * is special, so fnmatch does not fit. */
static bool pattern_matches(const char *pattern, struct slice text)
{
    const char *after_star = NULL;
    size_t star_end = 0;
    for (size_t i = 0; i < text.size;) {
        if (*pattern == '*') {
            after_star = ++pattern;
            star_end = i;
        } else if (*pattern && *pattern == text.data[i]) {
            pattern++;
            i++;
        } else if (after_star) {
            pattern = after_star;
            i = ++star_end;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

bool route_matches(const struct route *route, struct slice topic)
{
    for (size_t i = 0; i < route->pattern_count; i++)
        if (pattern_matches(route->patterns[i], topic))
            return true;
    return route->pattern_count == 0;
}

static bool fail_lacking(struct slice field, struct error *error)
{
    return fail(error,
                "it has no %.*s, which a template needs; give a default, as in {%.*s|or(none)}",
                SLICE_SHOWN(field), SLICE_SHOWN(field));
}

static bool render(const struct text_template *parsed, const struct event *event,
                   struct arena *arena, struct slice *result, struct error *error)
{
    return !parsed || template_render(parsed, event, arena, result) == TEMPLATE_RENDERED ||
           fail_lacking(*result, error);
}

bool route_apply(const struct route *route, struct event *event, struct arena *arena,
                 struct error *error)
{
    struct slice key;
    enum template_result result = template_render(route->key, event, arena, &key);
    if (result == TEMPLATE_MISSING)
        return fail_lacking(key, error);
    if (result == TEMPLATE_NULL_KEY) {
        int64_t run = event->id / KEYLESS_RUN;
        event->key_hash = XXH3_64bits(&run, sizeof run);
    } else {
        event->routed_key = key;
        event->key_hash = XXH3_64bits(key.data, key.size);
    }
    return render(route->destination, event, arena, &event->destination, error) &&
           render(route->routing_key, event, arena, &event->routing_key, error);
}

void route_free(struct route *route)
{
    free(route->patterns);
    template_free(route->destination);
    template_free(route->routing_key);
    template_free(route->key);
}
