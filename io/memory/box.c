#include "io/memory/box.h"

#include <time.h>

#define ENTRY_LIMIT_MAX INT64_C(1000000000)
#define DURATION_MAX_US (3650 * DAY)
#define MEMORY_CAP_MIN (256 * KIB)

struct baton_box_options baton_box_defaults(void)
{
    return (struct baton_box_options){
        .entry_limit = 2048,
        .fraction_kept = 0.5,
        .time_to_live_us = 5 * MINUTE,
        .scan_interval_us = 10 * MINUTE,
        .memory_cap = 256 * MIB,
        .wait_us = 30 * SECOND,
    };
}

bool box_check_options(const struct baton_box_options *options, struct error *error)
{
    int64_t limit = options->entry_limit;
    if (limit != -1 && (limit < 1 || limit > ENTRY_LIMIT_MAX))
        return fail(error, "entry_limit must be from 1 to 1000000000, or -1 for no compaction");
    if (!(options->fraction_kept >= 0 && options->fraction_kept <= 1))
        return fail(error, "fraction_kept must be from 0 to 1");
    if (options->time_to_live_us < MILLISECOND || options->time_to_live_us > DURATION_MAX_US)
        return fail(error, "the time to live must be from 1 ms to 3650 days");
    if (options->scan_interval_us < MILLISECOND || options->scan_interval_us > DURATION_MAX_US)
        return fail(error, "the scan interval must be from 1 ms to 3650 days");
    if (options->memory_cap < MEMORY_CAP_MIN)
        return fail(error, "memory_cap must be at least 256 KiB");
    if (options->wait_us < -1 || options->wait_us > DURATION_MAX_US)
        return fail(error, "wait_us must be from 0 to 3650 days, or -1 to wait for ever");
    return true;
}

static void write_log(const struct log *log, const char *level, const char *message)
{
    const struct box *box = container_of(log, const struct box, log);
    box->options.log(box->options.log_context, level, message);
}

bool box_init(struct box *box, enum box_kind kind, const struct baton_box_options *options,
              struct baton_error *report)
{
    struct error error;
    *box = (struct box){.kind = kind, .options = options ? *options : baton_box_defaults()};
    box->log.write = box->options.log ? write_log : NULL;
    return box_check_options(&box->options, &error) ||
           public_fail(report, "in-memory %s: %s", box_kind_name(kind), error.text);
}

const char *box_kind_name(enum box_kind kind)
{
    return kind == BOX_OUTBOX ? "outbox" : kind == BOX_INBOX ? "inbox" : "queue";
}

struct box *box_of(const struct setting *url, enum box_kind kind, struct error *error)
{
    struct box *box = url->object;
    if (box && box->kind == kind)
        return box;
    const char *name = box_kind_name(kind);
    (void)setting_fail(url, error,
                       "an in-memory %s is for programs that use libbaton, and must come from "
                       "baton_%s_new",
                       name, name);
    return NULL;
}

int64_t box_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}
