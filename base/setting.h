/* What the user wrote, in a file or as flags, before it has any meaning: a tree in which each node
 * remembers where it came from, so that any later error can point there. */
#pragma once

#include <stddef.h>

#include "base/error.h"

enum setting_kind {
    SETTING_VALUE,
    SETTING_LIST,
    SETTING_MAP,
};

struct setting {
    enum setting_kind kind;
    char *name;   /* null in a list */
    char *origin; /* "baton.yaml:12: retention" or "--retention" */
    char *raw;    /* as written; expand it again at each connect to follow a rotated secret */
    char *value;  /* with references expanded */
    void *object; /* a library caller's, which the value stands for; not owned */
    void *owned;  /* freed with this node, and never copied */
    bool known;   /* an option table has claimed it */
    bool preset;  /* it comes from the layout, and the user has not written it */
    struct setting *first;
    struct setting *last;
    struct setting *next;
};

/* Copies its arguments. The parent, if there is one, owns the new node. */
struct setting *setting_add(struct setting *parent, enum setting_kind kind, const char *name,
                            const char *origin);
bool setting_assign(struct setting *setting, const char *raw, struct error *error);
void setting_free(struct setting *root);
/* Takes the child out without freeing it, and puts the other in its place unless that is null. */
void setting_replace(struct setting *parent, struct setting *child, struct setting *with);
/* Puts a node that has no parent before another item, or with null at the end. */
void setting_adopt(struct setting *list, struct setting *item, struct setting *next);
/* Unless the child is of that kind already, a new node takes its place and holds it. */
struct setting *setting_as_map(struct setting *parent, struct setting *child, const char *name);
struct setting *setting_as_list(struct setting *parent, struct setting *child);

/* Names match in any letter case, and - matches _. */
bool setting_name_equal(const char *a, const char *b);
/* The map may be null, or no map at all. */
struct setting *setting_find(const struct setting *map, const char *name);

/* Null for a setting that was not given. */
static inline const char *setting_value(const struct setting *setting)
{
    return setting ? setting->value : NULL;
}

static inline void *setting_object(const struct setting *setting)
{
    return setting ? setting->object : NULL;
}

/* A single value or map counts as a list of one. */
#define setting_for_each(item, list)                                                               \
    for (struct setting * (item) = (list)->kind == SETTING_LIST ? (list)->first : (list); (item);  \
         (item) = (list)->kind == SETTING_LIST ? (item)->next : NULL)

/* Blames the setting for an error that is already described. Returns false. */
#define setting_blame(setting, error)                                                              \
    ((error)->misuse = true, fail_within(error, "%s", (setting)->origin))
#define setting_fail(setting, error, ...)                                                          \
    (error_set(error, true, __VA_ARGS__), setting_blame(setting, error))
