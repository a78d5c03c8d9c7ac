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

static const struct header *find_unmet(const struct route *route, const struct event *event)
{
    for (size_t i = 0; i < route->condition_count; i++) {
        const struct header *condition = &route->conditions[i];
        struct slice value = event_header(event, condition->name);
        if (!value.data || !pattern_matches(condition->value.data, value))
            return condition;
    }
    return NULL;
}

bool route_takes(const struct route *route, const struct event *event)
{
    return route_matches(route, event->topic) && !find_unmet(route, event);
}

bool route_refuse(const struct route *route, const struct event *event, struct error *error)
{
    const struct header *unmet = find_unmet(route, event);
    if (!unmet)
        return fail(error, "no sink takes its topic \"%.*s\"", SLICE_SHOWN(event->topic));
    struct slice value = event_header(event, unmet->name);
    if (!value.data)
        return fail(error, "no sink takes its topic \"%.*s\" without header %.*s",
                    SLICE_SHOWN(event->topic), SLICE_SHOWN(unmet->name));
    return fail(error, "no sink takes its topic \"%.*s\" with %.*s \"%.*s\"",
                SLICE_SHOWN(event->topic), SLICE_SHOWN(unmet->name), SLICE_SHOWN(value));
}

static bool fail_lacking(struct slice field, struct error *error)
{
    if (!field.data)
        return fail(error, "the program's selector gave it no destination");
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

static void set_key(struct event *event, struct slice key)
{
    int64_t run = event->id / KEYLESS_RUN;
    event->routed_key = key;
    event->key_hash = key.data ? XXH3_64bits(key.data, key.size) : XXH3_64bits(&run, sizeof run);
}

bool route_apply(const struct route *route, struct event *event, struct arena *arena,
                 struct error *error)
{
    struct slice key;
    enum template_result result = template_render(route->key, event, arena, &key);
    if (result == TEMPLATE_MISSING)
        return fail_lacking(key, error);
    set_key(event, result == TEMPLATE_NULL_KEY ? (struct slice){0} : key);
    return render(route->destination, event, arena, &event->destination, error) &&
           render(route->routing_key, event, arena, &event->routing_key, error);
}

void route_fall_back(struct event *event)
{
    set_key(event, event->key);
    event->destination = event->topic;
    event->routing_key = (struct slice){0};
}

static uint64_t hash_on(uint64_t seed, struct slice text)
{
    return XXH3_64bits_withSeed(text.data, text.size, seed);
}

uint64_t route_destination_hash(const struct event *event)
{
    return hash_on(hash_on(0, event->destination), event->routing_key);
}

uint64_t route_order_hash(const struct event *event)
{
    if (!event->routed_key.data)
        return hash_on(0, (struct slice){(const char *)&event->id, sizeof event->id});
    return hash_on(route_destination_hash(event), event->routed_key);
}

uint64_t route_fingerprint(const struct route *route, uint64_t seed)
{
    for (size_t i = 0; i < route->pattern_count; i++)
        seed = hash_on(seed, slice_of(route->patterns[i]));
    for (size_t i = 0; i < route->condition_count; i++)
        seed = hash_on(hash_on(seed, route->conditions[i].name), route->conditions[i].value);
    const struct text_template *templates[] = {route->destination, route->routing_key, route->key};
    for (size_t i = 0; i < count_of(templates); i++)
        seed = hash_on(seed, slice_of(templates[i] ? template_source(templates[i]) : ""));
    return seed;
}

void route_free(struct route *route)
{
    free(route->patterns);
    free(route->conditions);
    template_free(route->destination);
    template_free(route->routing_key);
    template_free(route->key);
}
