#include "io/handlers/roster.h"

enum {
    UNSET = -1,
    WEBHOOK_OPTIONS_START = 3,
};

struct handler_settings {
    struct setting *name;
    struct setting *url;
    struct setting *callback;
    struct setting *context;
    struct setting *entity;
    struct setting *on;
};

#define FIELD(name) offsetof(struct roster, name)

const struct option_spec roster_options[] = {
    {.name = "concurrency",
     .kind = OPTION_COUNT,
     .offset = FIELD(concurrency),
     .fallback = "8",
     .min = "1",
     .max = "256",
     .help = "how many keys are handled at once"},
    {.name = "handlers", .kind = OPTION_TREE, .offset = FIELD(list)},
    {.name = "entities", .kind = OPTION_TREE, .offset = FIELD(entities)},
    [WEBHOOK_OPTIONS_START] = {.name = "request_timeout",
                               .kind = OPTION_DURATION,
                               .offset = FIELD(webhook.timeout_us),
                               .fallback = "30s",
                               .min = "10ms",
                               .max = "1d",
                               .help = "how long the endpoint may take to answer"},
    {.name = "batch",
     .kind = OPTION_COUNT,
     .offset = FIELD(webhook.batch),
     .fallback = "0",
     .min = "0",
     .max = "4096",
     .help = "send up to this many events as a JSON array; 0 sends each by itself"},
    {.name = "request_headers", .kind = OPTION_TREE, .offset = FIELD(webhook.headers)},
    {.name = "ca_file",
     .kind = OPTION_TEXT,
     .offset = FIELD(webhook.ca_file),
     .help = "certificates to trust instead of the system's"},
    {.name = "cert_file",
     .kind = OPTION_TEXT,
     .offset = FIELD(webhook.cert_file),
     .help = "a client certificate"},
    {.name = "key_file",
     .kind = OPTION_TEXT,
     .offset = FIELD(webhook.key_file),
     .help = "its private key"},
    {0},
};

const struct option_spec *const roster_webhook_options = roster_options + WEBHOOK_OPTIONS_START;

const struct option_spec handler_options[] = {
    {.name = "url", .kind = OPTION_TEXT, .offset = offsetof(struct handler_settings, url)},
    {.name = "name", .kind = OPTION_TEXT, .offset = offsetof(struct handler_settings, name)},
    {.name = "entity", .kind = OPTION_TEXT, .offset = offsetof(struct handler_settings, entity)},
    {.name = "on", .kind = OPTION_TREE, .offset = offsetof(struct handler_settings, on)},
    {.name = "callback",
     .kind = OPTION_TEXT,
     .offset = offsetof(struct handler_settings, callback)},
    {.name = "context", .kind = OPTION_TEXT, .offset = offsetof(struct handler_settings, context)},
    {0},
};

const struct option_spec handler_retry_options[] = {
    {.name = "retry_attempts",
     .kind = OPTION_COUNT,
     .offset = offsetof(struct retry_policy, attempts),
     .min = "1",
     .max = "1000"},
    {.name = "retry_delay",
     .kind = OPTION_DURATION,
     .offset = offsetof(struct retry_policy, delay_us),
     .min = "0s",
     .max = "1h"},
    {.name = "retry_backoff",
     .kind = OPTION_COUNT,
     .offset = offsetof(struct retry_policy, backoff),
     .min = "1",
     .max = "100"},
    {0},
};

static const struct retry_policy unset_retry = {UNSET, UNSET, UNSET};

static bool read_changes(struct handler *handler, struct setting *on, struct error *error)
{
    static const unsigned changes[] = {BATON_INSERT, BATON_UPDATE, BATON_DELETE, 0};
    static const char expected[] = "expected insert, update, delete or any, or a list of them";
    if (!on)
        return true;
    if (on->kind == SETTING_LIST && !on->first)
        return setting_fail(on, error, expected);
    bool any = false;
    setting_for_each (item, on) {
        int index = item->value ? option_find_choice("insert|update|delete|any", item->value) : -1;
        if (index < 0)
            return setting_fail(item, error, expected);
        handler->changes |= changes[index];
        any |= !changes[index];
    }
    if (any)
        handler->changes = 0;
    return true;
}

static bool read_webhook(struct handler *handler, const struct setting *url,
                         const struct roster *given, struct error *error)
{
    handler->webhook = given->webhook;
    handler->label = webhook_configure(&handler->webhook, url, error);
    return handler->label;
}

static bool read_callback(struct handler *handler, const struct handler_settings *settings,
                          struct error *error)
{
    handler->callback = (baton_handler *)settings->callback->object;
    handler->context = settings->context ? settings->context->object : NULL;
    handler->label = text_format("handler %s", settings->callback->value);
    return handler->callback ||
           setting_fail(settings->callback, error,
                        "only a program that links libbaton can give a callback; set url instead");
}

/* A handler is a URL, or a map. */
static bool read_handler(struct handler *handler, struct setting *item, struct error *error)
{
    const struct setting *map = item->kind == SETTING_MAP ? item : NULL;
    struct handler_settings settings = {.url = item->kind == SETTING_VALUE ? item : NULL};
    struct roster given = {0};
    option_set_defaults(roster_webhook_options, &given);
    if (!option_read(handler_options, map, &settings, error) ||
        !option_read(handler_retry_options, map, &handler->retry, error))
        return false;
    if (!settings.url == !settings.callback)
        return setting_fail(item, error, "a handler needs either a url or a callback");
    const struct option_spec *tables[] = {handler_options, handler_retry_options,
                                          settings.url ? roster_webhook_options : NULL, NULL};
    handler->entity = setting_value(settings.entity);
    if (handler->entity && !*handler->entity)
        return setting_fail(settings.entity, error, "expected an entity type, such as Order");
    return (!settings.url || option_read(roster_webhook_options, map, &given, error)) &&
           option_check_known(map, tables, error) && read_changes(handler, settings.on, error) &&
           (settings.url ? read_webhook(handler, settings.url, &given, error)
                         : read_callback(handler, &settings, error));
}

static struct handler *add_handler(struct roster *roster)
{
    roster->handlers =
        reallocate(roster->handlers, (roster->handler_count + 1) * sizeof *roster->handlers);
    struct handler *handler = &roster->handlers[roster->handler_count++];
    *handler = (struct handler){.retry = unset_retry};
    return handler;
}

static bool read_handlers(struct roster *roster, struct error *error)
{
    struct setting *list = roster->list;
    setting_for_each (item, list) {
        struct handler *handler = add_handler(roster);
        if (!read_handler(handler, item, error))
            return false;
        if (roster->handler_count > 1 && (handler->webhook.batch || roster_batch(roster)))
            return setting_fail(item, error,
                                "a handler that takes batches cannot share its subscription; "
                                "give it a name of its own");
    }
    return roster->handler_count || setting_fail(list, error, "list at least one handler");
}

static bool read_rules(struct roster *roster, struct error *error)
{
    const struct setting *map = roster->entities;
    const struct option_spec *tables[] = {handler_retry_options, NULL};
    if (map && map->kind != SETTING_MAP)
        return setting_fail(map, error, "expected lines such as Order: {retry_attempts: 5}");
    for (const struct setting *item = map ? map->first : NULL; item; item = item->next) {
        if (item->kind != SETTING_MAP)
            return setting_fail(item, error, "expected settings such as retry_attempts: 5");
        roster->rules = reallocate(roster->rules, (roster->rule_count + 1) * sizeof *roster->rules);
        struct entity_rule *rule = &roster->rules[roster->rule_count++];
        *rule = (struct entity_rule){item->name, unset_retry};
        if (!option_read(handler_retry_options, item, &rule->retry, error) ||
            !option_check_known(item, tables, error))
            return false;
    }
    return true;
}

bool roster_read(struct roster *roster, const struct setting *url, struct error *error)
{
    if (roster->list && strcmp(url->value, ROSTER_URL) != 0)
        return setting_fail(roster->list, error, "list them in the pipeline, in place of to");
    return read_rules(roster, error) &&
           (roster->list ? read_handlers(roster, error)
                         : read_webhook(add_handler(roster), url, roster, error));
}

void roster_release(struct roster *roster)
{
    for (size_t i = 0; i < roster->handler_count; i++)
        free(roster->handlers[i].label);
    free(roster->handlers);
    free(roster->rules);
}

static bool entity_matches(const char *pattern, struct slice entity)
{
    return route_matches(&(struct route){.patterns = &pattern, .pattern_count = 1}, entity);
}

bool handler_takes_entity(const struct handler *handler, struct slice entity)
{
    return !handler->entity || entity_matches(handler->entity, entity);
}

static void inherit(struct retry_policy *policy, const struct retry_policy *from)
{
    policy->attempts = policy->attempts == UNSET ? from->attempts : policy->attempts;
    policy->delay_us = policy->delay_us == UNSET ? from->delay_us : policy->delay_us;
    policy->backoff = policy->backoff == UNSET ? from->backoff : policy->backoff;
}

struct retry_policy roster_retry_policy(const struct roster *roster, const struct handler *handler,
                                        struct slice entity)
{
    struct retry_policy policy = handler->retry;
    for (size_t i = 0; i < roster->rule_count; i++)
        if (entity_matches(roster->rules[i].entity, entity))
            inherit(&policy, &roster->rules[i].retry);
    inherit(&policy, &roster->retry);
    return policy;
}
