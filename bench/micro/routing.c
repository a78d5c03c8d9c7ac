#include "bench/micro/harness.h"
#include "engine/route.h"

static void route_events(size_t count, const char *pattern, const char *topic, const char *key)
{
    struct error error;
    struct route route = {
        .patterns = memcpy(allocate(sizeof pattern), &pattern, sizeof pattern),
        .pattern_count = pattern != NULL,
        .destination = template_parse(topic, &error),
        .key = template_parse(key, &error),
    };
    struct header header = {SLICE("region"), SLICE("eu-west"), HEADER_TEXT};
    struct event event = {
        .topic = SLICE("orders.placed"),
        .key = SLICE("acme:order:123456"),
        .headers = &header,
        .header_count = 1,
    };
    struct arena arena = {0};
    for (size_t i = 0; i < count; i++) {
        invariant(route_matches(&route, event.topic) &&
                  route_apply(&route, &event, &arena, &error));
        micro_keep(&event);
        if (i % 100 == 0)
            arena_clear(&arena); /* as when a batch returns */
    }
    arena_clear(&arena);
    route_free(&route);
}

static void by_default(size_t count)
{
    route_events(count, NULL, "{topic}", "{key}");
}

static void by_templates(size_t count)
{
    route_events(count, "orders.*", "{header.region}.{topic}", "{key|before(:)}");
}

const struct micro routing_micros[] = {
    {"routing/default", by_default},
    {"routing/templates", by_templates},
    {0},
};
