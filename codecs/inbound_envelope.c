#include "codecs/inbound_envelope.h"

#include <uuid.h>

#include "base/timestamp.h"

#define BIT(role) (1u << (role))
#define IS(name, literal) ((name).size == sizeof(literal) - 1 && slice_equal(name, SLICE(literal)))
#define IS_IN_ANY_CASE(name, literal)                                                              \
    ((name).size == sizeof(literal) - 1 && strncasecmp((name).data, literal, (name).size) == 0)

/* The AMQP binding allows both separators. */
static inline bool is_attribute(struct slice name, struct slice *attribute)
{
    return slice_after(name, SLICE("ce_"), attribute) ||
           slice_after(name, SLICE("cloudEvents_"), attribute) ||
           slice_after(name, SLICE("cloudEvents:"), attribute);
}

static enum role role_of_attribute(struct slice attribute)
{
    return IS(attribute, "specversion") ? ROLE_CE_SPECVERSION
           : IS(attribute, "id")        ? ROLE_CE_ID
           : IS(attribute, "type")      ? ROLE_CE_TYPE
           : IS(attribute, "time")      ? ROLE_CE_TIME
                                        : ROLE_NONE;
}

static enum role role_of(struct slice name)
{
    struct slice attribute;
    switch (name.size ? name.data[0] : 0) {
    case 'i':
        return IS(name, "id") ? ROLE_ID : ROLE_NONE;
    case 't':
        return IS(name, "type") ? ROLE_TYPE : IS(name, "timestamp") ? ROLE_TIMESTAMP : ROLE_NONE;
    case 'k':
        return IS(name, "key") ? ROLE_KEY : ROLE_NONE;
    case 'e':
        return IS(name, "entity_type") ? ROLE_ENTITY_TYPE
               : IS(name, "entity_id") ? ROLE_ENTITY_ID
                                       : ROLE_NONE;
    case 'c':
    case 'C':
        return IS(name, "change_type")                    ? ROLE_CHANGE_TYPE
               : IS(name, "correlation_id")               ? ROLE_CORRELATION_ID
               : IS_IN_ANY_CASE(name, "content-type")     ? ROLE_CONTENT_TYPE
               : IS_IN_ANY_CASE(name, "content-encoding") ? ROLE_CONTENT_ENCODING
               : is_attribute(name, &attribute)           ? role_of_attribute(attribute)
                                                          : ROLE_NONE;
    default:
        return ROLE_NONE;
    }
}

static struct slice value_of(const struct survey *survey, const struct message *message,
                             enum role role)
{
    return survey->present & BIT(role) ? message->headers[survey->index[role]].value
                                       : (struct slice){0};
}

static struct slice either(struct slice first, struct slice second)
{
    return first.data ? first : second;
}

struct body survey_body(const struct survey *survey, const struct message *message)
{
    return (struct body){
        message->body,
        either(message->content_type, value_of(survey, message, ROLE_CONTENT_TYPE)),
        either(message->content_encoding, value_of(survey, message, ROLE_CONTENT_ENCODING)),
    };
}

/* The events of `baton track` have the same three headers, but come with a type and an id. In a
 * file RayTree's have those too, and repeat the id in a header. */
static bool is_raytree(const struct survey *survey, const struct message *message, enum wire wire)
{
    unsigned needed = BIT(ROLE_ENTITY_TYPE) | BIT(ROLE_ENTITY_ID) | BIT(ROLE_CHANGE_TYPE);
    if ((survey->present & needed) != needed || survey->present & (BIT(ROLE_ID) | BIT(ROLE_TYPE)))
        return false;
    struct body body = survey_body(survey, message);
    if (body.encoding.size || (body.type.size && !IS(body.type, "application/octet-stream")))
        return false;
    struct slice id = value_of(survey, message, ROLE_CORRELATION_ID);
    if (wire == WIRE_LINE)
        return id.data && (!message->id.data || slice_equal(id, message->id));
    return !message->type.data;
}

/* Where the wire has no place of its own for one of baton's fields, it comes as a header. */
static unsigned roles_taken(enum inbound_envelope envelope, const struct message *message)
{
    unsigned taken = BIT(ROLE_CONTENT_TYPE) | BIT(ROLE_CONTENT_ENCODING) |
                     (message->key.data ? 0 : BIT(ROLE_KEY));
    if (envelope == INBOUND_CLOUDEVENTS)
        return taken | BIT(ROLE_CE_SPECVERSION) | BIT(ROLE_CE_ID) | BIT(ROLE_CE_TYPE);
    if (envelope == INBOUND_RAYTREE)
        return taken | BIT(ROLE_CORRELATION_ID);
    return taken | (message->id.data ? 0 : BIT(ROLE_ID)) |
           (message->type.data ? 0 : BIT(ROLE_TYPE));
}

void survey_make(struct survey *survey, const struct message *message, enum wire wire,
                 enum inbound_envelope envelope)
{
    char *roles = buffer_reserve(&survey->roles, message->header_count + 1);
    unsigned present = 0;
    size_t name_bytes = 0;
    for (size_t i = 0; i < message->header_count; i++) {
        enum role role = role_of(message->headers[i].name);
        if (present & BIT(role))
            role = ROLE_NONE;
        present |= BIT(role);
        survey->index[role] = i;
        roles[i] = (char)role;
        name_bytes += message->headers[i].name.size;
    }
    survey->present = present;
    if (envelope == INBOUND_AUTOMATIC)
        envelope = present & BIT(ROLE_CE_SPECVERSION)  ? INBOUND_CLOUDEVENTS
                   : is_raytree(survey, message, wire) ? INBOUND_RAYTREE
                                                       : INBOUND_BATON;
    survey->envelope = envelope;
    survey->taken = present & roles_taken(envelope, message);
    survey->room = envelope == INBOUND_CLOUDEVENTS ? name_bytes : 0;
    if (envelope == INBOUND_RAYTREE)
        survey->room = UUID_STR_LEN + value_of(survey, message, ROLE_ENTITY_TYPE).size + 1 +
                       value_of(survey, message, ROLE_ENTITY_ID).size;
}

/* As `baton track` spells it, or null. */
static struct slice change_type_of(struct slice text)
{
    return IS_IN_ANY_CASE(text, "Insert")   ? SLICE("Insert")
           : IS_IN_ANY_CASE(text, "Update") ? SLICE("Update")
           : IS_IN_ANY_CASE(text, "Delete") ? SLICE("Delete")
                                            : (struct slice){0};
}

bool survey_check(const struct survey *survey, const struct message *message, struct error *error)
{
    return survey->envelope != INBOUND_RAYTREE ||
           change_type_of(value_of(survey, message, ROLE_CHANGE_TYPE)).data ||
           fail(error, "RayTree's envelope needs a header change_type of Insert, Update or Delete");
}

/* Takes a .NET Guid, whose first three groups are little-endian, or text. */
static struct slice put_uuid(char *out, struct slice id)
{
    static const uint8_t order[sizeof(uuid_t)] = {3, 2, 1,  0,  5,  4,  7,  6,
                                                  8, 9, 10, 11, 12, 13, 14, 15};
    uuid_t uuid;
    if (id.size == sizeof uuid)
        for (size_t i = 0; i < sizeof uuid; i++)
            uuid[i] = id.data[order[i]];
    else if (id.size != UUID_STR_LEN - 1 || uuid_parse_range(id.data, id.data + id.size, uuid) != 0)
        return (struct slice){0};
    uuid_unparse_lower(uuid, out);
    return (struct slice){out, UUID_STR_LEN - 1};
}

static void read_time(struct slice text, struct event *event)
{
    int64_t time_us;
    if (text.size && timestamp_parse(text, &time_us))
        event->time_us = time_us;
}

static void open_raytree(const struct survey *survey, const struct message *message, char *room,
                         struct event *event)
{
    event->message_id =
        put_uuid(room, either(value_of(survey, message, ROLE_CORRELATION_ID), message->id));
    event->type = change_type_of(value_of(survey, message, ROLE_CHANGE_TYPE));
    if (event->type.data)
        header_find(event->headers, event->header_count, SLICE("change_type"))->value = event->type;
    read_time(value_of(survey, message, ROLE_TIMESTAMP), event);
    if (event->key.data)
        return;
    /* It sends no key over AMQP. This is the one that it gives Kafka. */
    char *key = room + UUID_STR_LEN;
    char *end = slice_put(key, value_of(survey, message, ROLE_ENTITY_TYPE));
    end = slice_put(slice_put(end, SLICE(":")), value_of(survey, message, ROLE_ENTITY_ID));
    event->key = (struct slice){key, end - key};
}

/* Other attributes become the headers that set them when the event is sent on. */
static void open_cloudevents(const struct survey *survey, const struct message *message, char *room,
                             struct event *event)
{
    event->message_id = either(value_of(survey, message, ROLE_CE_ID), event->message_id);
    event->type = either(value_of(survey, message, ROLE_CE_TYPE), event->type);
    read_time(value_of(survey, message, ROLE_CE_TIME), event);
    for (size_t i = 0; i < event->header_count; i++) {
        struct slice *name = &event->headers[i].name, attribute;
        if (!is_attribute(*name, &attribute))
            continue;
        char *end = slice_put(slice_put(room, SLICE("ce_")), attribute);
        *name = (struct slice){room, end - room};
        room = end;
    }
}

static struct slice field_of(const struct survey *survey, const struct message *message,
                             enum role role, struct slice own)
{
    return survey->taken & BIT(role) ? message->headers[survey->index[role]].value : own;
}

void survey_open(const struct survey *survey, const struct message *message, char *room,
                 struct event *event)
{
    event->key = field_of(survey, message, ROLE_KEY, message->key);
    event->message_id = field_of(survey, message, ROLE_ID, message->id);
    event->type = field_of(survey, message, ROLE_TYPE, message->type);
    event->time_us = message->time_us;
    for (size_t i = 0; i < message->header_count; i++)
        if (!(survey->taken & BIT(survey->roles.data[i])))
            event->headers[event->header_count++] = message->headers[i];
    if (survey->envelope == INBOUND_CLOUDEVENTS)
        open_cloudevents(survey, message, room, event);
    else if (survey->envelope == INBOUND_RAYTREE)
        open_raytree(survey, message, room, event);
    /* .NET's default Guid. All such messages would count as copies of the first. */
    if (IS(event->message_id, "00000000-0000-0000-0000-000000000000"))
        event->message_id = (struct slice){0};
}
