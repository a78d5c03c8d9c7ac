/* Each call takes all that gathered during the last one. The key gate is exclusive, so a publisher
 * may fail any message of a call without reordering a key. */
#include "engine/export.h"
#include "engine/message.h"
#include "io/plugins/call.h"
#include "io/plugins/plugins.h"

enum {
    MESSAGES_MAX = 1024,
};

struct publisher_options {
    struct setting *topic;
    struct setting *routing_key;
};

struct publisher {
    struct call call;
    struct writer *writer;
    const struct baton_publisher *own;
    size_t count;
    struct event *events[MESSAGES_MAX];
    struct baton_message messages[MESSAGES_MAX];
};

static const struct option_spec publisher_options[] = {
    {.name = "topic", .kind = OPTION_TEXT, .offset = offsetof(struct publisher_options, topic)},
    {.name = "routing_key",
     .kind = OPTION_TEXT,
     .offset = offsetof(struct publisher_options, routing_key)},
    {0},
};

static bool publisher_configure(struct sink_config *config, struct error *error)
{
    const struct publisher_options *options = config->options;
    struct route *route = &config->route;
    if (config->wait)
        return setting_fail(config->url, error, "a publisher has nothing to wait for; remove wait");
    config->label = text_copy("the program's publisher");
    config->one_per_key = true;
    return plugin_check(config->url, error) &&
           sink_parse_template(config, options->topic, NULL, "{topic}", &route->destination,
                               error) &&
           sink_parse_template(config, options->routing_key, NULL, "{topic}", &route->routing_key,
                               error);
}

/* Only the headers need another form, which is made here since a worker has an arena. */
static bool publisher_encode(struct event *event, struct arena *arena, struct error *error)
{
    (void)error;
    struct message message = message_of(event);
    event->encoded.data =
        (const char *)export_headers(message.headers, message.header_count, arena);
    event->encoded.size = message.header_count * sizeof(struct baton_header);
    return true;
}

static struct baton_message message_for(const struct event *event)
{
    struct message message = message_of(event);
    return (struct baton_message){
        .event = {.id = public_bytes(message.id.data ? message.id : event->message_id),
                  .topic = public_bytes(event->destination),
                  .key = public_bytes(message.key),
                  .type = public_bytes(message.type),
                  .payload = public_bytes(message.body),
                  .headers = (const void *)event->encoded.data,
                  .header_count = message.header_count,
                  .time_us = event->time_us},
        .routing_key = public_bytes(event->routing_key),
        .verdict = BATON_UNAVAILABLE,
    };
}

static void publisher_send(void *sink)
{
    struct publisher *publisher = sink;
    if (publisher->call.busy || publisher->count)
        return;
    for (struct event *event;
         publisher->count < MESSAGES_MAX && (event = writer_next(publisher->writer));) {
        publisher->events[publisher->count] = event;
        publisher->messages[publisher->count++] = message_for(event);
    }
    if (publisher->count)
        call_start(&publisher->call);
}

static bool publish(struct call *call, struct baton_error *error)
{
    struct publisher *publisher = container_of(call, struct publisher, call);
    const struct baton_publisher *own = publisher->own;
    own->publish(own->context, publisher->messages, publisher->count, error);
    /* An outage is waited out by the call, which says so in the log. */
    for (size_t i = 0; i < publisher->count; i++)
        if (publisher->messages[i].verdict != BATON_UNAVAILABLE)
            return true;
    return false;
}

static void report(struct call *call)
{
    struct publisher *publisher = container_of(call, struct publisher, call);
    struct writer *writer = publisher->writer;
    for (size_t i = 0; i < publisher->count; i++) {
        struct event *event = publisher->events[i];
        enum baton_verdict verdict = publisher->messages[i].verdict;
        if (verdict == BATON_HANDLED)
            writer_stored(writer, event);
        else if (verdict == BATON_UNAVAILABLE)
            writer_deferred(writer, event);
        else
            writer_rejected(writer, event, verdict == BATON_REJECTED ? BLAME_KNOWN : BLAME_EVENT,
                            public_reason(&call->error));
    }
    publisher->count = 0;
    publisher_send(publisher);
}

static void publisher_free(struct call *call)
{
    free(container_of(call, struct publisher, call));
}

static const struct call_type publishing = {
    .subject = "the program's publisher",
    .run = publish,
    .done = report,
    .free = publisher_free,
};

static void *publisher_open(struct writer *writer)
{
    struct publisher *publisher = allocate(sizeof *publisher);
    publisher->writer = writer;
    publisher->own = writer_config(writer)->url->object;
    call_init(&publisher->call, &publishing, writer_core(writer), writer_log(writer));
    writer_ready(writer);
    return publisher;
}

static void publisher_close(void *sink)
{
    call_close(&((struct publisher *)sink)->call);
}

const struct sink_type plugin_sink = {
    .name = "plugin",
    .url_form = PLUGIN_URL_FORM,
    .wire = WIRE_LINE,
    .accepts = plugin_accepts,
    .options = publisher_options,
    .options_size = sizeof(struct publisher_options),
    .configure = publisher_configure,
    .encode = publisher_encode,
    .open = publisher_open,
    .send = publisher_send,
    .close = publisher_close,
};
