/* Trendyol's OutboxService sends no headers. On RabbitMQ it wraps the body for MassTransit. */
#include "codecs/envelope.h"
#include "codecs/json.h"
#include "codecs/json_reader.h"
#include "codecs/utf8.h"

enum {
    FIXED_BYTES_MAX = 160, /* names and punctuation */
};

/* Leaves out the white space of valid JSON. */
static char *put_compact(char *out, struct slice json)
{
    bool in_string = false;
    for (const char *at = json.data; at < json.data + json.size; at++) {
        in_string ^= *at == '"';
        if (in_string || (uint8_t)*at > ' ')
            *out++ = *at;
        if (*at == '\\')
            *out++ = *++at;
    }
    return out;
}

/* Continues the JSON string whose closing quote was written last. */
static char *extend_string(char *end, struct slice text)
{
    char last = end[-2];
    char *new_end = json_put_string(end - 2, text);
    end[-2] = last;
    return new_end;
}

static bool wrap(struct draft *draft, struct error *error)
{
    const struct event *event = draft->event;
    struct slice exchange = event->destination;
    struct slice host = slice_of(draft->sink->host);
    struct error cause;
    if (!json_check(event->payload, &cause))
        return fail(error, "Trendyol's wrapper cannot take its payload, which is %s", cause.text);
    if (!utf8_is_valid(exchange) || !utf8_is_valid(event->topic) ||
        !utf8_is_valid(event->message_id))
        return fail(error, "its exchange or message id is not UTF-8, which JSON requires");

    char *out =
        arena_reserve(draft->arena, FIXED_BYTES_MAX + json_string_room(event->message_id) +
                                        2 * json_string_room(exchange) + json_string_room(host) +
                                        json_string_room(event->topic) + event->payload.size);
    out = json_put_string(slice_put(out, SLICE("{\"messageId\":")), event->message_id);
    out = json_put_string(slice_put(out, SLICE(",\"exchangeName\":")), exchange);
    out = extend_string(slice_put(out, SLICE(",\"destinationAddress\":\"rabbitmq://\"")), host);
    out = extend_string(extend_string(out, SLICE("/")), exchange);
    out = extend_string(slice_put(out, SLICE(",\"messageType\":[\"urn:message:\"")), event->topic);
    out = put_compact(slice_put(out, SLICE("],\"message\":")), event->payload);
    draft->message->body = draft_commit(draft, slice_put(out, SLICE("}")));
    return true;
}

static bool seal(struct draft *draft, struct error *error)
{
    /* This one only chooses the sink. The layout maps no other, unless the user adds some. */
    if (draft->wire != WIRE_LINE) {
        draft_clear_headers(draft);
        for (size_t i = 0; i < draft->event->header_count; i++)
            if (!slice_equal(draft->event->headers[i].name, SLICE("BrokerTypeId")))
                draft_add(draft, draft->event->headers[i]);
    }
    return draft->wire != WIRE_AMQP || !draft->event->payload.data || wrap(draft, error);
}

const struct envelope trendyol_envelope = {.seal = seal};
