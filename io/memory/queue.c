/* The in-memory queue: its public functions, and its sink. A baton_queue is a journal.
 *
 * It carries events, not messages, so what a codec has made of them is left aside. */
#include "engine/message.h"
#include "io/memory/deposit.h"
#include "io/memory/memory.h"

struct baton_queue *baton_queue_new(bool broadcast, const struct baton_box_options *options,
                                    struct baton_error *error)
{
    struct journal *journal = journal_new(BOX_QUEUE, options, box_now_us(), error);
    if (journal)
        journal->broadcast = broadcast;
    return (struct baton_queue *)journal;
}

bool baton_queue_add(struct baton_queue *queue, const struct baton_event *events, size_t count,
                     struct baton_error *error)
{
    return deposit_events((struct journal *)queue, events, count, error);
}

struct baton_box_status baton_queue_status(struct baton_queue *queue)
{
    return journal_status((struct journal *)queue, box_now_us());
}

bool baton_queue_unsubscribe(struct baton_queue *queue, const char *subscription,
                             struct baton_error *error)
{
    return journal_unsubscribe((struct journal *)queue, subscription, box_now_us(), error);
}

void baton_queue_free(struct baton_queue *queue)
{
    journal_free((struct journal *)queue);
}

enum {
    GROUP_EVENTS_MAX = 256,
    GROUP_BYTES_MAX = CHUNK_BYTES / 2, /* unless it is one event; so a group fits any cap */
};

struct sink_options {
    struct journal *fed; /* until the sink has ended */
};

struct sink {
    struct supply supply;
    struct writer *writer;
    struct journal *journal;
    struct waiter waiter;
    struct event *group[GROUP_EVENTS_MAX];
    struct event *carried; /* it begins the next group */
};

static bool is_dead_header(const struct header *header)
{
    struct slice rest;
    return slice_after(header->name, SLICE(DEAD_PREFIX), &rest);
}

/* Goes through the event's headers, and for a dead letter then through those that say why. */
static const struct header *next_header(const struct event *event, size_t *index)
{
    size_t own = event->header_count;
    while (*index < own + (event->dead ? event->message->header_count : 0)) {
        size_t i = (*index)++;
        const struct header *header =
            i < own ? &event->headers[i] : &event->message->headers[i - own];
        if (!event->dead || is_dead_header(header) == (i >= own))
            return header;
    }
    return NULL;
}

static size_t size_of(const struct event *event)
{
    size_t size = event->message_id.size + event->topic.size + event->routed_key.size +
                  event->type.size + event->payload.size;
    size_t count = 0, index = 0;
    for (const struct header *header; (header = next_header(event, &index)); count++)
        size += header->name.size + header->value.size;
    return record_size(count, size);
}

static size_t measure(const struct supply *supply, size_t index)
{
    return size_of(((const struct sink *)supply)->group[index]);
}

static void write_record(const struct supply *supply, size_t index, struct record *record)
{
    const struct event *event = ((const struct sink *)supply)->group[index];
    record->time_us = event->time_us;
    record->unique = event->unique;
    for (size_t i = 0; next_header(event, &i);)
        record->header_count++;
    const struct slice fields[RECORD_FIELDS] = {event->message_id, event->topic, event->routed_key,
                                                event->type, event->payload};
    char *out = record_text(record);
    for (size_t i = 0; i < RECORD_FIELDS; i++)
        out = record_put(out, &record->sizes[i], fields[i]);
    size_t count = 0, i = 0;
    for (const struct header *header; (header = next_header(event, &i));)
        out = record_put_header(out, &record->headers[count++], *header);
}

static void gather(struct sink *sink)
{
    struct supply *supply = &sink->supply;
    while (supply->count < GROUP_EVENTS_MAX && supply->bytes < GROUP_BYTES_MAX &&
           (sink->carried || (sink->carried = writer_next(sink->writer)))) {
        size_t size = size_of(sink->carried);
        if (supply->count && supply->bytes + size > GROUP_BYTES_MAX)
            return;
        sink->group[supply->count++] = sink->carried;
        sink->carried = NULL;
        supply->bytes += size;
    }
}

static void sink_send(void *self)
{
    struct sink *sink = self;
    struct supply *supply = &sink->supply;
    for (gather(sink); supply->count; gather(sink)) {
        enum addition addition =
            supply->bytes > RECORD_BYTES_MAX
                ? ADDITION_TOO_LARGE
                : journal_try_add(sink->journal, supply, &sink->waiter, box_now_us());
        if (addition == ADDITION_NO_ROOM)
            return;
        for (size_t i = 0; i < supply->count; i++)
            if (addition == ADDITION_MADE)
                writer_stored(sink->writer, sink->group[i]);
            else
                writer_rejected(
                    sink->writer, sink->group[i], BLAME_KNOWN,
                    "it is larger than the in-memory queue's memory cap, or than 1 GiB");
        supply->count = supply->bytes = 0;
    }
}

static void use_room(struct task *task)
{
    sink_send(container_of(task, struct sink, waiter.task));
}

static void *sink_open(struct writer *writer)
{
    struct sink *sink = allocate(sizeof *sink);
    sink->supply = (struct supply){.measure = measure, .write = write_record};
    sink->writer = writer;
    sink->journal = writer_config(writer)->url->object;
    sink->waiter.core = writer_core(writer);
    sink->waiter.task.run = use_room;
    writer_ready(writer);
    return sink;
}

static void stop_feeding(struct sink_options *options)
{
    if (options->fed)
        journal_count_feeder(options->fed, -1);
    options->fed = NULL;
}

static void sink_close(void *self)
{
    struct sink *sink = self;
    journal_forget(sink->journal, &sink->waiter);
    stop_feeding(writer_config(sink->writer)->options);
    free(sink);
}

static bool sink_accepts(const char *url)
{
    return strcasecmp(url, "memory:queue") == 0;
}

/* It counts as a feeder from here on, since a draining reader may start before it opens. */
static bool sink_configure(struct sink_config *config, struct error *error)
{
    struct sink_options *options = config->options;
    if (config->wait)
        return setting_fail(config->url, error, "a queue has nothing to wait for; remove wait");
    options->fed = (struct journal *)box_of(config->url, BOX_QUEUE, error);
    if (!options->fed)
        return false;
    journal_count_feeder(options->fed, 1);
    config->label = text_copy("memory:queue");
    return true;
}

static void sink_unconfigure(struct sink_config *config)
{
    stop_feeding(config->options);
}

static const struct option_spec no_options[] = {{0}};

const struct sink_type memory_sink = {
    .name = "memory",
    .url_form = "memory:queue",
    .accepts = sink_accepts,
    .wire = WIRE_LINE,
    .options = no_options,
    .options_size = sizeof(struct sink_options),
    .single_writer = true,
    .configure = sink_configure,
    .unconfigure = sink_unconfigure,
    .open = sink_open,
    .send = sink_send,
    .close = sink_close,
};
