#include "lib/entities.h"

#include "base/slice.h"
#include "lib/layout.h"

static void add_text(struct setting *map, const char *name, const char *text)
{
    struct setting *setting = setting_add(map, SETTING_VALUE, name, map->origin);
    setting->raw = text_copy(text);
    setting->value = text_copy(text);
}

/* Gives the heir a copy of each setting that it lacks, but for two. */
static void inherit(struct setting *heir, const struct setting *from, const char *except,
                    const char *and_except)
{
    for (const struct setting *one = from->first; one; one = one->next)
        if (!setting_find(heir, one->name) && !setting_name_equal(one->name, except) &&
            !setting_name_equal(one->name, and_except))
            layout_set(heir, one->name, one);
}

/* A sink with a URL of its own may be of another kind, so it inherits only the key. */
static void complete_sink(struct setting *entity, struct setting *sink, const struct setting *to)
{
    sink = setting_as_map(entity, sink, "url");
    const struct setting *last = to && to->kind == SETTING_LIST ? to->last : to;
    const struct setting *key = setting_find(last, "key");
    if (key && !setting_find(sink, "key"))
        layout_set(sink, "key", key);
    if (!last || setting_find(sink, "url"))
        return;
    if (last->kind == SETTING_MAP)
        inherit(sink, last, "topics", "match_headers");
    else
        layout_set(sink, "url", last);
}

static void make_pipeline(struct setting *pipelines, const struct setting *parent,
                          struct setting *entity)
{
    if (!setting_find(entity, "name")) {
        const char *name = setting_value(setting_find(parent, "name"));
        char *own = text_format("%s.%s", name ? name : "default", entity->name);
        add_text(entity, "name", own);
        free(own);
    }
    /* Its own sink or handlers take the place of either. */
    const char *replaced = setting_find(entity, "to")         ? "handlers"
                           : setting_find(entity, "handlers") ? "to"
                                                              : "";
    inherit(entity, parent, "entities", replaced);
    setting_adopt(pipelines, entity, NULL);
}

static bool add_sink(struct setting *pipeline, const struct setting *defaults,
                     struct setting *entity, struct setting *sink, struct error *error)
{
    if (sink->kind != SETTING_MAP || setting_find(sink, "topics"))
        return setting_fail(sink, error, "expected one sink, which takes the entity's topic");
    const struct setting *common = setting_find(defaults, "to");
    if (!setting_find(pipeline, "to") && common)
        layout_set(pipeline, "to", common);
    struct setting *to = setting_find(pipeline, "to");
    to = to ? setting_as_list(pipeline, to)
            : setting_add(pipeline, SETTING_LIST, "to", sink->origin);
    add_text(sink, "topics", entity->name);
    setting_replace(entity, sink, NULL);
    /* The entities' sinks keep their order, ahead of the pipeline's own. */
    struct setting *next = to->first;
    while (next && next->known)
        next = next->next;
    sink->known = true;
    setting_adopt(to, sink, next);
    return true;
}

static bool expand(struct setting *root, struct setting *pipeline, struct error *error)
{
    const struct setting *defaults = setting_find(root, "defaults");
    struct setting *entities = setting_find(pipeline, "entities");
    if (!entities)
        return true;
    if (entities->kind != SETTING_MAP)
        return setting_fail(entities, error, "expected lines of topic: settings");
    const struct setting *to = setting_find(pipeline, "to");
    to = to ? to : setting_find(defaults, "to");
    /* First those with an outbox of their own, which must not inherit the others' sinks. */
    for (struct setting *entity = entities->first, *next; entity; entity = next) {
        next = entity->next;
        if (entity->kind != SETTING_MAP)
            return setting_fail(entity, error, "expected lines of name: value");
        struct setting *sink = setting_find(entity, "to");
        if (sink && sink->kind != SETTING_LIST)
            complete_sink(entity, sink, to);
        if (setting_find(entity, "from") || setting_find(entity, "table")) {
            setting_replace(entities, entity, NULL);
            make_pipeline(setting_find(root, "pipelines"), pipeline, entity);
        }
    }
    for (struct setting *entity = entities->first; entity; entity = entity->next) {
        struct setting *sink = setting_find(entity, "to");
        if (sink && !add_sink(pipeline, defaults, entity, sink, error))
            return false;
    }
    return true;
}

bool entities_expand(struct setting *root, struct error *error)
{
    struct setting *pipelines = setting_find(root, "pipelines");
    if (!pipelines || pipelines->kind == SETTING_VALUE)
        return true;
    pipelines = setting_as_list(root, pipelines);
    for (struct setting *pipeline = pipelines->first; pipeline; pipeline = pipeline->next)
        if (!expand(root, pipeline, error))
            return false;
    return true;
}
