/* Option tables: each module lists its settings once, and the YAML reader, the flags and --help
 * all work from that list. A table ends with an entry that has no name. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/setting.h"
#include "base/slice.h"

/* Each kind names the type of the field that it fills. */
enum option_kind {
    OPTION_TEXT,     /* struct setting *, a single value; null if not given */
    OPTION_TREE,     /* struct setting *, of any shape; null if not given */
    OPTION_SWITCH,   /* bool */
    OPTION_CHOICE,   /* int, an index into the choices */
    OPTION_COUNT,    /* int64_t */
    OPTION_DURATION, /* int64_t, microseconds */
    OPTION_SIZE,     /* int64_t, bytes */
};

struct option_spec {
    const char *name;
    enum option_kind kind;
    size_t offset;
    const char *fallback; /* the default, as a user would write it; not for text and trees */
    const char *min;
    const char *max;
    const char *choices; /* "oldest|now" */
    const char *help;
};

void option_set_defaults(const struct option_spec *table, void *target);
/* Fills the fields for which the map, which may be null, has a setting. */
bool option_read(const struct option_spec *table, const struct setting *map, void *target,
                 struct error *error);
/* Refuses a setting that no table has read. The tables, ended by null, supply the suggestions. */
bool option_check_known(const struct setting *map, const struct option_spec *const *tables,
                        struct error *error);
const struct option_spec *option_find(const struct option_spec *table, const char *name);
/* Null past the last. */
struct slice option_choice(const char *choices, int index);
/* Returns -1 if the text is none of them. */
int option_find_choice(const char *choices, const char *text);
bool option_parse_duration(const char *text, int64_t *duration_us);
