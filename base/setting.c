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

void setting_adopt(struct setting *list, struct setting *item, struct setting *next)
{
    struct setting **link = &list->first;
    while (*link != next)
        link = &(*link)->next;
    free(item->name);
    item->name = NULL;
    item->next = next;
    *link = item;
    if (!next)
        list->last = item;
}

static struct setting *wrap(struct setting *parent, struct setting *child, enum setting_kind kind,
                            const char *name)
{
    if (child->kind == kind)
        return child;
    struct setting *wrapper = setting_add(NULL, kind, child->name, child->origin);
    setting_replace(parent, child, wrapper);
    setting_adopt(wrapper, child, NULL);
    child->name = name ? text_copy(name) : NULL;
    return wrapper;
}

struct setting *setting_as_map(struct setting *parent, struct setting *child, const char *name)
{
    return wrap(parent, child, SETTING_MAP, name);
}

struct setting *setting_as_list(struct setting *parent, struct setting *child)
{
    return wrap(parent, child, SETTING_LIST, NULL);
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
