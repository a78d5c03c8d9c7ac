#include "io/rabbitmq/subscription.h"

#include "io/rabbitmq/declarer.h"
#include "io/rabbitmq/field.h"
#include "io/rabbitmq/options.h"

#define FIELD(name) offsetof(struct subscription, name)

#define DEAD_SUFFIX ".dead"

const struct option_spec subscription_options[] = {
    {.name = "rabbitmq", .kind = OPTION_TREE, .offset = FIELD(map)},
    SOURCE_WAIT_OPTIONS(FIELD(wait)),
    {0},
};

static const struct option_spec options[] = {
    {.name = "queue", .kind = OPTION_TEXT, .offset = FIELD(queue_name)},
    {.name = "exchange", .kind = OPTION_TEXT, .offset = FIELD(exchange)},
    {.name = "binding_keys", .kind = OPTION_TREE, .offset = FIELD(binding_keys)},
    {.name = "exchange_type",
     .kind = OPTION_CHOICE,
     .offset = FIELD(exchange_type),
     .choices = EXCHANGE_TYPES,
     .fallback = "topic"},
    {.name = "queue_type",
     .kind = OPTION_CHOICE,
     .offset = FIELD(queue_type),
     .choices = QUEUE_TYPES,
     .fallback = "default"},
    {.name = "queue_arguments", .kind = OPTION_TREE, .offset = FIELD(queue_arguments)},
    {.name = "declare", .kind = OPTION_SWITCH, .offset = FIELD(declare), .fallback = "true"},
    {.name = "prefetch",
     .kind = OPTION_COUNT,
     .offset = FIELD(prefetch),
     .fallback = "500",
     .min = "1",
     .max = "65535"},
    ENDPOINT_OPTIONS,
    {0},
};

/* The value has had its references expanded already. */
static struct setting *add_value(struct setting *parent, const char *name, const char *origin,
                                 struct slice value)
{
    struct setting *setting = setting_add(parent, SETTING_VALUE, name, origin);
    setting->value = slice_copy(value);
    return setting;
}

static bool add_parameter(struct subscription *subscription, const struct url_parameter *parameter,
                          struct error *error)
{
    const struct setting *url = subscription->endpoint.url;
    const char *name = parameter->name;
    if (setting_name_equal(name, "password"))
        return setting_fail(url, error, "write the password as USER:PASSWORD@HOST");
    if (setting_find(subscription->parameters, name) || setting_find(subscription->map, name))
        return setting_fail(url, error, "%s is given twice; keep one of them", name);
    char *origin = text_format("%s: %s", url->origin, name);
    if (setting_name_equal(name, "binding_keys")) {
        struct setting *list = setting_add(subscription->parameters, SETTING_LIST, name, origin);
        for (const char *key = parameter->value, *end; key; key = *end ? end + 1 : NULL) {
            end = strchrnul(key, ',');
            add_value(list, NULL, origin, (struct slice){key, end - key});
        }
    } else {
        add_value(subscription->parameters, name, origin, slice_of(parameter->value));
    }
    free(origin);
    return true;
}

static bool read_options(struct subscription *subscription, const struct url *url,
                         struct error *error)
{
    const struct setting *map = subscription->map;
    if (map && map->kind != SETTING_MAP)
        return setting_fail(map, error, "expected lines of name: value");
    subscription->parameters = setting_add(NULL, SETTING_MAP, NULL, "");
    for (size_t i = 0; i < url->parameter_count; i++)
        if (!add_parameter(subscription, &url->parameters[i], error))
            return false;
    const struct option_spec *tables[] = {options, NULL};
    option_set_defaults(options, subscription);
    return option_read(options, map, subscription, error) &&
           option_check_known(map, tables, error) &&
           option_read(options, subscription->parameters, subscription, error) &&
           option_check_known(subscription->parameters, tables, error);
}

static bool read_names(struct subscription *subscription, const char *isolation,
                       struct error *error)
{
    const struct setting *queue = subscription->queue_name, *exchange = subscription->exchange;
    if (!queue || !*queue->value)
        return setting_fail(subscription->endpoint.url, error, "add ?queue=NAME to the URL");
    if (exchange && !*exchange->value)
        return setting_fail(exchange, error, "nothing can be bound to the default exchange");
    subscription->queue =
        isolation ? text_format("%s.%s", queue->value, isolation) : text_copy(queue->value);
    /* A handler's own queue would stay empty without a binding. */
    subscription->declares_queue =
        subscription->declare && (exchange || !(subscription->wait.enabled || isolation));
    subscription->declares_exchange = subscription->declare && !subscription->wait.enabled &&
                                      exchange && !rabbitmq_is_built_in(slice_of(exchange->value));
    return endpoint_check_name(subscription->queue, queue, error) &&
           endpoint_check_name(setting_value(exchange), exchange, error);
}

static void add_key(struct subscription *subscription, const char *key)
{
    subscription->keys =
        reallocate(subscription->keys, (subscription->key_count + 1) * sizeof *subscription->keys);
    subscription->keys[subscription->key_count++] = key;
}

static bool read_keys(struct subscription *subscription, struct error *error)
{
    struct setting *keys = subscription->binding_keys;
    if (!subscription->exchange)
        return !keys || setting_fail(keys, error, "it needs an exchange");
    if (!keys) {
        add_key(subscription, "#");
        return subscription->exchange_type != option_find_choice(EXCHANGE_TYPES, "direct") ||
               setting_fail(subscription->exchange, error, "a direct exchange needs binding_keys");
    }
    setting_for_each (item, keys) {
        if (item->kind != SETTING_VALUE)
            return setting_fail(item, error, "expected a binding key, such as \"orders.#\"");
        if (!endpoint_check_name(item->value, item, error))
            return false;
        add_key(subscription, item->value);
    }
    return subscription->key_count || setting_fail(keys, error, "list at least one binding key");
}

/* Settings are all text, and the broker insists on numbers and booleans where it expects them. */
static amqp_table_entry_t argument_of(const struct setting *setting, struct arena *arena)
{
    amqp_table_entry_t entry = text_entry(slice_of(setting->name), slice_of(setting->value));
    bool is_name = strcmp(setting->name, "x-dead-letter-exchange") == 0 ||
                   strcmp(setting->name, "x-dead-letter-routing-key") == 0;
    amqp_field_value_t typed;
    struct error not_json;
    if (!is_name && field_from_json(&typed, slice_of(setting->value), arena, &not_json))
        entry.value = typed;
    return entry;
}

static bool read_arguments(struct subscription *subscription, struct error *error)
{
    const struct setting *map = subscription->queue_arguments;
    if (map && map->kind != SETTING_MAP)
        return setting_fail(map, error, "expected lines of name: value, in a file");
    size_t count = 1;
    for (const struct setting *item = map ? map->first : NULL; item; item = item->next)
        count++;
    subscription->arena = allocate_aligned(sizeof *subscription->arena);
    amqp_table_t *table = &subscription->arguments;
    table->entries = arena_allocate(subscription->arena, count * sizeof *table->entries);
    table->num_entries = queue_type_argument(subscription->queue_type, table->entries);
    for (const struct setting *item = map ? map->first : NULL; item; item = item->next) {
        if (item->kind != SETTING_VALUE)
            return setting_fail(item, error, "expected a single value");
        if (strcmp(item->name, "x-queue-type") == 0)
            return setting_fail(item, error, "set queue_type instead");
        if (!endpoint_check_name(item->name, item, error))
            return false;
        table->entries[table->num_entries++] = argument_of(item, subscription->arena);
        subscription->argument_bytes +=
            2 * SHORT_TEXT_BYTES_MAX + field_room(slice_of(item->value));
    }
    return true;
}

static void copy_value(struct setting *map, const char *name, const struct setting *setting)
{
    if (setting)
        add_value(map, name, setting->origin, slice_of(setting->value))->raw =
            slice_copy(slice_of(setting->raw));
}

static void plan_dead_letters(struct subscription *subscription)
{
    static const struct option_spec shared[] = {ENDPOINT_OPTIONS, {.name = "queue_type"}};
    const struct setting *url = subscription->endpoint.url;
    struct setting *sink = setting_add(NULL, SETTING_MAP, NULL, url->origin);
    copy_value(sink, "url", url);
    add_value(sink, "source_url", url->origin, SLICE("true"));
    char *queue = text_format("%s" DEAD_SUFFIX, subscription->queue);
    add_value(sink, "queue", url->origin, slice_of(queue));
    free(queue);
    for (size_t i = 0; i < count_of(shared); i++) {
        copy_value(sink, shared[i].name, setting_find(subscription->map, shared[i].name));
        copy_value(sink, shared[i].name, setting_find(subscription->parameters, shared[i].name));
    }
    subscription->dead_letters = sink;
}

static bool configure_from(struct source_config *config, const struct url *url, struct error *error)
{
    struct subscription *subscription = config->options;
    subscription->endpoint.url = config->url;
    if (!read_options(subscription, url, error) ||
        !endpoint_check(&subscription->endpoint, url, error) ||
        !read_names(subscription, config->isolation, error) || !read_keys(subscription, error) ||
        !read_arguments(subscription, error) ||
        !source_wait_check(&subscription->wait, config->url, error))
        return false;
    plan_dead_letters(subscription);
    config->label = endpoint_label(url, "queue", subscription->queue);
    config->subscriber = subscription->queue;
    config->dead_letters = subscription->dead_letters;
    return true;
}

bool subscription_configure(struct source_config *config, struct error *error)
{
    struct url url;
    bool ok = url_read(&url, config->url, error) && configure_from(config, &url, error);
    url_free(&url);
    return ok;
}

void subscription_release(struct source_config *config)
{
    struct subscription *subscription = config->options;
    free(subscription->queue);
    free(subscription->keys);
    if (subscription->arena)
        arena_clear(subscription->arena);
    free(subscription->arena);
    setting_free(subscription->parameters);
    setting_free(subscription->dead_letters);
}
