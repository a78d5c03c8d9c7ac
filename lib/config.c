#include "lib/config.h"

#include <ctype.h>

#include "base/buffer.h"
#include "codecs/codec.h"
#include "io/file/file.h"
#include "io/handlers/handlers.h"
#include "io/kafka/kafka.h"
#include "io/kafka/source.h"
#include "io/memory/memory.h"
#include "io/plugins/plugins.h"
#include "io/postgres/postgres.h"
#include "io/rabbitmq/consumer.h"
#include "io/rabbitmq/rabbitmq.h"
#include "lib/handlers.h"
#include "lib/layout.h"
#include "lib/subscriber.h"

enum {
    NAME_BYTES_MAX = 128,
    PIPELINES_MAX = 1000,
    SINKS_MAX = 100,
};

const struct source_type *const source_types[] = {
    &postgres_source, &file_source,   &kafka_source, &rabbitmq_source,
    &memory_source,   &plugin_source, NULL};
const struct sink_type *const sink_types[] = {
    &kafka_sink, &rabbitmq_sink, &file_sink, &handlers_sink, &memory_sink, &plugin_sink, NULL};

struct process_settings {
    struct setting *defaults;
    struct setting *pipelines;
    int64_t threads;
    int reactor;
    int64_t stop_timeout_us;
};

struct pipeline_settings {
    struct setting *name;
    struct setting *from;
    struct setting *to;
    int64_t shards;
    int64_t buffer_bytes;
    int64_t lease_us;
    struct retry_policy retry;
    int64_t park_limit;
    int64_t park_limit_bytes;
};

struct sink_settings {
    struct setting *url;
    struct setting *topics;
    struct setting *match_headers;
    struct setting *key;
    bool wait;
    int64_t wait_interval_us;
    int64_t wait_timeout_us;
};

const struct option_spec process_options[] = {
    {.name = "pipelines",
     .kind = OPTION_TREE,
     .offset = offsetof(struct process_settings, pipelines)},
    {.name = "defaults",
     .kind = OPTION_TREE,
     .offset = offsetof(struct process_settings, defaults)},
    {.name = "threads",
     .kind = OPTION_COUNT,
     .offset = offsetof(struct process_settings, threads),
     .fallback = "0",
     .min = "0",
     .max = "256",
     .help = "event loops to run; 0 fits them to the machine"},
    {.name = "reactor",
     .kind = OPTION_CHOICE,
     .offset = offsetof(struct process_settings, reactor),
     .choices = "auto|io_uring|epoll",
     .fallback = "auto",
     .help = "how I/O is done"},
    {.name = "stop_timeout",
     .kind = OPTION_DURATION,
     .offset = offsetof(struct process_settings, stop_timeout_us),
     .fallback = "8s",
     .min = "100ms",
     .max = "1h",
     .help = "how long a stop may take to finish what is in flight"},
    {0},
};

const struct option_spec pipeline_options[] = {
    {.name = "from",
     .kind = OPTION_TEXT,
     .offset = offsetof(struct pipeline_settings, from),
     .help = "the source's URL"},
    {.name = "to",
     .kind = OPTION_TREE,
     .offset = offsetof(struct pipeline_settings, to),
     .help = "the sink's URL"},
    {.name = "name",
     .kind = OPTION_TEXT,
     .offset = offsetof(struct pipeline_settings, name),
     .help = "the pipeline's name, which owns its position (default: default)"},
    {.name = "shards",
     .kind = OPTION_COUNT,
     .offset = offsetof(struct pipeline_settings, shards),
     .fallback = "1",
     .min = "1",
     .max = "256",
     .help = "key shards, each with its own broker connection"},
    {.name = "buffer",
     .kind = OPTION_SIZE,
     .offset = offsetof(struct pipeline_settings, buffer_bytes),
     .fallback = "8MiB",
     .min = "256KiB",
     .max = "64GiB",
     .help = "memory for events in flight"},
    {.name = "lease",
     .kind = OPTION_DURATION,
     .offset = offsetof(struct pipeline_settings, lease_us),
     .fallback = "6s",
     .min = "1s",
     .max = "1h",
     .help = "how long a silent relay keeps the pipeline before another may take it"},
    {.name = "retry_attempts",
     .kind = OPTION_COUNT,
     .offset = offsetof(struct pipeline_settings, retry.attempts),
     .fallback = "3",
     .min = "1",
     .max = "1000",
     .help = "how often a rejected event is sent before it is parked"},
    {.name = "retry_delay",
     .kind = OPTION_DURATION,
     .offset = offsetof(struct pipeline_settings, retry.delay_us),
     .fallback = "50ms",
     .min = "0s",
     .max = "1h",
     .help = "the pause before its second attempt"},
    {.name = "retry_backoff",
     .kind = OPTION_COUNT,
     .offset = offsetof(struct pipeline_settings, retry.backoff),
     .fallback = "2",
     .min = "1",
     .max = "100",
     .help = "what the pause is multiplied by after each attempt"},
    {.name = "park_limit",
     .kind = OPTION_COUNT,
     .offset = offsetof(struct pipeline_settings, park_limit),
     .fallback = "100000",
     .min = "1",
     .max = "100000000",
     .help = "parked events at which the pipeline waits"},
    {.name = "park_limit_size",
     .kind = OPTION_SIZE,
     .offset = offsetof(struct pipeline_settings, park_limit_bytes),
     .fallback = "1GiB",
     .min = "1KiB",
     .max = "10000GiB",
     .help = "their size at which it waits"},
    {0},
};

const struct option_spec sink_options[] = {
    {.name = "url", .kind = OPTION_TEXT, .offset = offsetof(struct sink_settings, url)},
    {.name = "topics", .kind = OPTION_TREE, .offset = offsetof(struct sink_settings, topics)},
    {.name = "match_headers",
     .kind = OPTION_TREE,
     .offset = offsetof(struct sink_settings, match_headers)},
    {.name = "key",
     .kind = OPTION_TEXT,
     .offset = offsetof(struct sink_settings, key),
     .help = "template for the key, which order follows (default {key})"},
    {.name = "wait",
     .kind = OPTION_SWITCH,
     .offset = offsetof(struct sink_settings, wait),
     .fallback = "false",
     .help = "at the start, wait for the topic or exchange to exist"},
    {.name = "wait_interval",
     .kind = OPTION_DURATION,
     .offset = offsetof(struct sink_settings, wait_interval_us),
     .fallback = "5s",
     .min = "10ms",
     .max = "1h",
     .help = "how often to look for it"},
    {.name = "wait_timeout",
     .kind = OPTION_DURATION,
     .offset = offsetof(struct sink_settings, wait_timeout_us),
     .fallback = "0s",
     .min = "0s",
     .max = "365d",
     .help = "when to give up; 0s for never"},
    {0},
};

static size_t count_items(struct setting *setting)
{
    size_t count = 0;
    setting_for_each (item, setting)
        count++;
    return count;
}

static bool read_patterns(struct route *route, struct setting *topics, struct error *error)
{
    if (!topics)
        return true;
    route->patterns = allocate(count_items(topics) * sizeof *route->patterns);
    setting_for_each (item, topics) {
        if (item->kind != SETTING_VALUE || !*item->value)
            return setting_fail(item, error, "expected a topic pattern, such as \"orders.*\"");
        route->patterns[route->pattern_count++] = item->value;
    }
    return route->pattern_count || setting_fail(topics, error, "list at least one topic pattern");
}

static bool read_conditions(struct route *route, const struct setting *map, struct error *error)
{
    if (map && map->kind != SETTING_MAP)
        return setting_fail(map, error, "expected lines of header: pattern");
    for (const struct setting *item = map ? map->first : NULL; item; item = item->next) {
        if (item->kind != SETTING_VALUE)
            return setting_fail(item, error, "expected a pattern, such as \"eu-*\"");
        route->conditions =
            reallocate(route->conditions, (route->condition_count + 1) * sizeof *route->conditions);
        route->conditions[route->condition_count++] =
            (struct header){.name = slice_of(item->name), .value = slice_of(item->value)};
    }
    return true;
}

static bool find_sink_type(struct sink_config *sink, struct error *error)
{
    struct buffer forms = {0};
    for (const struct sink_type *const *type = sink_types; *type && !sink->type; type++) {
        buffer_format(&forms, "%s%s", forms.size ? ", " : "", (*type)->url_form);
        if ((*type)->accepts(sink->url->value))
            sink->type = *type;
    }
    bool ok = sink->type ||
              setting_fail(sink->url, error, "unknown kind of sink; expected %s", forms.data);
    buffer_free(&forms);
    return ok;
}

/* A sink is a URL, or a map with one. */
static bool read_sink(struct sink_config *sink, const struct setting *setting,
                      const struct layout *layout, struct error *error)
{
    sink->url = setting->kind == SETTING_MAP ? setting_find(setting, "url") : setting;
    if (!sink->url || sink->url->kind != SETTING_VALUE)
        return setting_fail(setting, error, "a sink needs a url");
    if (!find_sink_type(sink, error))
        return false;
    const struct setting *map = layout_apply_to_sink(layout, sink->type->name, setting);
    struct sink_settings settings = {0};
    option_set_defaults(sink_options, &settings);
    if (!option_read(sink_options, map, &settings, error))
        return false;
    if (settings.wait_timeout_us && !settings.wait)
        return setting_fail(setting_find(map, "wait_timeout"), error, "it needs wait to be true");
    sink->wait = settings.wait;
    sink->wait_interval_us = settings.wait_interval_us;
    sink->wait_timeout_us = settings.wait_timeout_us;
    const struct option_spec *tables[] = {sink_options, sink->type->options, NULL};
    sink->options = allocate(sink->type->options_size);
    option_set_defaults(sink->type->options, sink->options);
    return option_read(sink->type->options, map, sink->options, error) &&
           option_check_known(map, tables, error) &&
           read_patterns(&sink->route, settings.topics, error) &&
           read_conditions(&sink->route, settings.match_headers, error) &&
           sink_parse_template(sink, settings.key, NULL, "{key}", &sink->route.key, error) &&
           sink->type->configure(sink, error);
}

/* A pattern, read as a value, matches an earlier pattern only if that one covers all of it. */
static bool is_shadowed(const struct sink_config *sinks, size_t index)
{
    const struct route *route = &sinks[index].route;
    for (size_t i = 0; i < MAX(route->pattern_count, 1); i++) {
        struct event widest = {
            .topic = slice_of(route->pattern_count ? route->patterns[i] : "*"),
            .headers = route->conditions,
            .header_count = route->condition_count,
        };
        size_t earlier = 0;
        while (earlier < index && !route_takes(&sinks[earlier].route, &widest))
            earlier++;
        if (earlier == index)
            return false;
    }
    return true;
}

static bool read_sinks(struct pipeline_config *pipeline, struct setting *to,
                       const struct layout *layout, struct error *error)
{
    size_t count = count_items(to);
    if (count == 0 || count > SINKS_MAX)
        return setting_fail(to, error, "expected 1 to %d sinks", SINKS_MAX);
    pipeline->sinks = allocate((count + 1) * sizeof *pipeline->sinks);
    setting_for_each (item, to) {
        size_t index = pipeline->sink_count++;
        if (!read_sink(&pipeline->sinks[index], item, layout, error))
            return false;
        if (is_shadowed(pipeline->sinks, index))
            return setting_fail(
                item, error,
                "no event would reach this sink, since each goes to the first whose "
                "topics match; narrow the earlier ones, or add a pipeline to send "
                "events to both");
    }
    return true;
}

static bool find_source_type(struct source_config *source, struct error *error)
{
    if (!source->url) {
        source->type = &postgres_source;
        return true;
    }
    struct buffer forms = {0};
    for (const struct source_type *const *type = source_types; *type && !source->type; type++) {
        buffer_format(&forms, "%s%s", forms.size ? ", " : "", (*type)->url_form);
        if ((*type)->accepts(source->url->value))
            source->type = *type;
    }
    bool ok = source->type ||
              setting_fail(source->url, error, "unknown kind of source; expected %s", forms.data);
    buffer_free(&forms);
    return ok;
}

/* Defaults may hold settings for a kind of source that only other pipelines have. */
static void overlook_defaults(const struct layout *layout)
{
    for (struct setting *setting = layout->pipeline->first; setting; setting = setting->next) {
        bool someones = option_find(subscriber_options, setting->name);
        for (const struct source_type *const *type = source_types; *type; type++)
            someones |= option_find((*type)->options, setting->name) != NULL;
        setting->known |= someones && !setting_find(layout->own, setting->name);
    }
}

static bool read_source(struct pipeline_config *pipeline, const struct layout *layout,
                        const struct setting **dead_letters, struct error *error)
{
    struct source_config *source = &pipeline->source;
    const struct setting *map = layout->pipeline;
    if (!find_source_type(source, error))
        return false;
    const struct source_type *type = source->type;
    const struct option_spec *tables[] = {pipeline_options, codec_options, type->options,
                                          type->subscribes ? subscriber_options : NULL, NULL};
    source->options = allocate(type->options_size);
    option_set_defaults(type->options, source->options);
    overlook_defaults(layout);
    return (!type->subscribes || subscriber_read(pipeline, map, dead_letters, error)) &&
           option_read(type->options, map, source->options, error) &&
           option_check_known(map, tables, error) && type->configure(source, error);
}

/* With no place for dead letters, a failure ends the pipeline, since nothing is dropped unasked. */
static bool read_dead_letters(struct pipeline_config *pipeline, const struct setting *given,
                              const struct layout *layout, struct error *error)
{
    const struct setting *sink = given ? given : pipeline->source.dead_letters;
    if (pipeline->on_failure == FAILURE_DEAD_LETTER && !sink)
        pipeline->on_failure = FAILURE_HOLD;
    struct layout plain = {
        .pipeline = layout->pipeline, .own = layout->own, .owner = layout->owner};
    return pipeline->on_failure != FAILURE_DEAD_LETTER ||
           read_sink(&pipeline->sinks[pipeline->sink_count++], sink, &plain, error);
}

static bool check_name(const struct setting *name, struct error *error)
{
    bool ok = !name || (*name->value && strlen(name->value) <= NAME_BYTES_MAX);
    for (const char *letter = name ? name->value : ""; ok && *letter; letter++)
        ok = !iscntrl((unsigned char)*letter);
    return ok || setting_fail(name, error, "expected 1 to %d bytes without control characters",
                              NAME_BYTES_MAX);
}

static bool read_pipeline(struct pipeline_config *pipeline, const struct layout *layout,
                          enum config_need need, struct error *error)
{
    const struct setting *map = layout->pipeline;
    struct pipeline_settings settings = {0};
    option_set_defaults(pipeline_options, &settings);
    if (!option_read(pipeline_options, map, &settings, error) || !check_name(settings.name, error))
        return false;
    pipeline->name = settings.name ? settings.name->value : "default";
    pipeline->shards = settings.shards;
    pipeline->buffer_bytes = settings.buffer_bytes;
    pipeline->lease_us = settings.lease_us;
    pipeline->retry = settings.retry;
    pipeline->park_limit = settings.park_limit;
    pipeline->park_limit_bytes = settings.park_limit_bytes;
    pipeline->source.url = settings.from;
    const struct setting *dead_letters = NULL;
    bool records = setting_find(setting_find(map, "columns"), "state");
    if (!codec_configure(&pipeline->codec, map, layout->own, records, error) ||
        !read_source(pipeline, layout, &dead_letters, error))
        return false;
    if (!settings.from && need >= CONFIG_NEEDS_SOURCE)
        return setting_fail(map, error, "the source is missing; set from to the database's URL");
    if (need < CONFIG_NEEDS_SINKS)
        return true;
    if (!settings.to)
        return setting_fail(map, error,
                            "the sink is missing; set to to a broker's URL, or list handlers");
    if (!read_sinks(pipeline, settings.to, layout, error) ||
        !read_dead_letters(pipeline, dead_letters, layout, error))
        return false;
    for (size_t i = 0; i < pipeline->sink_count; i++)
        if (pipeline->sinks[i].type == &handlers_sink)
            handlers_inherit(&pipeline->sinks[i], &pipeline->retry);
    /* Two services that both leave out the name must not suppress each other's messages. */
    if (!settings.name && pipeline->source.subscriber == pipeline->name &&
        pipeline->sinks[0].type != &file_sink)
        pipeline->source.subscriber = pipeline->sinks[0].label;
    return true;
}

static bool same_file(const struct sink_config *a, const struct sink_config *b)
{
    return a != b && a->type == &file_sink && strncmp(a->label, "file:", 5) == 0 &&
           strncmp(a->label, "file:/dev/", 10) != 0 && strcmp(a->label, b->label) == 0;
}

/* Checks the last pipeline against itself and the earlier ones. */
static bool check_clashes(const struct config *config, const struct setting *map,
                          struct error *error)
{
    const struct pipeline_config *last = &config->pipelines[config->pipeline_count - 1];
    for (const struct pipeline_config *other = config->pipelines; other <= last; other++) {
        if (other != last && strcmp(other->name, last->name) == 0)
            return setting_fail(map, error, "two pipelines are named %s; give each its own name",
                                last->name);
        for (size_t i = 0; i < last->sink_count; i++)
            for (size_t j = 0; j < other->sink_count; j++)
                if (same_file(&last->sinks[i], &other->sinks[j]))
                    return setting_fail(last->sinks[i].url, error,
                                        "two sinks write to this file; give each its own");
    }
    return true;
}

/* For one of the subscriptions of the item's handlers, unless the handler is null. */
static bool add_pipeline(struct config *config, struct layout *layout,
                         const struct setting *handler, enum config_need need, struct error *error)
{
    if (config->pipeline_count == PIPELINES_MAX)
        return setting_fail(layout->own, error, "with named handlers, there are over %d pipelines",
                            PIPELINES_MAX);
    struct pipeline_config *pipeline = &config->pipelines[config->pipeline_count++];
    const struct setting *isolation = NULL;
    if (handler && !handlers_subscribe(layout, handler, &isolation, error))
        return false;
    pipeline->stop_timeout_us = config->stop_timeout_us;
    pipeline->source.isolation = setting_value(isolation);
    if (!read_pipeline(pipeline, layout, need, error))
        return false;
    if (isolation && !pipeline->source.type->subscribes)
        return setting_fail(isolation, error,
                            "this source has no subscriptions to isolate handlers by; "
                            "remove the name, or give the handler a pipeline of its own");
    return check_clashes(config, layout->own, error);
}

static bool add_pipelines(struct config *config, const struct setting *defaults,
                          const struct setting *item, enum config_need need, struct error *error)
{
    struct layout layout;
    if (item->kind != SETTING_MAP)
        return setting_fail(item, error, "expected a pipeline's settings, such as from: and to:");
    if (!layout_apply(&layout, defaults, item, config->merged, error))
        return false;
    struct setting *handlers = setting_find(layout.pipeline, "handlers");
    if (!handlers)
        return add_pipeline(config, &layout, NULL, need, error);
    size_t count = count_items(handlers);
    if (count == 0 || count > PIPELINES_MAX)
        return setting_fail(handlers, error, "expected 1 to %d handlers", PIPELINES_MAX);
    setting_for_each (handler, handlers)
        if (handlers_begin_subscription(handlers, handler) &&
            (!layout_apply(&layout, defaults, item, config->merged, error) ||
             !add_pipeline(config, &layout, handler, need, error)))
            return false;
    return true;
}

bool config_read(struct config *config, struct setting *root, enum config_need need,
                 struct error *error)
{
    *config = (struct config){.root = root, .merged = setting_add(NULL, SETTING_LIST, NULL, "")};
    struct process_settings settings = {0};
    const struct option_spec *tables[] = {process_options, NULL};
    option_set_defaults(process_options, &settings);
    if (!option_read(process_options, root, &settings, error) ||
        !option_check_known(root, tables, error))
        return false;
    config->threads = settings.threads;
    config->reactor = settings.reactor;
    config->stop_timeout_us = settings.stop_timeout_us;

    if (settings.defaults && settings.defaults->kind != SETTING_MAP)
        return setting_fail(settings.defaults, error, "expected lines of name: value");
    size_t count = settings.pipelines ? count_items(settings.pipelines) : 0;
    if (count == 0 || count > PIPELINES_MAX)
        return setting_fail(settings.pipelines ? settings.pipelines : root, error,
                            "expected a list of 1 to %d pipelines under pipelines:", PIPELINES_MAX);
    config->pipelines = allocate(PIPELINES_MAX * sizeof *config->pipelines);
    setting_for_each (item, settings.pipelines)
        if (!add_pipelines(config, settings.defaults, item, need, error))
            return false;
    return true;
}

void config_free(struct config *config)
{
    for (size_t i = 0; i < config->pipeline_count; i++) {
        struct pipeline_config *pipeline = &config->pipelines[i];
        for (size_t j = 0; j < pipeline->sink_count; j++) {
            if (pipeline->sinks[j].options && pipeline->sinks[j].type->unconfigure)
                pipeline->sinks[j].type->unconfigure(&pipeline->sinks[j]);
            route_free(&pipeline->sinks[j].route);
            free(pipeline->sinks[j].options);
            free(pipeline->sinks[j].label);
            free(pipeline->sinks[j].host);
        }
        free(pipeline->sinks);
        codec_release(&pipeline->codec);
        subscriber_release(pipeline);
        if (pipeline->source.options && pipeline->source.type->unconfigure)
            pipeline->source.type->unconfigure(&pipeline->source);
        free(pipeline->source.options);
        free(pipeline->source.label);
    }
    free(config->pipelines);
    setting_free(config->merged);
    setting_free(config->root);
}
