/* Each call first stores the ids that were handled since the last one, and then asks about those
 * that have arrived. */
#include "io/plugins/call.h"
#include "io/plugins/ids.h"
#include "io/plugins/plugins.h"

struct own_store {
    struct call call;
    struct reader *reader;
    const struct baton_store *own;
    const char *subscriber;
    struct task task;
    struct id_list handled;
    struct id_list asked;
    bool rewound; /* since the call began */

    /* The call's. */
    struct id_list storing;
    struct id_list checking;
    struct buffer seen;
};

static bool consult(struct call *call, struct baton_error *error)
{
    struct own_store *store = container_of(call, struct own_store, call);
    const struct baton_store *own = store->own;
    struct id_list *ids = &store->storing;
    if (ids->count &&
        !own->remember(own->context, store->subscriber, id_list_items(ids), ids->count, error))
        return false;
    id_list_clear(ids);
    ids = &store->checking;
    bool *seen = memset(buffer_reserve(&store->seen, ids->count), 0, ids->count);
    return !ids->count ||
           own->check(own->context, store->subscriber, id_list_items(ids), seen, ids->count, error);
}

static void proceed(struct task *task)
{
    struct own_store *store = container_of(task, struct own_store, task);
    if (store->call.busy || store->handled.count + store->asked.count == 0)
        return;
    id_list_swap(&store->handled, &store->storing);
    id_list_swap(&store->asked, &store->checking);
    store->rewound = false;
    call_start(&store->call);
}

static void answer(struct call *call)
{
    struct own_store *store = container_of(call, struct own_store, call);
    for (size_t i = 0; i < store->checking.count && !store->rewound; i++)
        dedup_answer(store->reader, store->seen.data[i]);
    id_list_clear(&store->checking);
    proceed(&store->task);
    reader_proceed(store->reader);
}

static void store_free(struct call *call)
{
    struct own_store *store = container_of(call, struct own_store, call);
    id_list_free(&store->handled);
    id_list_free(&store->asked);
    id_list_free(&store->storing);
    id_list_free(&store->checking);
    buffer_free(&store->seen);
    free(store);
}

static const struct call_type consulting = {
    .subject = "the program's deduplication store",
    .run = consult,
    .done = answer,
    .free = store_free,
};

static bool store_configure(struct dedup_config *config, struct error *error)
{
    return plugin_check(config->url, error);
}

static void *store_open(struct reader *reader)
{
    const struct pipeline_config *config = reader_config(reader);
    struct own_store *store = allocate(sizeof *store);
    store->reader = reader;
    store->own = config->dedup.url->object;
    store->subscriber = config->source.subscriber;
    store->task.run = proceed;
    call_init(&store->call, &consulting, reader_core(reader), reader_log(reader));
    return store;
}

static void enlist(struct own_store *store, struct id_list *list, const struct event *event)
{
    if (list->count == 0)
        core_post(store->call.core, &store->task);
    id_list_add(list, dedup_identity(event));
}

static void store_check(void *dedup, const struct event *event)
{
    struct own_store *store = dedup;
    enlist(store, &store->asked, event);
}

static void store_remember(void *dedup, const struct event *event)
{
    struct own_store *store = dedup;
    enlist(store, &store->handled, event);
}

static bool store_is_busy(void *dedup)
{
    struct own_store *store = dedup;
    return store->call.busy || store->handled.count;
}

static void store_rewind(void *dedup)
{
    struct own_store *store = dedup;
    id_list_clear(&store->asked);
    store->rewound = true;
}

static void store_close(void *dedup)
{
    struct own_store *store = dedup;
    core_withdraw(store->call.core, &store->task);
    call_close(&store->call);
}

const struct dedup_type plugin_dedup = {
    .url_form = PLUGIN_URL_FORM,
    .accepts = plugin_accepts,
    .options = (const struct option_spec[]){{0}},
    .configure = store_configure,
    .open = store_open,
    .check = store_check,
    .remember = store_remember,
    .is_busy = store_is_busy,
    .rewind = store_rewind,
    .close = store_close,
};
