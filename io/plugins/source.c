/* Each call first reports the events that have settled since the last one, and then fetches more if
 * there is room. What it fetched is copied as room allows, before the next call. */
#include "engine/bare_store.h"
#include "io/plugins/call.h"
#include "io/plugins/ids.h"
#include "io/plugins/plugins.h"

enum {
    EVENTS_MAX = 1024,
};

struct source_options {
    int64_t poll_interval_us;
};

struct own_source {
    struct call call;
    struct reader *reader;
    const struct baton_source *own;
    struct task task;
    struct timer pause;
    bool reading;
    int64_t last_id;
    size_t event_size; /* of the last one */
    size_t taken;      /* of those fetched */
    struct id_list settled;

    /* The call's. */
    struct id_list reporting;
    size_t wanted;
    size_t fetched;
    struct baton_event events[EVENTS_MAX];
};

static const struct option_spec source_options[] = {
    {.name = "poll_interval",
     .kind = OPTION_DURATION,
     .offset = offsetof(struct source_options, poll_interval_us),
     .fallback = "40ms",
     .min = "1ms",
     .max = "1h"},
    {0},
};

static bool visit(struct call *call, struct baton_error *error)
{
    struct own_source *source = container_of(call, struct own_source, call);
    const struct baton_source *own = source->own;
    struct id_list *ids = &source->reporting;
    if (ids->count && !own->settle(own->context, id_list_items(ids), ids->count, error))
        return false;
    id_list_clear(ids);
    if (!source->wanted)
        return true;
    memset(source->events, 0, source->wanted * sizeof *source->events);
    source->fetched = source->wanted;
    return own->fetch(own->context, source->events, &source->fetched, error);
}

static size_t size_of(const struct baton_event *given)
{
    size_t size = given->id.size + given->topic.size + given->key.size + given->type.size +
                  given->payload.size + given->header_count * sizeof(struct header);
    for (size_t i = 0; i < given->header_count; i++)
        size += given->headers[i].name.size + given->headers[i].value.size;
    return size;
}

static struct slice keep(char **out, struct baton_bytes bytes)
{
    struct slice copy = {bytes.data ? *out : NULL, bytes.size};
    *out = slice_put(*out, public_slice(bytes));
    return copy;
}

static void copy_event(struct event *event, const struct baton_event *given)
{
    event->headers = (struct header *)(event + 1);
    event->header_count = given->header_count;
    char *out = (char *)(event->headers + given->header_count);
    event->message_id = keep(&out, given->id);
    event->topic = keep(&out, given->topic);
    event->key = keep(&out, given->key);
    event->type = keep(&out, given->type);
    event->payload = keep(&out, given->payload);
    event->time_us = given->time_us;
    for (size_t i = 0; i < given->header_count; i++) {
        event->headers[i] = (struct header){.name = keep(&out, given->headers[i].name)};
        event->headers[i].value = keep(&out, given->headers[i].value);
    }
}

static void refuse(struct own_source *source, const char *fault)
{
    struct error error;
    error_set(&error, true, "the program's source gave %s", fault);
    source->fetched = source->taken = 0;
    reader_fail(source->reader, &error);
}

static void submit_fetched(struct own_source *source)
{
    while (source->reading && source->taken < source->fetched) {
        const struct baton_event *given = &source->events[source->taken];
        if (!given->id.size || !given->topic.size) {
            refuse(source, "an event without an id or a topic");
            return;
        }
        source->event_size = size_of(given);
        struct event *event = reader_add(source->reader, source->event_size);
        if (!event)
            break;
        copy_event(event, given);
        event->id = ++source->last_id;
        source->taken++;
        reader_submit(source->reader, event);
    }
    reader_mark(source->reader);
}

static void proceed(struct task *task)
{
    struct own_source *source = container_of(task, struct own_source, task);
    if (source->call.busy)
        return;
    submit_fetched(source);
    bool fetches =
        source->reading && source->taken == source->fetched && !timer_is_set(&source->pause);
    source->wanted = fetches ? reader_room(source->reader, EVENTS_MAX, 0, source->event_size) : 0;
    if (source->wanted)
        source->taken = 0;
    id_list_swap(&source->settled, &source->reporting);
    if (source->wanted || source->reporting.count)
        call_start(&source->call);
}

static void source_resume(void *self)
{
    struct own_source *source = self;
    core_post(source->call.core, &source->task);
}

static void end_pause(struct timer *timer)
{
    source_resume(container_of(timer, struct own_source, pause));
}

static void visited(struct call *call)
{
    struct own_source *source = container_of(call, struct own_source, call);
    const struct pipeline_config *config = reader_config(source->reader);
    const struct source_options *options = config->source.options;
    bool empty = source->wanted && !source->fetched;
    if (source->wanted && source->fetched > source->wanted)
        refuse(source, "more events than it was asked for");
    else if (empty && config->drain)
        reader_end(source->reader);
    else if (empty)
        timer_set(call->core, &source->pause, options->poll_interval_us);
    proceed(&source->task);
    reader_proceed(source->reader);
}

static void source_free(struct call *call)
{
    struct own_source *source = container_of(call, struct own_source, call);
    id_list_free(&source->settled);
    id_list_free(&source->reporting);
    free(source);
}

static const struct call_type visiting = {
    .subject = "the program's source",
    .run = visit,
    .done = visited,
    .free = source_free,
};

static void *source_open(struct reader *reader)
{
    struct own_source *source = allocate(sizeof *source);
    source->reader = reader;
    source->own = reader_config(reader)->source.url->object;
    source->task.run = proceed;
    source->pause.fire = end_pause;
    call_init(&source->call, &visiting, reader_core(reader), reader_log(reader));
    return source;
}

static void source_start(void *self, const struct claim *claim)
{
    (void)claim;
    ((struct own_source *)self)->reading = true;
    source_resume(self);
}

static void source_halt(void *self)
{
    ((struct own_source *)self)->reading = false;
}

static void source_settled(void *self, struct event *event)
{
    struct own_source *source = self;
    if (source->settled.count == 0)
        source_resume(source);
    id_list_add(&source->settled, event->message_id);
}

static bool source_is_busy(void *self)
{
    struct own_source *source = self;
    return source->call.busy || source->settled.count;
}

static void source_close(void *self)
{
    struct own_source *source = self;
    timer_cancel(&source->pause);
    core_withdraw(source->call.core, &source->task);
    call_close(&source->call);
}

static const struct source_mode source_mode = {
    .open = source_open,
    .start = source_start,
    .resume = source_resume,
    .halt = source_halt,
    .close = source_close,
    .settled = source_settled,
    .is_busy = source_is_busy,
};

static bool source_configure(struct source_config *config, struct error *error)
{
    if (config->isolation)
        return setting_fail(config->url, error,
                            "a program's source has one subscription, so handlers must share it");
    config->label = text_copy("the program's source");
    /* Ids are the source's own, so those of two pipelines must not meet in one store. */
    config->subscriber = container_of(config, struct pipeline_config, source)->name;
    config->mode = &source_mode;
    config->store = &bare_store;
    return plugin_check(config->url, error);
}

const struct source_type plugin_source = {
    .url_form = PLUGIN_URL_FORM,
    .subscribes = true,
    .accepts = plugin_accepts,
    .options = source_options,
    .options_size = sizeof(struct source_options),
    .configure = source_configure,
};
