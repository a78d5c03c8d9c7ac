/* Reads one subscription of an in-memory outbox or queue. Each event begins with a pointer to its
 * record, which is settled when the event is. */
#include "engine/bare_store.h"
#include "engine/pipeline.h"
#include "io/memory/journal.h"
#include "io/memory/memory.h"

enum {
    READ_RECORDS_MAX = 1024, /* in a turn */
    SETTLED_RECORDS_MAX = 512,
};

struct source_options {
    struct setting *name;
    struct journal *journal;
    struct subscription *subscription;
};

struct source {
    struct reader *reader;
    struct journal *journal;
    struct subscription *subscription;
    struct waiter waiter; /* its task does all of the work */
    struct timer scan;
    bool reading;
    bool taken;
    bool stands_by;
    bool drains;
    size_t drain_left; /* an outbox need not wait for what was added since the start */
    int64_t next_id;

    struct record *ahead[READ_RECORDS_MAX];
    size_t ahead_first;
    size_t ahead_end;
    struct record *settled[SETTLED_RECORDS_MAX];
    size_t settled_count;
};

static void work_soon(struct source *source)
{
    if (!atomic_load_explicit(&source->waiter.task.posted, memory_order_relaxed))
        core_post(source->waiter.core, &source->waiter.task);
}

static void pass_on_settled(struct source *source)
{
    if (source->settled_count)
        journal_settle(source->journal, source->subscription, source->settled,
                       source->settled_count, box_now_us());
    source->settled_count = 0;
}

static void source_settled(void *self, struct event *event)
{
    struct source *source = self;
    struct record *record = *(struct record **)event_bytes(event);
    prefetch_for_writing(record);
    source->settled[source->settled_count++] = record;
    if (source->settled_count == 1)
        work_soon(source);
    else if (source->settled_count == SETTLED_RECORDS_MAX)
        pass_on_settled(source);
}

static void scan(struct timer *timer)
{
    struct source *source = container_of(timer, struct source, scan);
    int64_t delay_us = journal_tidy(source->journal, box_now_us());
    timer_set(source->waiter.core, timer, MAX(delay_us, MILLISECOND));
}

static bool take(struct source *source)
{
    source->taken = journal_take(source->journal, source->subscription, &source->waiter);
    if (source->taken) {
        bool bounded = source->drains && source->journal->box.kind == BOX_OUTBOX;
        source->drain_left =
            bounded ? journal_status(source->journal, box_now_us()).pending : SIZE_MAX;
        scan(&source->scan);
    } else if (!source->stands_by) {
        log_warning(reader_log(source->reader),
                    "standing by, since another pipeline reads subscription %s; to get the events "
                    "too, set subscription to another name",
                    source->subscription->name);
    }
    source->stands_by = !source->taken;
    return source->taken;
}

static bool read_ahead(struct source *source)
{
    bool fed = false;
    size_t wanted = MIN(source->drain_left, (size_t)READ_RECORDS_MAX);
    source->ahead_first = 0;
    source->ahead_end = journal_read(source->journal, source->subscription, source->ahead, wanted,
                                     &source->waiter, &fed);
    source->drain_left -= source->ahead_end;
    if (source->ahead_end == 0 && source->drains && !fed)
        reader_end(source->reader);
    return source->ahead_end > 0;
}

/* Returns false if it must wait for resume. */
static bool submit_ahead(struct source *source)
{
    size_t room = 0;
    while (source->reading && source->ahead_first < source->ahead_end) {
        struct record *record = source->ahead[source->ahead_first];
        size_t size = sizeof record + record_unpacked_size(record);
        if (room == 0)
            room = reader_room(source->reader, source->ahead_end - source->ahead_first, 0, size);
        struct event *event = room ? reader_add(source->reader, size) : NULL;
        if (!event)
            return false;
        room--;
        source->ahead_first++;
        struct record **memory = event_bytes(event);
        *memory = record;
        record_unpack(record, memory + 1, event);
        event->id = ++source->next_id;
        reader_submit(source->reader, event);
    }
    return true;
}

static void work(struct task *task)
{
    struct source *source = container_of(task, struct source, waiter.task);
    pass_on_settled(source);
    if (source->reading && (source->taken || take(source)) &&
        (source->ahead_first < source->ahead_end || read_ahead(source)) && submit_ahead(source))
        work_soon(source);
}

static void *source_open(struct reader *reader)
{
    const struct pipeline_config *config = reader_config(reader);
    const struct source_options *options = config->source.options;
    struct source *source = allocate(sizeof *source);
    source->reader = reader;
    source->journal = options->journal;
    source->subscription = options->subscription;
    source->waiter.core = reader_core(reader);
    source->waiter.task.run = work;
    source->scan.fire = scan;
    source->drains = config->drain;
    return source;
}

static void source_start(void *self, const struct claim *claim)
{
    (void)claim;
    struct source *source = self;
    source->reading = true;
    work_soon(source);
}

static void source_resume(void *self)
{
    work_soon(self);
}

static void source_halt(void *self)
{
    struct source *source = self;
    source->reading = false;
}

/* What is unsettled goes to whoever takes the subscription next. */
static void source_rewind(void *self)
{
    struct source *source = self;
    pass_on_settled(source);
    journal_forget(source->journal, &source->waiter);
    if (source->taken)
        journal_give_up(source->journal, source->subscription);
    source->taken = false;
    source->ahead_first = source->ahead_end = 0;
}

static void source_close(void *self)
{
    struct source *source = self;
    source_rewind(source);
    timer_cancel(&source->scan);
    free(source);
}

static const struct source_mode mode = {
    .open = source_open,
    .start = source_start,
    .resume = source_resume,
    .halt = source_halt,
    .close = source_close,
    .settled = source_settled,
    .rewind = source_rewind,
};

static enum box_kind kind_of(const char *url)
{
    return strcasecmp(url, "memory:outbox") == 0  ? BOX_OUTBOX
           : strcasecmp(url, "memory:queue") == 0 ? BOX_QUEUE
                                                  : 0;
}

static bool source_accepts(const char *url)
{
    return kind_of(url);
}

static char *name_subscription(const struct source_config *config, const char *pipeline)
{
    const struct source_options *options = config->options;
    /* An isolated handler's pipeline has that handler in its name already. */
    if (!options->name && options->journal->broadcast)
        return text_copy(pipeline);
    const char *name = options->name ? options->name->value : "default";
    return config->isolation ? text_format("%s.%s", name, config->isolation) : text_copy(name);
}

/* It subscribes already, so that a pipeline which starts sooner cannot dispatch what it is owed. */
static bool source_configure(struct source_config *config, struct error *error)
{
    struct source_options *options = config->options;
    enum box_kind kind = kind_of(config->url->value);
    options->journal = (struct journal *)box_of(config->url, kind, error);
    if (!options->journal)
        return false;
    if (options->name && !*options->name->value)
        return setting_fail(options->name, error, "expected a name");
    config->label = text_format("memory:%s", box_kind_name(kind));
    config->mode = &mode;
    config->store = &bare_store;
    /* Not the subscription, whose name recurs when events pass through several queues. */
    config->subscriber = container_of(config, struct pipeline_config, source)->name;
    char *name = name_subscription(config, config->subscriber);
    options->subscription = journal_subscribe(options->journal, name);
    free(name);
    return options->subscription ||
           setting_fail(config->url, error, "an in-memory %s has at most %d subscriptions",
                        box_kind_name(kind), SUBSCRIPTIONS_MAX);
}

static void source_unconfigure(struct source_config *config)
{
    struct source_options *options = config->options;
    if (options->subscription)
        journal_release(options->journal, options->subscription, box_now_us());
}

static const struct option_spec source_options[] = {
    {.name = "subscription", .kind = OPTION_TEXT, .offset = offsetof(struct source_options, name)},
    {0},
};

const struct source_type memory_source = {
    .url_form = "memory:outbox, memory:queue",
    .subscribes = true,
    .accepts = source_accepts,
    .options = source_options,
    .options_size = sizeof(struct source_options),
    .configure = source_configure,
    .unconfigure = source_unconfigure,
};
