/* Brighter's headers and properties. The layout maps its columns to headers named brighter.COLUMN.
 * The event's other headers are the bag. */
#include "base/bytes.h"
#include "base/units.h"
#include "codecs/envelope.h"
#include "codecs/number.h"

#define COLUMN_PREFIX "brighter."
#define LOCAL_BAG_KEY "paramore.brighter.ProducerTopic"

enum version {
    VERSION_10,
    VERSION_9,
};

enum client {
    CLIENT_ASYNC,
    CLIENT_SYNC,
};

struct brighter_options {
    int version;
    int client;
};

static const struct option_spec options[] = {
    {.name = "version",
     .kind = OPTION_CHOICE,
     .offset = offsetof(struct brighter_options, version),
     .choices = "10|9",
     .fallback = "10",
     .help = "the Brighter whose headers to send"},
    {.name = "client",
     .kind = OPTION_CHOICE,
     .offset = offsetof(struct brighter_options, client),
     .choices = "async|sync",
     .fallback = "async",
     .help = "the RabbitMQ package whose header names to use"},
    {0},
};

enum datum {
    DATUM_NONE,
    /* From columns. */
    MESSAGE_TYPE,
    CORRELATION_ID,
    REPLY_TO,
    CONTENT_TYPE,
    SOURCE,
    SPEC_VERSION,
    SUBJECT,
    DATA_SCHEMA,
    TRACE_PARENT,
    TRACE_STATE,
    BAGGAGE,
    /* From the event. */
    TOPIC,
    MESSAGE_ID,
    PARTITION_KEY,
    EVENT_TYPE,
    TIME,
    TIME_STAMP,
    ZERO,
    DATUM_COUNT,
};

#define NAME(text)                                                                                 \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }

static const struct slice column_names[] = {
    [MESSAGE_TYPE] = NAME("messagetype"),
    [CORRELATION_ID] = NAME("correlationid"),
    [REPLY_TO] = NAME("replyto"),
    [CONTENT_TYPE] = NAME("contenttype"),
    [SOURCE] = NAME("source"),
    [SPEC_VERSION] = NAME("specversion"),
    [SUBJECT] = NAME("subject"),
    [DATA_SCHEMA] = NAME("dataschema"),
    [TRACE_PARENT] = NAME("traceparent"),
    [TRACE_STATE] = NAME("tracestate"),
    [BAGGAGE] = NAME("baggage"),
};

/* The formats that have a header. */
enum {
    KAFKA_9 = 1,
    KAFKA_10 = 2,
    AMQP_9 = 4,
    ASYNC = 8,
    SYNC = 16,
    KAFKA = KAFKA_9 | KAFKA_10,
    AMQP = AMQP_9 | ASYNC | SYNC,
};

static const struct {
    struct slice name;
    enum datum datum;
    int sent_by;
    int reserved_by; /* these leave out a bag entry of this name */
} wire_headers[] = {
    {NAME("MessageType"), MESSAGE_TYPE, KAFKA | AMQP, KAFKA | AMQP},
    {NAME("Topic"), TOPIC, KAFKA | AMQP, KAFKA | AMQP},
    {NAME("MessageId"), MESSAGE_ID, KAFKA, KAFKA_10},
    {NAME("TimeStamp"), TIME_STAMP, KAFKA, KAFKA},
    {NAME("ContentType"), CONTENT_TYPE, KAFKA, KAFKA_10},
    {NAME("CorrelationId"), CORRELATION_ID, KAFKA | AMQP, KAFKA | AMQP},
    {NAME("PartitionKey"), PARTITION_KEY, KAFKA, KAFKA_10},
    {NAME("ReplyTo"), REPLY_TO, KAFKA, KAFKA_10},
    {NAME("x-delay"), ZERO, KAFKA_10, KAFKA_10 | AMQP},
    {NAME("HandledCount"), ZERO, KAFKA_10 | AMQP, KAFKA_10 | AMQP},
    {NAME("DeliveryTag"), DATUM_NONE, 0, AMQP},
    {NAME(LOCAL_BAG_KEY), DATUM_NONE, 0, KAFKA | AMQP},

    {NAME("ce_id"), MESSAGE_ID, KAFKA_10, 0},
    {NAME("ce_specversion"), SPEC_VERSION, KAFKA_10, 0},
    {NAME("ce_type"), EVENT_TYPE, KAFKA_10, 0},
    {NAME("ce_source"), SOURCE, KAFKA_10, 0},
    {NAME("ce_time"), TIME, KAFKA_10, 0},
    {NAME("ce_subject"), SUBJECT, KAFKA_10, 0},
    {NAME("ce_dataschema"), DATA_SCHEMA, KAFKA_10, 0},
    {NAME("ce_traceparent"), TRACE_PARENT, KAFKA_10, 0},
    {NAME("ce_tracestate"), TRACE_STATE, KAFKA_10, 0},

    {NAME("cloudEvents_id"), MESSAGE_ID, ASYNC, 0},
    {NAME("cloudEvents_specversion"), SPEC_VERSION, ASYNC, 0},
    {NAME("cloudEvents_type"), EVENT_TYPE, ASYNC, 0},
    {NAME("cloudEvents_source"), SOURCE, ASYNC, 0},
    {NAME("cloudEvents_time"), TIME, ASYNC, 0},
    {NAME("cloudEvents_subject"), SUBJECT, ASYNC, 0},
    {NAME("cloudEvents_dataschema"), DATA_SCHEMA, ASYNC, 0},
    {NAME("cloudEvents_traceparent"), TRACE_PARENT, ASYNC, 0},
    {NAME("cloudevents_tracestate"), TRACE_STATE, ASYNC, 0},
    {NAME("cloudevents_:tracestate"), TRACE_STATE, ASYNC, 0},

    {NAME("cloudEvents:id"), MESSAGE_ID, SYNC, 0},
    {NAME("cloudEvents:specversion"), SPEC_VERSION, SYNC, 0},
    {NAME("cloudEvents:type"), EVENT_TYPE, SYNC, 0},
    {NAME("cloudEvents:source"), SOURCE, SYNC, 0},
    {NAME("cloudEvents:time"), TIME, SYNC, 0},
    {NAME("cloudEvents:subject"), SUBJECT, SYNC, 0},
    {NAME("cloudEvents:dataschema"), DATA_SCHEMA, SYNC, 0},
    {NAME("cloudEvents:traceparent"), TRACE_PARENT, SYNC, 0},
    {NAME("cloudevents:tracestate"), TRACE_STATE, SYNC, 0},

    {NAME("baggage"), BAGGAGE, KAFKA_10 | ASYNC | SYNC, 0},
    {NAME("content-type"), CONTENT_TYPE, KAFKA_10, 0},
};

/* A line of JSON has no room for the binary values of version 9. */
static int format_of(const struct draft *draft)
{
    const struct brighter_options *own = draft->options;
    if (draft->wire != WIRE_AMQP)
        return own->version == VERSION_9 && draft->wire == WIRE_KAFKA ? KAFKA_9 : KAFKA_10;
    return own->version == VERSION_9 ? AMQP_9 : own->client == CLIENT_SYNC ? SYNC : ASYNC;
}

/* Returns DATUM_NONE for an entry of the bag. */
static enum datum column_of(struct slice header_name)
{
    struct slice name;
    if (!slice_after(header_name, SLICE(COLUMN_PREFIX), &name))
        return DATUM_NONE;
    for (enum datum datum = MESSAGE_TYPE; datum < count_of(column_names); datum++)
        if (slice_equal(name, column_names[datum]))
            return datum;
    return DATUM_NONE;
}

/* .NET gives a URI without a path a slash. */
static struct slice normalize_uri(struct draft *draft, struct slice uri)
{
    const char *host = uri.data ? memmem(uri.data, uri.size, "://", 3) : NULL;
    if (!host)
        return uri;
    for (const char *at = host + 3; at < uri.data + uri.size; at++)
        if (*at == '/' || *at == '?' || *at == '#')
            return uri;
    char *out = slice_put(arena_reserve(draft->arena, uri.size + 1), uri);
    return draft_commit(draft, slice_put(out, SLICE("/")));
}

static struct slice little_endian(struct draft *draft, uint64_t value, size_t size)
{
    char bytes[sizeof value];
    store_le64(bytes, value);
    return draft_copy(draft, (struct slice){bytes, size});
}

/* From 2026-01-02T03:04:05.123Z to 01/02/2026 03:04:05. */
static struct slice invariant_culture_time(struct draft *draft, const char *time)
{
    char *out = arena_reserve(draft->arena, sizeof "MM/dd/yyyy HH:mm:ss");
    out = slice_put(mempcpy(out, time + 5, 2), SLICE("/"));
    out = slice_put(mempcpy(out, time + 8, 2), SLICE("/"));
    out = slice_put(mempcpy(out, time, 4), SLICE(" "));
    return draft_commit(draft, mempcpy(out, time + 11, 8));
}

/* Starts from what Brighter reads for a NULL. */
static void gather(struct draft *draft, int format, struct slice *data)
{
    const struct event *event = draft->event;
    data[MESSAGE_TYPE] = SLICE("MT_NONE");
    data[CONTENT_TYPE] = SLICE("text/plain");
    data[SOURCE] = SLICE("http://goparamore.io/");
    data[SPEC_VERSION] = SLICE("1.0");
    for (size_t i = 0; i < event->header_count; i++)
        data[column_of(event->headers[i].name)] = event->headers[i].value;
    data[SOURCE] = normalize_uri(draft, data[SOURCE]);
    data[DATA_SCHEMA] = normalize_uri(draft, data[DATA_SCHEMA]);
    if (draft->message->content_type.data)
        data[CONTENT_TYPE] = draft->message->content_type;
    if (format & (KAFKA_9 | AMQP_9) &&
        slice_equal(data[CORRELATION_ID], SLICE("00000000-0000-0000-0000-000000000000")))
        data[CORRELATION_ID] = (struct slice){0};

    data[TOPIC] = event->topic;
    data[MESSAGE_ID] = event->message_id;
    data[PARTITION_KEY] = event->routed_key.size ? event->routed_key : (struct slice){0};
    data[EVENT_TYPE] = event->type.data ? event->type : SLICE("");
    data[ZERO] = SLICE("0");
    data[TIME] = draft_time(draft, 3);
    if (format & KAFKA)
        data[TIME_STAMP] = format == KAFKA_9 ? little_endian(draft, event->time_us / SECOND, 8)
                                             : invariant_culture_time(draft, data[TIME].data);
}

static bool is_reserved(struct slice name, int format)
{
    for (size_t i = 0; wire_headers[i].reserved_by; i++)
        if (wire_headers[i].reserved_by & format && slice_equal(wire_headers[i].name, name))
            return true;
    return false;
}

/* As .NET prints it. An object or array stays JSON, where .NET would print the name of its type. */
static struct slice kafka_value(struct draft *draft, struct slice json, int format)
{
    if (slice_equal(json, SLICE("true")))
        return SLICE("True");
    if (slice_equal(json, SLICE("false")))
        return SLICE("False");
    if (slice_equal(json, SLICE("null")))
        return (struct slice){0};
    struct decimal number;
    if (format != KAFKA_9 || !decimal_parse(json, &number) || !number.integer || number.exponent ||
        number.digits > (uint64_t)INT32_MAX + number.negative)
        return json;
    return little_endian(draft, number.negative ? -number.digits : number.digits, sizeof(int32_t));
}

/* An entry of the bag wins over Brighter's own header: on Kafka by coming later. */
static void add_bag(struct draft *draft, int format)
{
    struct message *message = draft->message;
    size_t own_count = format & AMQP ? message->header_count : 0;
    for (size_t i = 0; i < draft->event->header_count; i++) {
        struct header entry = draft->event->headers[i];
        if (column_of(entry.name) || is_reserved(entry.name, format))
            continue;
        if (format & KAFKA && entry.type == HEADER_JSON)
            entry.value = kafka_value(draft, entry.value, format);
        struct header *same = header_find(message->headers, own_count, entry.name);
        if (same)
            *same = entry;
        else
            draft_add(draft, entry);
    }
}

static bool seal(struct draft *draft, struct error *error)
{
    (void)error;
    struct message *message = draft->message;
    int format = format_of(draft);
    struct slice data[DATUM_COUNT] = {0};
    gather(draft, format, data);
    draft_clear_headers(draft);
    for (size_t i = 0; i < count_of(wire_headers); i++) {
        enum datum datum = wire_headers[i].datum;
        if (wire_headers[i].sent_by & format && data[datum].data)
            draft_add(draft, (struct header){wire_headers[i].name, data[datum],
                                             datum == ZERO ? HEADER_JSON : HEADER_TEXT});
    }
    add_bag(draft, format);

    message->content_type = format & AMQP ? data[CONTENT_TYPE] : (struct slice){0};
    if (format & AMQP) {
        /* Consumers parse the type as the body's media type, which an outbox does not keep. */
        message->type =
            format == AMQP_9 ? SLICE("application/json") : SLICE("application/json; charset=utf-8");
        message->reply_to = data[REPLY_TO];
        message->typed_headers = message->has_time = true;
        message->time_us = draft->event->time_us;
    } else if (!message->key.data) {
        message->key = SLICE("");
    }
    return true;
}

const struct envelope brighter_envelope = {
    .options = options,
    .options_size = sizeof(struct brighter_options),
    .headers_max = 21,
    .seal = seal,
};
