/* What the in-memory outbox, inbox and queue have in common. */
#pragma once

#include "base/log.h"
#include "base/public.h"
#include "base/setting.h"

/* The first member of each, so that a setting's object can be told for what it is. */
enum box_kind {
    BOX_OUTBOX = 1,
    BOX_INBOX,
    BOX_QUEUE,
};

struct box {
    enum box_kind kind;
    struct baton_box_options options;
    struct log log;
};

bool box_check_options(const struct baton_box_options *options, struct error *error);
/* Null options mean the defaults. */
bool box_init(struct box *box, enum box_kind kind, const struct baton_box_options *options,
              struct baton_error *report);
const char *box_kind_name(enum box_kind kind);
/* The box that a URL stands for, or null and an error. */
struct box *box_of(const struct setting *url, enum box_kind kind, struct error *error);

/* How many of `count` entries compaction wants gone. */
static inline size_t box_surplus(const struct baton_box_options *options, size_t count)
{
    int64_t limit = options->entry_limit;
    if (limit < 0 || count < (size_t)limit)
        return 0;
    return count - MIN((int64_t)((double)limit * options->fraction_kept), limit - 1);
}

/* Monotonic, and cheap enough for each event since it moves in steps of a few milliseconds. */
int64_t box_now_us(void);

/* Null data has no size, whatever the caller says. */
static inline struct slice box_slice(struct baton_bytes bytes)
{
    return (struct slice){bytes.data, bytes.data ? bytes.size : 0};
}
