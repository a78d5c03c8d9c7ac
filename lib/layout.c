#include "lib/layout.h"

#include "lib/yaml_settings.h"

extern const char brighter_yaml[], debezium_yaml[], raytree_yaml[], trendyol_yaml[];

static const struct preset {
    const char *name;
    const char *text;
} presets[] = {
    {"brighter", brighter_yaml},
    {"debezium", debezium_yaml},
    {"raytree", raytree_yaml},
    {"trendyol", trendyol_yaml},
};

static const struct preset *find_preset(const struct setting *choice)
{
    for (size_t i = 0; choice && choice->value && i < count_of(presets); i++)
        if (strcasecmp(choice->value, presets[i].name) == 0)
            return &presets[i];
    return NULL;
}

/* Users never see a preset's lines, so an error names the setting that they could override. */
static void mark_as_preset(struct setting *map, const char *prefix)
{
    for (struct setting *setting = map->first; setting; setting = setting->next) {
        free(setting->origin);
        setting->origin = text_format("%s%s", prefix, setting->name);
        setting->preset = true;
        char *longer = text_format("%s.", setting->origin);
        mark_as_preset(setting, longer);
        free(longer);
    }
}

static struct setting *load(const struct preset *preset, const struct setting *choice,
                            struct setting *owner)
{
    struct error error;
    struct setting *root = setting_add(owner, SETTING_MAP, NULL, preset->name);
    invariant(yaml_parse_settings(root, slice_of(preset->text), &error));
    char *prefix = text_format("%s %s: ", choice->origin, preset->name);
    mark_as_preset(setting_find(root, "pipeline"), prefix);
    for (struct setting *sink = setting_find(root, "sinks")->first; sink; sink = sink->next)
        mark_as_preset(sink, prefix);
    free(prefix);
    return root;
}

static void replace_text(char **text, const char *with)
{
    free(*text);
    *text = with ? text_copy(with) : NULL;
}

static void remove_child(struct setting *map, struct setting *child)
{
    setting_replace(map, child, NULL);
    setting_free(child);
}

/* Copies the source over the target. A preset's map is merged key by key, and an empty value takes
 * one of its entries out. Anything else is replaced. */
static void lay_over(struct setting *target, const struct setting *source)
{
    bool merge = target->preset && target->kind == SETTING_MAP && source->kind == SETTING_MAP;
    if (!merge) {
        setting_free(target->first);
        target->first = target->last = NULL;
        target->kind = source->kind;
        target->preset = source->preset;
        target->object = source->object;
        replace_text(&target->raw, source->raw);
        replace_text(&target->value, source->value);
    }
    replace_text(&target->origin, source->origin);
    for (const struct setting *child = source->first; child; child = child->next) {
        struct setting *same = merge ? setting_find(target, child->name) : NULL;
        if (same && child->value && !*child->value)
            remove_child(target, same);
        else
            lay_over(same ? same : setting_add(target, child->kind, child->name, ""), child);
    }
}

void layout_set(struct setting *map, const char *name, const struct setting *setting)
{
    struct setting *same = setting_find(map, name);
    lay_over(same ? same : setting_add(map, setting->kind, name, ""), setting);
}

void layout_append(struct setting *list, const struct setting *setting)
{
    lay_over(setting_add(list, setting->kind, NULL, ""), setting);
}

static void set_all(struct setting *map, const struct setting *settings)
{
    for (const struct setting *one = settings ? settings->first : NULL; one; one = one->next)
        layout_set(map, one->name, one);
}

bool layout_apply(struct layout *layout, const struct setting *defaults,
                  const struct setting *pipeline, struct setting *owner, struct error *error)
{
    const struct setting *choice = setting_find(pipeline, "layout");
    choice = choice ? choice : setting_find(defaults, "layout");
    const struct preset *preset = find_preset(choice);
    const struct setting *root = preset ? load(preset, choice, owner) : NULL;
    *layout = (struct layout){
        .pipeline = setting_add(owner, SETTING_MAP, NULL, pipeline->origin),
        .own = pipeline,
        .sinks = setting_find(root, "sinks"),
        .owner = owner,
    };
    set_all(layout->pipeline, setting_find(root, "pipeline"));
    set_all(layout->pipeline, defaults);
    set_all(layout->pipeline, pipeline);
    return !preset || setting_find(layout->pipeline, "table") ||
           setting_fail(choice, error, "%s has no default table; set table to the outbox's name",
                        preset->name);
}

struct setting *layout_apply_to_sink(const struct layout *layout, const char *type,
                                     const struct setting *sink)
{
    struct setting *map = setting_add(layout->owner, SETTING_MAP, NULL, sink->origin);
    set_all(map, setting_find(layout->sinks, type));
    if (sink->kind == SETTING_MAP)
        set_all(map, sink);
    else
        layout_set(map, "url", sink);
    return map;
}
