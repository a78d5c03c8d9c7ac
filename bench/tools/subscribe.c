/* A subscriber on libbaton whose handler only counts. It drains a source of COUNT messages.
 * Prints JSON: the rate between the first and the last of them, and its CPU time. */
#include "tool.h"

#include "include/baton.h"

#include <stdatomic.h>

struct tally {
    int64_t expected;
    atomic_int_fast64_t handled;
    int64_t first_us, last_us;
};

static enum baton_verdict count(void *context, const struct baton_delivery *delivery,
                                struct baton_error *reason)
{
    (void)delivery, (void)reason;
    struct tally *tally = context;
    int64_t handled = atomic_fetch_add_explicit(&tally->handled, 1, memory_order_relaxed) + 1;
    if (handled == 1)
        tally->first_us = tool_now_us();
    if (handled == tally->expected)
        tally->last_us = tool_now_us();
    return BATON_HANDLED;
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc % 2 == 0)
        tool_fail("usage: URL COUNT [SETTING VALUE]...");
    struct tally tally = {.expected = tool_number(argv[2])};
    struct baton_builder *builder = baton_builder_new();
    struct baton_settings *pipeline = baton_pipeline(builder, "bench");
    baton_set(pipeline, "from", argv[1]);
    for (int i = 3; i < argc; i += 2)
        baton_set(pipeline, argv[i], argv[i + 1]);
    baton_handle(pipeline, NULL, 0, count, &tally);

    struct baton_error error;
    struct baton *baton = baton_start(builder, BATON_DRAIN, &error);
    if (!baton || !baton_wait(baton, BATON_FOREVER, &error))
        tool_fail("%s", error.text);
    baton_free(baton);
    if (tally.handled != tally.expected)
        tool_fail("%lld messages were handled, not %s", (long long)tally.handled, argv[2]);
    tool_report_rate(tally.expected, tally.last_us - tally.first_us);
    return 0;
}
