#include "base/setting.h"

#include <ctype.h>

#include "base/memory.h"
#include "base/reference.h"

struct setting *setting_add(struct setting *parent, enum setting_kind kind, const char *name,
                            const char *origin)
{
    struct setting *setting = allocate(sizeof *setting);
    setting->kind = kind;
    setting->name = name ? text_copy(name) : NULL;
    setting->origin = text_copy(origin);
    if (parent) {
        *(parent->last ? &parent->last->next : &parent->first) = setting;
        parent->last = setting;
    }
    return setting;
}

bool setting_assign(struct setting *setting, const char *raw, struct error *error)
{
    setting->raw = text_copy(raw);
    setting->value = reference_expand(raw, error);
    return setting->value || setting_blame(setting, error);
}

void setting_free(struct setting *root)
{
    for (struct setting *next; root; root = next) {
        next = root->next;
        setting_free(root->first);
        free(root->name);
        free(root->origin);
        free(root->raw);
        free(root->value);
        free(root->owned);
        free(root);
    }
}

void setting_replace(struct setting *parent, struct setting *child, struct setting *with)
{
    struct setting **link = &parent->first;
    struct setting *previous = NULL;
    for (; *link != child; link = &previous->next)
        previous = *link;
    if (with)
        with->next = child->next;
    *link = with ? with : child->next;
    if (parent->last == child)
        parent->last = with ? with : previous;
    child->next = NULL;
}

struct setting *setting_as_map(struct setting *parent, struct setting *child, const char *key)
{
    if (child->kind == SETTING_MAP)
        return child;
    struct setting *map = setting_add(NULL, SETTING_MAP, child->name, child->origin);
    setting_replace(parent, child, map);
    free(child->name);
    child->name = text_copy(key);
    map->first = map->last = child;
    return map;
}

static int fold(char letter)
{
    return letter == '-' ? '_' : tolower((unsigned char)letter);
}

bool setting_name_equal(const char *a, const char *b)
{
    for (; *a && fold(*a) == fold(*b); a++)
        b++;
    return !*a && !*b;
}

struct setting *setting_find(const struct setting *map, const char *name)
{
    struct setting *child = map && map->kind == SETTING_MAP ? map->first : NULL;
    while (child && !setting_name_equal(child->name, name))
        child = child->next;
    return child;
}
