/* The records of Debezium's outbox event router.
 *
 * Extra fields and the types of columns travel with the event, as headers that this adds to the
 * column mapping and does not send. So they are parked with it. */
#include "codecs/connect_expand.h"
#include "codecs/envelope.h"
#include "codecs/number.h"

#define CONVERTER_NAMES "string|binary|json|json_schema"
#define PLACEMENT_NAMES "header|envelope|partition"
#define CARRIED "debezium."

enum {
    FIELDS_MAX = 24,
    FIELD_PARTS_MAX = 3,
};

enum converter {
    CONVERTER_STRING,
    CONVERTER_BINARY,
    CONVERTER_JSON,
    CONVERTER_JSON_SCHEMA,
};

enum placement {
    PLACEMENT_HEADER,
    PLACEMENT_ENVELOPE,
    PLACEMENT_PARTITION,
};

struct field {
    struct slice column;
    struct slice alias;
    enum placement placement;
    struct slice value_header;
    struct slice type_header;
};

struct debezium_options {
    int key;
    int value;
    int header;
    bool tombstones;
    bool expand;
    struct expansion_options expansion;
    struct setting *field_list;
    struct setting *schema_prefix;

    struct field fields[FIELDS_MAX];
    size_t field_count;
    bool wraps; /* the value is an object of the payload and some fields */
    bool has_time;
    struct slice payload_name;
};

#define OPTION(text, type, member, ...)                                                            \
    {                                                                                              \
        .name = (text), .kind = (type), .offset = offsetof(struct debezium_options, member),       \
        __VA_ARGS__                                                                                \
    }
#define CONVERTER(member, text)                                                                    \
    OPTION(#member, OPTION_CHOICE, member, .choices = CONVERTER_NAMES, .fallback = "string",       \
           .help = (text))
#define SWITCH(name, member, text)                                                                 \
    OPTION(name, OPTION_SWITCH, member, .fallback = "false", .help = (text))

static const struct option_spec options[] = {
    CONVERTER(key, "Kafka Connect's key converter"),
    CONVERTER(value, "its value converter"),
    CONVERTER(header, "its header converter"),
    OPTION("fields", OPTION_TEXT, field_list,
           .help = "extra fields, as COLUMN:header|envelope|partition[:ALIAS],..."),
    SWITCH("tombstones", tombstones, "send a null value for a null or blank payload"),
    SWITCH("expand", expand, "send a JSON payload as an object, not as a string"),
    SWITCH("keep_nulls", expansion.keep_nulls, "when expanding, keep members that are null"),
    SWITCH("keep_empty_arrays", expansion.keep_empty_arrays, "and those that are empty arrays"),
    OPTION("schema_prefix", OPTION_TEXT, schema_prefix,
           .help = "TOPIC_PREFIX.SCHEMA.TABLE, for the name of an envelope's schema"),
    {0},
};

/* As Java's trim. */
static struct slice trim(struct slice text)
{
    while (text.size && (uint8_t)text.data[0] <= ' ')
        text = slice_skip(text, 1);
    while (text.size && (uint8_t)text.data[text.size - 1] <= ' ')
        text.size--;
    return text;
}

/* The rest becomes null after its last piece. */
static struct slice take_piece(struct slice *rest, char separator)
{
    const char *end = memchr(rest->data, separator, rest->size);
    struct slice piece = {rest->data, end ? (size_t)(end - rest->data) : rest->size};
    *rest = end ? slice_skip(*rest, piece.size + 1) : (struct slice){0};
    return trim(piece);
}

static bool parse_field(struct field *field, struct slice text)
{
    struct slice parts[FIELD_PARTS_MAX] = {0};
    for (size_t i = 0; text.data && i < FIELD_PARTS_MAX; i++)
        if ((parts[i] = take_piece(&text, ':')).size == 0)
            return false;
    char *name = slice_copy(parts[1]);
    int placement = name ? option_find_choice(PLACEMENT_NAMES, name) : -1;
    free(name);
    if (placement < 0 || text.data)
        return false;
    struct slice bare = {parts[0].data, parts[0].size - (parts[0].data[parts[0].size - 1] == '?')};
    *field = (struct field){
        .column = parts[0], .alias = parts[2].data ? parts[2] : bare, .placement = placement};
    return true;
}

static bool configure(void *argument, struct error *error)
{
    struct debezium_options *own = argument;
    const struct setting *list = own->field_list;
    for (struct slice rest = slice_of(setting_value(list)); list && rest.size;) {
        struct slice item = take_piece(&rest, ',');
        if (own->field_count == FIELDS_MAX)
            return setting_fail(list, error, "there are more than %d fields", FIELDS_MAX);
        struct field *field = &own->fields[own->field_count++];
        if (!parse_field(field, item))
            return setting_fail(list, error,
                                "expected COLUMN:PLACEMENT or COLUMN:PLACEMENT:ALIAS, with header, "
                                "envelope or partition as the placement, but found \"%.*s\"",
                                SLICE_SHOWN(item));
        own->wraps |= field->placement == PLACEMENT_ENVELOPE;
    }
    if (own->value >= CONVERTER_JSON || !(own->wraps || own->expand))
        return true;
    error_set(error, true, "debezium: %s needs value to be json or json_schema",
              own->expand ? "expand" : "a field in the envelope");
    error->misuse = true;
    return false;
}

/* Takes both texts, and returns the name. */
static struct slice carry(struct setting *headers, char *name, char *value, const char *origin)
{
    struct setting *header = setting_add(headers, SETTING_VALUE, name, origin);
    free(name);
    header->value = value;
    return slice_of(header->name);
}

static const char *mapped(const struct setting *columns, const char *name)
{
    const char *value = setting_value(setting_find(columns, name));
    return value && *value ? value : NULL;
}

static void carry_type(struct setting *headers, const struct setting *columns, const char *name)
{
    if (mapped(columns, name))
        carry(headers, text_format(CARRIED "%s_type", name),
              text_format("typeof(%s)", mapped(columns, name)), columns->origin);
}

static bool map_columns(void *argument, struct setting *columns, struct error *error)
{
    struct debezium_options *own = argument;
    own->payload_name = SLICE("payload");
    if (!columns || columns->kind != SETTING_MAP)
        return !own->field_count ||
               setting_fail(own->field_list, error, "it needs a layout other than baton");
    if (mapped(columns, "payload"))
        own->payload_name = slice_of(mapped(columns, "payload"));
    own->has_time = mapped(columns, "time");
    struct setting *headers = setting_find(columns, "headers");
    headers = headers ? headers : setting_add(columns, SETTING_MAP, "headers", columns->origin);
    if (own->key != CONVERTER_STRING)
        carry_type(headers, columns, "key");
    if (own->value >= CONVERTER_JSON)
        carry_type(headers, columns, "payload");
    if (own->header >= CONVERTER_JSON)
        carry_type(headers, columns, "message_id");
    for (struct field *field = own->fields; field < own->fields + own->field_count; field++) {
        const char *origin = own->field_list->origin;
        char *column = slice_copy(field->column);
        field->type_header = carry(headers, text_format(CARRIED "type.%s", column),
                                   text_format("typeof(%s)", column), origin);
        field->value_header =
            carry(headers, text_format(CARRIED "field.%s", column), column, origin);
    }
    return true;
}

static struct connect_value typed(const struct event *event, struct slice text, struct slice header)
{
    struct connect_value value = {.text = text};
    value.type = column_type_parse(event_header(event, header), &value.required);
    return value;
}

static struct connect_value value_of(const struct event *event, const struct field *field)
{
    return typed(event, event_header(event, field->value_header), field->type_header);
}

/* Moves what was written to the arena. */
static struct slice take_written(struct draft *draft)
{
    struct buffer *out = &draft->scratch[0];
    struct slice text = out->size ? draft_copy(draft, buffer_slice(out)) : SLICE("");
    buffer_consume(out, out->size);
    return text;
}

static void begin_payload(struct buffer *out)
{
    json_close(out, '}');
    buffer_append(out, SLICE("\"payload\":"));
}

static struct slice end_json(struct draft *draft, enum converter converter)
{
    if (converter == CONVERTER_JSON_SCHEMA)
        json_close(&draft->scratch[0], '}');
    json_end(&draft->scratch[0]);
    return take_written(draft);
}

static const char *convert(struct draft *draft, enum converter converter,
                           struct connect_value value, bool is_header, struct slice *result)
{
    struct buffer *out = &draft->scratch[0];
    *result = value.text;
    if (converter < CONVERTER_JSON) {
        if (value.text.data && !connect_is_text(value)) {
            connect_append_plain(out, value, is_header && converter == CONVERTER_STRING);
            *result = take_written(draft);
        }
        return NULL;
    }
    if (converter == CONVERTER_JSON_SCHEMA) {
        buffer_append(out, SLICE("{\"schema\":"));
        connect_open_schema(out, value);
        begin_payload(out);
    }
    const char *fault = connect_append_json(out, value);
    *result = end_json(draft, converter);
    return fault;
}

static bool check(const char *fault, struct slice what, struct error *error)
{
    return !fault || fail(error, "the JSON converter cannot take its %.*s, which is %s",
                          SLICE_SHOWN(what), fault);
}

static bool add_header(struct draft *draft, struct slice name, struct connect_value value,
                       struct error *error)
{
    const struct debezium_options *own = draft->options;
    struct slice text;
    const char *fault = convert(draft, own->header, value, true, &text);
    /* Only Kafka has null headers. */
    if (text.data || draft->wire == WIRE_KAFKA)
        draft_add(draft, (struct header){name, text, HEADER_TEXT});
    return check(fault, name, error);
}

static bool set_partition(struct draft *draft, const struct field *field, struct slice text,
                          struct error *error)
{
    if (!text.data || draft->wire != WIRE_KAFKA)
        return true;
    struct number number = number_of_json(text);
    if (number.kind != NUMBER_SIGNED || number.integer < 0 || number.integer > INT32_MAX)
        return fail(error, "its column %.*s is no partition's number", SLICE_SHOWN(field->column));
    draft->message->has_partition = true;
    draft->message->partition = (int32_t)number.integer;
    return true;
}

static bool place_fields(struct draft *draft, struct error *error)
{
    const struct debezium_options *own = draft->options;
    const struct event *event = draft->event;
    struct connect_value id = typed(event, event->message_id, SLICE(CARRIED "message_id_type"));
    bool ok = draft->wire == WIRE_LINE || add_header(draft, SLICE("id"), id, error);
    for (const struct field *field = own->fields; ok && field < own->fields + own->field_count;
         field++)
        if (field->placement == PLACEMENT_HEADER)
            ok = add_header(draft, field->alias, value_of(event, field), error);
        else if (field->placement == PLACEMENT_PARTITION)
            ok = set_partition(draft, field, value_of(event, field).text, error);
    struct slice rest;
    for (size_t i = 0; ok && i < event->header_count; i++)
        if (!slice_after(event->headers[i].name, SLICE(CARRIED), &rest))
            draft_add(draft, event->headers[i]);
    return ok;
}

static bool convert_key(struct draft *draft, struct error *error)
{
    const struct debezium_options *own = draft->options;
    const struct event *event = draft->event;
    struct slice *key = &draft->message->key;
    /* Debezium would give all rows without a key the same one: "null". */
    if (draft->wire != WIRE_KAFKA || !key->data)
        return true;
    struct connect_value value = slice_equal(*key, event->key)
                                     ? typed(event, *key, SLICE(CARRIED "key_type"))
                                     : (struct connect_value){.text = *key, .required = true};
    return check(convert(draft, own->key, value, false, key), SLICE("key"), error);
}

static const char *end_wrapper_schema(struct draft *draft)
{
    const struct debezium_options *own = draft->options;
    struct buffer *out = &draft->scratch[0];
    connect_close_field(out, SLICE("payload"));
    for (const struct field *field = own->fields; field < own->fields + own->field_count; field++)
        if (field->placement == PLACEMENT_ENVELOPE) {
            connect_open_schema(out, value_of(draft->event, field));
            connect_close_field(out, field->alias);
        }
    connect_end_fields(out, true);
    buffer_append(out, SLICE("\"name\":"));
    struct slice prefix = slice_of(setting_value(own->schema_prefix)), topic = draft->event->topic;
    char *name = arena_reserve(draft->arena, prefix.size + topic.size + sizeof "..Value");
    char *end = prefix.size ? slice_put(slice_put(name, prefix), SLICE(".")) : name;
    end = slice_put(slice_put(end, topic), SLICE(".Value"));
    return connect_append_string(out, (struct slice){name, end - name});
}

static const char *end_wrapper(struct draft *draft)
{
    const struct debezium_options *own = draft->options;
    struct buffer *out = &draft->scratch[0];
    const char *fault = NULL;
    for (size_t i = 0; !fault && i < own->field_count; i++)
        if (own->fields[i].placement == PLACEMENT_ENVELOPE &&
            !(fault = connect_append_name(out, own->fields[i].alias)))
            fault = connect_append_json(out, value_of(draft->event, &own->fields[i]));
    json_close(out, '}');
    return fault;
}

/* The expansion is null for a payload that goes as a single value. */
static const char *write_value(struct draft *draft, struct connect_value payload,
                               struct expansion *expansion)
{
    const struct debezium_options *own = draft->options;
    struct buffer *out = &draft->scratch[0];
    const char *fault = NULL;
    if (own->value == CONVERTER_JSON_SCHEMA) {
        buffer_append(out, SLICE("{\"schema\":"));
        if (own->wraps)
            connect_open_struct(out);
        if (expansion)
            fault = expansion_open_schema(expansion, out, own->payload_name);
        else
            connect_open_schema(out, payload);
        if (fault || (own->wraps && (fault = end_wrapper_schema(draft))))
            return fault;
        begin_payload(out);
    }
    if (own->wraps)
        buffer_append(out, SLICE("{\"payload\":"));
    fault = expansion ? expansion_append_json(expansion, out) : connect_append_json(out, payload);
    if (fault || (own->wraps && (fault = end_wrapper(draft))))
        return fault;
    draft->message->body = end_json(draft, own->value);
    return NULL;
}

static bool convert_value(struct draft *draft, struct error *error)
{
    const struct debezium_options *own = draft->options;
    const struct event *event = draft->event;
    struct message *message = draft->message;
    bool binary = event->origin && event->origin->binary;
    bool tombstone = own->tombstones && !binary && trim(event->payload).size == 0;
    if (tombstone || (own->value < CONVERTER_JSON && !event->payload.data))
        message->body = message->content_type = message->content_encoding = (struct slice){0};
    if (tombstone || own->value < CONVERTER_JSON)
        return true;
    struct connect_value payload = typed(event, event->payload, SLICE(CARRIED "payload_type"));
    payload.type = binary ? TYPE_BYTEA : payload.type;
    payload.decoded = true;
    struct expansion expansion;
    bool expands = own->expand && !binary &&
                   expansion_infer(&expansion, own->expansion, payload.text, &draft->scratch[1]);
    return check(write_value(draft, payload, expands ? &expansion : NULL), SLICE("value"), error);
}

static bool seal(struct draft *draft, struct error *error)
{
    const struct debezium_options *own = draft->options;
    draft_clear_headers(draft);
    draft->message->has_time = own->has_time;
    draft->message->time_us = draft->event->time_us;
    return place_fields(draft, error) && convert_key(draft, error) && convert_value(draft, error);
}

const struct envelope debezium_envelope = {
    .options = options,
    .options_size = sizeof(struct debezium_options),
    .configure = configure,
    .map_columns = map_columns,
    .headers_max = 1 + FIELDS_MAX,
    .fills_null = true,
    .seal = seal,
};
