/* Topic patterns, against a matcher that tries every way. The input is a pattern and a topic. */
#include "engine/route.h"
#include "tests/fuzz/fuzz.h"

static bool matches(const char *pattern, struct slice topic)
{
    /* Whether the pattern so far matches the first i bytes. */
    bool *reaches = allocate(topic.size + 1);
    reaches[0] = true;
    for (; *pattern; pattern++) {
        if (*pattern == '*') {
            for (size_t i = 1; i <= topic.size; i++)
                reaches[i] |= reaches[i - 1];
            continue;
        }
        for (size_t i = topic.size; i > 0; i--)
            reaches[i] = reaches[i - 1] && topic.data[i - 1] == *pattern;
        reaches[0] = false;
    }
    bool result = reaches[topic.size];
    free(reaches);
    return result;
}

void fuzz(struct slice input)
{
    const char *pattern = fuzz_text(fuzz_line(&input));
    struct slice topic = input.data ? input : SLICE("");
    struct route route = {.patterns = &pattern, .pattern_count = 1};
    invariant(route_matches(&route, topic) == matches(pattern, topic));
}
