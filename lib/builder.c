#include "lib/builder.h"

#include <locale.h>

#include "base/public.h"
#include "base/reference.h"
#include "lib/entities.h"
#include "lib/layout.h"
#include "lib/relay.h"
#include "lib/yaml_settings.h"

struct baton_builder {
    struct setting *root;
    struct observers observers;
    struct baton_outbox *outbox; /* the default, once a pipeline needs it */
};

/* A caller's handle is the map itself. */
static struct setting *map_of(struct baton_settings *settings)
{
    return (struct setting *)settings;
}

static struct baton_settings *handle_of(struct setting *map)
{
    return (struct baton_settings *)map;
}

static struct baton_builder *builder_of(struct setting *root)
{
    struct baton_builder *builder = allocate(sizeof *builder);
    builder->root = root;
    return builder;
}

struct baton_builder *baton_builder_new(void)
{
    return builder_of(setting_add(NULL, SETTING_MAP, NULL, "builder"));
}

struct baton_builder *baton_builder_load(const char *path, struct baton_error *error)
{
    struct error cause;
    struct setting *root = yaml_read_settings(path ? path : "", &cause);
    if (!root)
        public_fail(error, "%s", cause.text);
    return root ? builder_of(root) : NULL;
}

void baton_builder_free(struct baton_builder *builder)
{
    if (builder)
        setting_free(builder->root);
    free(builder);
}

static struct setting *add(struct setting *parent, enum setting_kind kind, const char *name)
{
    /* A name that is really a misplaced URL may hold a password. */
    bool shown = name && !strpbrk(name, ":=@");
    char *origin = text_format("%s%s%s", parent->origin, shown ? ": " : "", shown ? name : "");
    struct setting *setting = setting_add(parent, kind, name, origin);
    free(origin);
    return setting;
}

static struct setting *list_in(struct setting *map, const char *name)
{
    name = name ? name : "";
    struct setting *list = setting_find(map, name);
    return list ? setting_as_list(map, list) : add(map, SETTING_LIST, name);
}

struct baton_settings *baton_section(struct baton_settings *settings, const char *name)
{
    name = name ? name : "";
    struct setting *parent = map_of(settings);
    struct setting *found = setting_find(parent, name);
    if (found && found->kind == SETTING_LIST) {
        parent = found;
        found = found->last;
        name = NULL;
    }
    if (!found)
        found = add(parent, SETTING_MAP, name);
    return handle_of(setting_as_map(parent, found, "url"));
}

struct baton_settings *baton_add_section(struct baton_settings *settings, const char *name)
{
    return handle_of(add(list_in(map_of(settings), name), SETTING_MAP, NULL));
}

/* References are expanded at the start, where a failure can be reported. */
static void assign(struct setting *setting, const char *value)
{
    setting->raw = value ? text_copy(value) : NULL;
}

void baton_add(struct baton_settings *settings, const char *name, const char *value)
{
    assign(add(list_in(map_of(settings), name), SETTING_VALUE, NULL), value);
}

void builder_set_object(struct baton_settings *settings, const char *name, const char *value,
                        const void *object, size_t size)
{
    name = name ? name : "";
    struct setting *map = map_of(settings);
    struct setting *earlier = setting_find(map, name);
    if (earlier && earlier->kind == SETTING_MAP) {
        builder_set_object(handle_of(earlier), "url", value, object, size);
        return;
    }
    if (earlier) {
        setting_replace(map, earlier, NULL);
        setting_free(earlier);
    }
    struct setting *setting = add(map, SETTING_VALUE, name);
    assign(setting, value);
    setting->owned = object && size ? memcpy(allocate(size), object, size) : NULL;
    setting->object = size ? setting->owned : (void *)object;
}

void baton_set(struct baton_settings *settings, const char *name, const char *value)
{
    builder_set_object(settings, name, value, NULL, 0);
}

struct baton_settings *baton_process(struct baton_builder *builder)
{
    return handle_of(builder->root);
}

struct baton_settings *baton_defaults(struct baton_builder *builder)
{
    return baton_section(baton_process(builder), "defaults");
}

static const char *name_of(const struct setting *pipeline)
{
    const struct setting *name = setting_find(pipeline, "name");
    if (!name || !name->raw)
        return "default";
    return name->value ? name->value : name->raw;
}

struct baton_settings *baton_pipeline(struct baton_builder *builder, const char *name)
{
    name = name ? name : "default";
    struct setting *pipelines = list_in(builder->root, "pipelines");
    for (struct setting *one = pipelines->first; one; one = one->next)
        if (one->kind == SETTING_MAP && strcmp(name_of(one), name) == 0)
            return handle_of(one);
    char *origin = text_format("pipeline %s", name);
    struct baton_settings *pipeline = handle_of(setting_add(pipelines, SETTING_MAP, NULL, origin));
    free(origin);
    baton_set(pipeline, "name", name);
    return pipeline;
}

/* Unlike the names of settings, topics are told apart by case. */
struct baton_settings *baton_entity(struct baton_settings *pipeline, const char *topic)
{
    topic = topic ? topic : "";
    struct setting *entities = map_of(baton_section(pipeline, "entities"));
    for (struct setting *one = entities->first; one; one = one->next)
        if (one->kind == SETTING_MAP && strcmp(one->name, topic) == 0)
            return handle_of(one);
    return handle_of(add(entities, SETTING_MAP, topic));
}

struct baton_settings *baton_handle(struct baton_settings *pipeline, const char *entity,
                                    unsigned changes, baton_handler *handler, void *context)
{
    static const char *const change_names[] = {"insert", "update", "delete"};
    struct baton_settings *settings = baton_add_section(pipeline, "handlers");
    builder_set_object(settings, "callback", handler ? "function" : NULL, (void *)handler, 0);
    builder_set_object(settings, "context", "pointer", context, 0);
    if (entity)
        baton_set(settings, "entity", entity);
    for (size_t i = 0; i < count_of(change_names); i++)
        if (changes & 1U << i)
            baton_add(settings, "on", change_names[i]);
    if (changes >> count_of(change_names))
        baton_add(settings, "on", "unknown");
    return settings;
}

void baton_on_log(struct baton_builder *builder, baton_logger *logger, void *context)
{
    builder->observers.logger = logger;
    builder->observers.logger_context = context;
}

void baton_on_metrics(struct baton_builder *builder, int interval_ms, baton_reporter *reporter,
                      void *context)
{
    builder->observers.reporter = reporter;
    builder->observers.reporter_context = context;
    builder->observers.report_interval_ms = interval_ms;
}

static bool expand(struct setting *setting, struct error *error)
{
    for (struct setting *child = setting->first; child; child = child->next)
        if (!expand(child, error))
            return false;
    if (setting->kind != SETTING_VALUE || setting->value)
        return true;
    if (!setting->raw)
        return setting_fail(setting, error, "its value is a null pointer");
    setting->value = reference_expand(setting->raw, error);
    return setting->value || setting_blame(setting, error);
}

static bool prepare(struct config *config, struct setting *root, struct error *error)
{
    *config = (struct config){.root = root};
    return expand(root, error) && entities_expand(root, error);
}

bool builder_finish(struct config *config, struct setting *root, enum config_need need,
                    struct error *error)
{
    return prepare(config, root, error) && config_read(config, root, need, error);
}

/* As with a table, each pipeline gets every event. */
static bool supply_outbox(struct baton_builder *builder, struct error *error)
{
    const struct setting *defaults = setting_find(builder->root, "defaults");
    struct setting *pipelines = list_in(builder->root, "pipelines");
    struct baton_box_options options = baton_box_defaults();
    options.log = builder->observers.logger;
    options.log_context = builder->observers.logger_context;
    for (struct setting *one = pipelines->first; one; one = one->next) {
        if (one->kind != SETTING_MAP || setting_find(one, "from") || setting_find(defaults, "from"))
            continue;
        struct baton_error cause;
        if (!builder->outbox && !(builder->outbox = baton_outbox_new(&options, &cause)))
            return fail(error, "%s", cause.text);
        baton_use_outbox(handle_of(one), builder->outbox);
        const struct setting *name = setting_find(one, "name");
        if (name && !setting_find(one, "subscription") && !setting_find(defaults, "subscription"))
            layout_set(one, "subscription", name);
    }
    return expand(pipelines, error);
}

static struct baton *start(struct baton_builder *builder, enum baton_mode mode, struct error *error)
{
    struct config *config = allocate(sizeof *config);
    bool ok = prepare(config, builder->root, error) && supply_outbox(builder, error) &&
              config_read(config, builder->root, CONFIG_NEEDS_SINKS, error);
    struct baton *baton = ok ? relay_start(config, mode, &builder->observers, error) : NULL;
    if (baton) {
        relay_adopt(baton, config, builder->outbox);
        return baton;
    }
    config_free(config);
    free(config);
    if (builder->outbox)
        baton_outbox_free(builder->outbox);
    return NULL;
}

struct baton *baton_start(struct baton_builder *builder, enum baton_mode mode,
                          struct baton_error *error)
{
    if (!builder) {
        public_fail(error, "the builder is null");
        return NULL;
    }
    /* Settings mean the same in any program, whatever it takes for a decimal point. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    locale_t before = uselocale(plain);
    struct error cause;
    struct baton *baton = start(builder, mode, &cause);
    uselocale(before);
    freelocale(plain);
    free(builder);
    if (!baton)
        public_fail(error, "%s", cause.text);
    return baton;
}
