#include "lib/subscriber.h"

#include "base/buffer.h"
#include "codecs/inbound.h"
#include "io/memory/inbox.h"
#include "io/plugins/plugins.h"
#include "io/redis/redis.h"

const struct dedup_type *const dedup_types[] = {&memory_dedup, &redis_dedup, &plugin_dedup, NULL};

struct subscriber_settings {
    int on_failure;
    int acknowledge;
    struct setting *dead_letters;
    struct setting *dedup;
    struct setting *decode;
};

#define FIELD(name) offsetof(struct subscriber_settings, name)

const struct option_spec subscriber_options[] = {
    {.name = "on_failure",
     .kind = OPTION_CHOICE,
     .offset = FIELD(on_failure),
     .choices = "stop|skip|dead_letter",
     .fallback = "dead_letter",
     .help = "for a message that has used up its attempts"},
    {.name = "dead_letters",
     .kind = OPTION_TREE,
     .offset = FIELD(dead_letters),
     .help =
         "the URL of the sink for such messages (default: a topic or queue beside the source's)"},
    {.name = "dedup",
     .kind = OPTION_TREE,
     .offset = FIELD(dedup),
     .help = "where the ids of handled messages are kept: memory (default), redis://... or none"},
    {.name = "acknowledge",
     .kind = OPTION_CHOICE,
     .offset = FIELD(acknowledge),
     .choices = "after|before",
     .fallback = "after",
     .help = "after a message is handled; or before, so that a crash loses it"},
    {.name = "decode", .kind = OPTION_TREE, .offset = FIELD(decode)},
    {0},
};

static const struct option_spec url_option[] = {{.name = "url", .kind = OPTION_TEXT}, {0}};

static bool find_dedup_type(struct dedup_config *dedup, const char *url, struct error *error)
{
    struct buffer forms = {0};
    buffer_format(&forms, "none");
    for (const struct dedup_type *const *type = dedup_types; *type && !dedup->type; type++) {
        buffer_format(&forms, ", %s", (*type)->url_form);
        if ((*type)->accepts(url))
            dedup->type = *type;
    }
    bool ok = dedup->type || !dedup->url || strcasecmp(url, "none") == 0 ||
              setting_fail(dedup->url, error, "unknown kind of store; expected %s", forms.data);
    buffer_free(&forms);
    return ok;
}

/* A store is a URL, or a map with one. */
static bool read_dedup(struct dedup_config *dedup, const struct setting *setting,
                       struct error *error)
{
    const struct setting *map = setting && setting->kind != SETTING_VALUE ? setting : NULL;
    if (map && map->kind != SETTING_MAP)
        return setting_fail(map, error, "expected a URL, or lines of name: value");
    dedup->url = map ? NULL : setting;
    if (!option_read(url_option, map, &dedup->url, error) ||
        !find_dedup_type(dedup, dedup->url ? dedup->url->value : "memory", error))
        return false;
    const struct dedup_type *type = dedup->type;
    if (!type)
        return true;
    const struct option_spec *tables[] = {url_option, type->options, NULL};
    dedup->options = allocate(type->options_size);
    option_set_defaults(type->options, dedup->options);
    return option_read(type->options, map, dedup->options, error) &&
           option_check_known(map, tables, error) &&
           (!type->configure || type->configure(dedup, error));
}

bool subscriber_read(struct pipeline_config *pipeline, const struct setting *map,
                     const struct setting **dead_letters, struct error *error)
{
    struct subscriber_settings settings = {0};
    option_set_defaults(subscriber_options, &settings);
    if (!option_read(subscriber_options, map, &settings, error))
        return false;
    if (settings.dead_letters && settings.on_failure != FAILURE_DEAD_LETTER)
        return setting_fail(settings.dead_letters, error, "it needs on_failure to be dead_letter");
    *dead_letters = settings.dead_letters;
    pipeline->on_failure = settings.on_failure;
    pipeline->settles_early = settings.acknowledge;
    pipeline->source.decoding = inbound_configure(map, error);
    return pipeline->source.decoding && read_dedup(&pipeline->dedup, settings.dedup, error);
}

void subscriber_release(struct pipeline_config *pipeline)
{
    struct dedup_config *dedup = &pipeline->dedup;
    if (dedup->options && dedup->type->unconfigure)
        dedup->type->unconfigure(dedup);
    free(dedup->options);
    if (pipeline->source.decoding)
        inbound_release((struct inbound_settings *)pipeline->source.decoding);
}
