#include "io/memory/inbox.h"

#include <pthread.h>

#include "engine/pipeline.h"
#include "io/memory/ids.h"

struct scope {
    struct scope *next;
    char *subscriber;
    pthread_mutex_t lock;
    struct ids ids;
    struct log_limit cap_log;
};

struct baton_inbox {
    struct box box;
    pthread_mutex_t lock; /* for the list, which only grows */
    struct scope *scopes;
};

struct baton_inbox *baton_inbox_new(const struct baton_box_options *options,
                                    struct baton_error *error)
{
    struct baton_inbox *inbox = allocate(sizeof *inbox);
    if (!box_init(&inbox->box, BOX_INBOX, options, error)) {
        free(inbox);
        return NULL;
    }
    pthread_mutex_init(&inbox->lock, NULL);
    return inbox;
}

void baton_inbox_free(struct baton_inbox *inbox)
{
    if (!inbox)
        return;
    for (struct scope *scope; (scope = inbox->scopes);) {
        inbox->scopes = scope->next;
        ids_free(&scope->ids);
        pthread_mutex_destroy(&scope->lock);
        free(scope->subscriber);
        free(scope);
    }
    pthread_mutex_destroy(&inbox->lock);
    free(inbox);
}

static struct scope *find_scope(struct baton_inbox *inbox, const char *subscriber, bool create)
{
    subscriber = subscriber ? subscriber : "";
    pthread_mutex_lock(&inbox->lock);
    struct scope *scope = inbox->scopes;
    while (scope && strcmp(scope->subscriber, subscriber) != 0)
        scope = scope->next;
    if (!scope && create) {
        scope = allocate_aligned(sizeof *scope);
        scope->subscriber = text_copy(subscriber);
        pthread_mutex_init(&scope->lock, NULL);
        ids_init(&scope->ids, &inbox->box.options, box_now_us());
        scope->next = inbox->scopes;
        inbox->scopes = scope;
    }
    pthread_mutex_unlock(&inbox->lock);
    return scope;
}

/* A scope that only one pipeline can reach needs no lock. */
static void enter(struct scope *scope, bool shared)
{
    if (shared)
        pthread_mutex_lock(&scope->lock);
}

static void leave(struct scope *scope, bool shared)
{
    if (shared)
        pthread_mutex_unlock(&scope->lock);
}

static bool contains(struct scope *scope, bool shared, struct slice id)
{
    enter(scope, shared);
    bool found = ids_contain(&scope->ids, id, box_now_us());
    leave(scope, shared);
    return found;
}

static bool add(struct scope *scope, bool shared, struct slice id, const struct log *log)
{
    enter(scope, shared);
    int64_t now_us = box_now_us();
    bool added = ids_add(&scope->ids, id, now_us);
    bool warn = scope->ids.capped && log_limit_allows(&scope->cap_log, now_us, 10 * MINUTE);
    scope->ids.capped = false;
    leave(scope, shared);
    if (warn)
        log_warning(log,
                    "the in-memory inbox of subscriber %s is at its memory cap, and forgets its "
                    "oldest ids early; raise memory_cap",
                    scope->subscriber);
    return added;
}

bool baton_inbox_add(struct baton_inbox *inbox, const char *subscriber, struct baton_bytes id)
{
    return add(find_scope(inbox, subscriber, true), true, box_slice(id), &inbox->box.log);
}

bool baton_inbox_contains(struct baton_inbox *inbox, const char *subscriber, struct baton_bytes id)
{
    struct scope *scope = find_scope(inbox, subscriber, false);
    return scope && contains(scope, true, box_slice(id));
}

/* As a pipeline's store. */

/* A setting that was not given is null or zero. */
struct store_options {
    struct setting *entry_limit;
    struct setting *fraction_kept;
    int64_t time_to_live_us;
    int64_t scan_interval_us;
    int64_t memory_cap;

    struct baton_inbox *inbox;
    bool shared; /* it is the caller's */
};

struct store {
    struct reader *reader;
    struct scope *scope;
    bool shared;
    struct timer scan;
};

#define FIELD(name) offsetof(struct store_options, name)

static const struct option_spec store_options[] = {
    {.name = "entry_limit",
     .kind = OPTION_TEXT,
     .offset = FIELD(entry_limit),
     .help = "ids at which the oldest are compacted away; -1 for never (default 2048)"},
    {.name = "fraction_kept",
     .kind = OPTION_TEXT,
     .offset = FIELD(fraction_kept),
     .help = "how much of that limit compaction keeps (default 0.5)"},
    {.name = "time_to_live",
     .kind = OPTION_DURATION,
     .offset = FIELD(time_to_live_us),
     .min = "1ms",
     .max = "3650d",
     .help = "the age at which an id expires (default 5m)"},
    {.name = "scan_interval",
     .kind = OPTION_DURATION,
     .offset = FIELD(scan_interval_us),
     .min = "1ms",
     .max = "3650d",
     .help = "how often expired ids are removed (default 10m)"},
    {.name = "memory_cap",
     .kind = OPTION_SIZE,
     .offset = FIELD(memory_cap),
     .min = "256KiB",
     .max = "1024GiB",
     .help = "memory at which the oldest ids go in any case (default 256MiB)"},
    {0},
};

static bool store_accepts(const char *url)
{
    return strcasecmp(url, "memory") == 0;
}

/* Checks the options once the setting's number, which ends at `end`, is in them. */
static bool check_number(const struct setting *setting, const char *end,
                         const struct baton_box_options *options, struct error *error)
{
    if (end == setting->value || *end)
        return setting_fail(setting, error, "expected a number");
    return box_check_options(options, error) || setting_blame(setting, error);
}

/* By hand, since strtod follows the locale of the program that embeds us. */
static double parse_fraction(const char *text, char **end)
{
    double whole = (double)strtoul(text, end, 10), digits = 0, scale = 1;
    if (**end == '.' && (*end)[1])
        for (++*end; **end >= '0' && **end <= '9' && scale < 1e18; ++*end) {
            digits = digits * 10 + (**end - '0');
            scale *= 10;
        }
    return (*text == '-' ? -1 : 1) * (whole + digits / scale);
}

static bool read_options(const struct store_options *given, struct baton_box_options *options,
                         struct error *error)
{
    if (given->time_to_live_us)
        options->time_to_live_us = given->time_to_live_us;
    if (given->scan_interval_us)
        options->scan_interval_us = given->scan_interval_us;
    if (given->memory_cap)
        options->memory_cap = given->memory_cap;
    char *end;
    if (given->entry_limit) {
        options->entry_limit = strtoll(given->entry_limit->value, &end, 10);
        if (!check_number(given->entry_limit, end, options, error))
            return false;
    }
    if (!given->fraction_kept)
        return true;
    options->fraction_kept = parse_fraction(given->fraction_kept->value, &end);
    return check_number(given->fraction_kept, end, options, error);
}

static bool store_configure(struct dedup_config *config, struct error *error)
{
    struct store_options *given = config->options;
    given->shared = config->url && config->url->object;
    if (given->shared) {
        if (given->entry_limit || given->fraction_kept || given->time_to_live_us ||
            given->scan_interval_us || given->memory_cap)
            return setting_fail(config->url, error,
                                "this inbox has its options from baton_inbox_new");
        given->inbox = (struct baton_inbox *)box_of(config->url, BOX_INBOX, error);
        return given->inbox;
    }
    struct baton_box_options options = baton_box_defaults();
    if (!read_options(given, &options, error))
        return false;
    given->inbox = baton_inbox_new(&options, NULL);
    return true;
}

static void store_unconfigure(struct dedup_config *config)
{
    struct store_options *given = config->options;
    if (!given->shared)
        baton_inbox_free(given->inbox);
}

/* So that an idle subscriber gives its memory back too. */
static void scan(struct timer *timer)
{
    struct store *store = container_of(timer, struct store, scan);
    struct ids *ids = &store->scope->ids;
    enter(store->scope, store->shared);
    int64_t now_us = box_now_us();
    ids_scan(ids, now_us);
    int64_t delay_us = ids->next_scan_us - now_us;
    leave(store->scope, store->shared);
    timer_set(reader_core(store->reader), timer, MAX(delay_us, MILLISECOND));
}

static void *store_open(struct reader *reader)
{
    const struct pipeline_config *config = reader_config(reader);
    const struct store_options *given = config->dedup.options;
    struct store *store = allocate(sizeof *store);
    *store = (struct store){.reader = reader,
                            .scope = find_scope(given->inbox, config->source.subscriber, true),
                            .shared = given->shared,
                            .scan.fire = scan};
    scan(&store->scan);
    return store;
}

static void store_check(void *self, const struct event *event)
{
    struct store *store = self;
    dedup_answer(store->reader, contains(store->scope, store->shared, dedup_identity(event)));
}

static void store_remember(void *self, const struct event *event)
{
    struct store *store = self;
    add(store->scope, store->shared, dedup_identity(event), reader_log(store->reader));
}

static void store_close(void *self)
{
    struct store *store = self;
    timer_cancel(&store->scan);
    free(store);
}

const struct dedup_type memory_dedup = {
    .url_form = "memory",
    .accepts = store_accepts,
    .options = store_options,
    .options_size = sizeof(struct store_options),
    .configure = store_configure,
    .unconfigure = store_unconfigure,
    .open = store_open,
    .check = store_check,
    .remember = store_remember,
    .close = store_close,
};
