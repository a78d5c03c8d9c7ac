#include "lib/handlers.h"

#include "io/handlers/roster.h"

enum {
    NAME_BYTES_MAX = 64,
};

/* Fit for a group, a topic and a queue alike. */
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

/* They stand beside the list, and belong to the sink. */
static const char *const sink_settings[] = {"concurrency", "entities", "key"};

static bool share_subscription(const struct setting *a, const struct setting *b)
{
    const struct setting *x = setting_find(a, "name"), *y = setting_find(b, "name");
    if (!x || !y)
        return x == y;
    return x->value && y->value ? strcmp(x->value, y->value) == 0 : a == b;
}

bool handlers_begin_subscription(struct setting *list, const struct setting *item)
{
    setting_for_each (other, list)
        if (share_subscription(other, item))
            return other == item;
    return false;
}

static bool check_name(const struct setting *name, struct error *error)
{
    size_t size = name->value ? strlen(name->value) : 0;
    return (size && size <= NAME_BYTES_MAX && strspn(name->value, NAME_LETTERS) == size) ||
           setting_fail(name, error,
                        "expected 1 to %d letters, digits, dots, dashes or underscores",
                        NAME_BYTES_MAX);
}

static void set_text(struct setting *map, const char *name, const char *text, const char *origin)
{
    layout_set(map, name,
               &(struct setting){.kind = SETTING_VALUE,
                                 .origin = (char *)origin,
                                 .raw = (char *)text,
                                 .value = (char *)text});
}

/* What a named handler sets, beyond what describes a handler, overrides its pipeline's setting. */
static bool split(const struct setting *item, struct setting *handler, struct setting *pipeline,
                  struct error *error)
{
    for (const struct setting *setting = item->first; setting; setting = setting->next) {
        const char *name = setting->name;
        if (setting_name_equal(name, "handlers") || setting_name_equal(name, "to"))
            return setting_fail(setting, error, "a handler cannot have this setting");
        bool own = option_find(handler_options, name) || option_find(handler_retry_options, name) ||
                   option_find(roster_webhook_options, name);
        layout_set(own ? handler : pipeline, name, setting);
    }
    return true;
}

static void rename_pipeline(struct setting *pipeline, const struct setting *isolation)
{
    const struct setting *name = setting_find(pipeline, "name");
    if (name && !name->value)
        return;
    char *text = text_format("%s.%s", name ? name->value : "default", isolation->value);
    set_text(pipeline, "name", text, isolation->origin);
    free(text);
}

bool handlers_subscribe(struct layout *layout, const struct setting *item,
                        const struct setting **isolation, struct error *error)
{
    struct setting *pipeline = layout->pipeline;
    struct setting *list = setting_find(pipeline, "handlers");
    if (setting_find(pipeline, "to"))
        return setting_fail(list, error, "handlers take the place of to; keep one of them");
    *isolation = setting_find(item, "name");
    if (*isolation && !check_name(*isolation, error))
        return false;
    list->known = true;
    struct setting *sink = setting_add(pipeline, SETTING_MAP, "to", list->origin);
    set_text(sink, "url", ROSTER_URL, list->origin);
    struct setting *members = setting_add(sink, SETTING_LIST, "handlers", list->origin);
    setting_for_each (other, list) {
        if (!share_subscription(other, item))
            continue;
        if (!*isolation)
            layout_append(members, other);
        else if (!split(other, setting_add(members, SETTING_MAP, NULL, other->origin), pipeline,
                        error))
            return false;
    }
    for (size_t i = 0; i < count_of(sink_settings); i++) {
        struct setting *setting = setting_find(pipeline, sink_settings[i]);
        if (!setting)
            continue;
        setting->known = true;
        layout_set(sink, sink_settings[i], setting);
    }
    if (*isolation)
        rename_pipeline(pipeline, *isolation);
    return true;
}
