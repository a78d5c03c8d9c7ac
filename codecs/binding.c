#include "codecs/binding.h"

#include <ctype.h>
#include <uuid/uuid.h>
#include <xxhash.h>

#include "base/timestamp.h"
#include "base/units.h"
#include "codecs/hex.h"
#include "codecs/json_reader.h"
#include "codecs/raytree_record.h"

enum {
    BYTEA_PREFIX_BYTES = 2, /* \x */
};

struct slot {
    int column;
    enum value_type type;
    bool required;
    bool is_value; /* a field or a header may show it */
};

struct binding {
    struct arena scratch; /* for values that are spelled or rendered */
    size_t scratch_bytes; /* about */
    const struct mapping *mapping;
    struct slot slots[MAPPING_NAMES_MAX]; /* one for each of its names */
    struct raytree_shape *state;
    uint64_t table_hash;

    /* The row in hand. */
    struct source_row row;
    struct slice named[MAPPING_NAMES_MAX];
    struct slice fields[MAPPED_COUNT];
    struct header headers[MAPPING_HEADERS_MAX + 1];
    size_t header_count;
    struct slice bag; /* the JSON object of further headers */
    size_t bag_count;
    struct slice payload;
    bool payload_is_hex;
    bool faulty;
    struct error fault;
};

static bool is_time(enum value_type type)
{
    return type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ;
}

static bool bind_names(struct binding *binding, const struct column *columns, size_t count,
                       struct error *error)
{
    const struct mapping *mapping = binding->mapping;
    for (size_t i = 0; i < mapping->name_count; i++) {
        const struct mapped_name *name = &mapping->names[i];
        int column = column_find(columns, count, slice_of(name->text));
        struct slot *slot = &binding->slots[i];
        if (column == NO_COLUMN && !name->optional && !slot->is_value)
            return fail(error, "it has no column %s, which `columns` names for %s; check --layout",
                        name->text, name->setting->name);
        if (column == NO_COLUMN && !name->optional)
            return fail(error,
                        "it has no column %s, which `columns` names for %s; check --layout, or "
                        "write a constant as \"'%s'\"",
                        name->text, name->setting->name, name->text);
        bool plain = column == NO_COLUMN || columns[column].array;
        slot->column = column;
        slot->type = plain ? TYPE_TEXT : columns[column].type;
        slot->required = column != NO_COLUMN && !columns[column].nullable;
    }
    return true;
}

static void note_value(struct binding *binding, const struct mapped_value *value)
{
    for (size_t i = 0; !value->type_only && i < binding->mapping->name_count; i++)
        binding->slots[i].is_value |=
            value->name == (int)i || (value->text && template_has_column(value->text, (int)i));
}

static bool check_time(const struct binding *binding, enum role role, const struct column *columns,
                       struct error *error)
{
    int column = binding_column(binding, role);
    return column == NO_COLUMN || is_time(binding->slots[binding->mapping->roles[role]].type) ||
           fail(error, "column %s must be a timestamp", columns[column].name);
}

struct binding *binding_make(const struct mapping *mapping, const struct column *columns,
                             size_t count, const char *table, struct error *error)
{
    struct binding *binding = allocate_aligned(sizeof *binding);
    binding->mapping = mapping;
    binding->table_hash = XXH3_64bits(table, strlen(table));
    for (int i = 0; i < MAPPED_COUNT; i++)
        note_value(binding, &mapping->fields[i]);
    for (size_t i = 0; i < mapping->header_count; i++)
        note_value(binding, &mapping->headers[i].value);
    bool ok = bind_names(binding, columns, count, error) &&
              check_time(binding, ROLE_TIME, columns, error) &&
              check_time(binding, ROLE_DELIVERED_AT, columns, error);
    if (ok && mapping->state_prefix) {
        binding->state = raytree_shape_make(columns, count, mapping->state_prefix, error);
        ok = binding->state;
    }
    if (!ok) {
        binding_free(binding);
        return NULL;
    }
    return binding;
}

void binding_free(struct binding *binding)
{
    if (!binding)
        return;
    if (binding->state)
        raytree_shape_free(binding->state);
    arena_clear(&binding->scratch);
    free(binding);
}

int binding_column(const struct binding *binding, enum role role)
{
    int name = binding->mapping->roles[role];
    return name == NO_COLUMN ? NO_COLUMN : binding->slots[name].column;
}

bool binding_reads(const struct binding *binding, size_t column)
{
    static const enum role roles[] = {ROLE_ID, ROLE_TIME, ROLE_PAYLOAD, ROLE_PAYLOAD_BYTES,
                                      ROLE_HEADERS};
    bool reads = binding->state;
    for (size_t i = 0; i < count_of(roles); i++)
        reads |= binding_column(binding, roles[i]) == (int)column;
    for (size_t i = 0; i < binding->mapping->name_count; i++)
        reads |= binding->slots[i].is_value && binding->slots[i].column == (int)column;
    return reads;
}

static struct slice value_of(const struct binding *binding, enum role role)
{
    int column = binding_column(binding, role);
    return column == NO_COLUMN ? (struct slice){0} : binding->row.values[column];
}

/* Gives a value the same text in every mode, and whatever the server's time zone is. */
static struct slice spell(struct binding *binding, enum value_type type, struct slice text)
{
    int64_t time_us;
    if (type == TYPE_BOOLEAN && text.size)
        return *text.data == 't' ? SLICE("true") : SLICE("false");
    if (!is_time(type) || !text.data || !timestamp_parse(text, &time_us))
        return text;
    char *out = arena_reserve(&binding->scratch, TIMESTAMP_BYTES_MAX);
    text = (struct slice){out, timestamp_put(out, time_us, TIMESTAMP_SHORTEST) - out};
    arena_commit(&binding->scratch, text.size);
    return text;
}

static struct slice render(struct binding *binding, const struct mapped_value *value)
{
    if (value->type_only && value->name == NO_COLUMN)
        return column_type_text(TYPE_TEXT, false);
    if (value->type_only)
        return column_type_text(binding->slots[value->name].type,
                                binding->slots[value->name].required);
    if (value->name != NO_COLUMN)
        return binding->named[value->name];
    if (!value->text)
        return value->constant;
    return template_render_columns(value->text, binding->named, &binding->scratch);
}

static enum header_type header_type_of(const struct binding *binding, int name, struct slice text)
{
    switch (name == NO_COLUMN || text.size == 0 ? TYPE_TEXT : binding->slots[name].type) {
    case TYPE_BOOLEAN:
    case TYPE_SMALLINT:
    case TYPE_INTEGER:
    case TYPE_BIGINT:
        return HEADER_JSON;
    case TYPE_REAL:
    case TYPE_DOUBLE:
    case TYPE_NUMERIC: /* JSON has no NaN or Infinity */
        return isdigit((unsigned char)text.data[text.size - 1]) ? HEADER_JSON : HEADER_TEXT;
    default:
        return HEADER_TEXT;
    }
}

static void take_headers(struct binding *binding)
{
    const struct mapping *mapping = binding->mapping;
    binding->header_count = binding->bag_count = 0;
    for (size_t i = 0; i < mapping->header_count; i++) {
        const struct mapped_header *header = &mapping->headers[i];
        struct slice text = render(binding, &header->value);
        if (text.data)
            binding->headers[binding->header_count++] = (struct header){
                header->name, text,
                header_type_of(binding, header->value.type_only ? NO_COLUMN : header->value.name,
                               text)};
    }
    struct slice bag = binding->bag = value_of(binding, ROLE_HEADERS);
    if (bag.size == 0 || json_count_object(bag, &binding->bag_count, &binding->fault))
        return;
    /* The text is kept as a header, so that whoever looks at the parked event sees it. */
    const char *column = mapping_name(mapping, ROLE_HEADERS);
    binding->headers[binding->header_count++] = (struct header){slice_of(column), bag, HEADER_TEXT};
    binding->bag_count = 0;
    binding->faulty = true;
    error_prefix(&binding->fault, "its column %s must hold a JSON object", column);
}

static size_t take_payload(struct binding *binding)
{
    if (binding->state)
        return raytree_record_size(binding->state, binding->row.values);
    enum role role = value_of(binding, ROLE_PAYLOAD).data ? ROLE_PAYLOAD : ROLE_PAYLOAD_BYTES;
    struct slice text = binding->payload = value_of(binding, role);
    binding->payload_is_hex = text.size >= BYTEA_PREFIX_BYTES &&
                              binding->slots[binding->mapping->roles[role]].type == TYPE_BYTEA;
    return binding->payload_is_hex ? (text.size - BYTEA_PREFIX_BYTES) / 2 : text.size;
}

size_t binding_take(struct binding *binding, const struct source_row *row)
{
    const struct mapping *mapping = binding->mapping;
    if (binding->scratch_bytes > 256 * KIB) {
        arena_clear(&binding->scratch);
        binding->scratch_bytes = 0;
    }
    binding->row = *row;
    binding->row.name = row->name.data ? row->name : value_of(binding, ROLE_ID);
    binding->faulty = false;
    for (size_t i = 0; i < mapping->name_count; i++) {
        const struct slot *slot = &binding->slots[i];
        binding->named[i] = slot->is_value && slot->column != NO_COLUMN
                                ? spell(binding, slot->type, row->values[slot->column])
                                : (struct slice){0};
    }
    size_t size = sizeof(struct origin) + binding->row.name.size + UUID_STR_LEN;
    for (int i = 0; i < MAPPED_COUNT; i++) {
        binding->fields[i] = render(binding, &mapping->fields[i]);
        size += binding->fields[i].size;
    }
    take_headers(binding);
    if (!binding->fields[MAPPED_TOPIC].data) {
        binding->faulty = true;
        error_set(&binding->fault, true, "its topic is null");
    }
    size += (binding->header_count + binding->bag_count) * sizeof(struct header);
    for (size_t i = 0; i < binding->header_count; i++)
        size += binding->headers[i].value.size;
    binding->scratch_bytes += size;
    size += binding->bag_count ? binding->bag.size : 0;
    size += binding->faulty ? strlen(binding->fault.text) + 1 : 0;
    return size + take_payload(binding);
}

static struct slice keep(char **out, struct slice text)
{
    if (!text.data)
        return (struct slice){0};
    struct slice copy = {*out, text.size};
    *out = slice_put(*out, text);
    return copy;
}

static struct slice put_payload(const struct binding *binding, char **out)
{
    char *start = *out;
    struct slice text = binding->payload;
    if (binding->state)
        *out = raytree_record_put(start, binding->state, binding->row.values);
    else if (binding->payload_is_hex)
        for (size_t i = BYTEA_PREFIX_BYTES; i + 1 < text.size; i += 2)
            *(*out)++ = (char)hex_byte(text.data + i);
    else
        return keep(out, text);
    return (struct slice){start, *out - start};
}

/* The same on every attempt. The content counts too, since a table's ids can start over. */
static struct slice make_message_id(const struct binding *binding, const struct event *event,
                                    char *out)
{
    struct slice id = value_of(binding, ROLE_ID);
    const struct slice parts[] = {event->topic, event->key, event->payload};
    uint64_t seed = binding->table_hash;
    for (size_t i = 0; i < count_of(parts); i++)
        seed = XXH3_64bits_withSeed(parts[i].data, parts[i].size, seed);
    id = id.data ? id : binding->row.name;
    XXH128_canonical_t uuid;
    XXH128_canonicalFromHash(&uuid, XXH3_128bits_withSeed(id.data, id.size, seed));
    uuid.digest[6] = (uuid.digest[6] & 0x0f) | 0x80; /* version 8 */
    uuid.digest[8] = (uuid.digest[8] & 0x3f) | 0x80;
    uuid_unparse_lower(uuid.digest, out);
    return (struct slice){out, UUID_STR_LEN - 1};
}

void binding_put(struct binding *binding, void *memory, struct event *event)
{
    struct origin *origin = memory;
    event->origin = origin;
    event->headers = (struct header *)(origin + 1);
    event->header_count = binding->header_count + binding->bag_count;
    char *out = (char *)(event->headers + event->header_count);
    *origin =
        (struct origin){.name = keep(&out, binding->row.name), .binary = binding->payload_is_hex};
    event->message_id = keep(&out, binding->fields[MAPPED_MESSAGE_ID]);
    struct slice topic = binding->fields[MAPPED_TOPIC];
    event->topic = topic.data ? keep(&out, topic) : SLICE("");
    event->key = keep(&out, binding->fields[MAPPED_KEY]);
    event->type = keep(&out, binding->fields[MAPPED_TYPE]);
    for (size_t i = 0; i < binding->header_count; i++) {
        event->headers[i] = binding->headers[i];
        event->headers[i].value = keep(&out, binding->headers[i].value);
    }
    if (binding->bag_count)
        json_read_object((char *)keep(&out, binding->bag).data, binding->bag.size,
                         event->headers + binding->header_count);
    if (binding->faulty) {
        origin->fault = out;
        out = stpcpy(out, binding->fault.text) + 1;
    }
    event->payload = put_payload(binding, &out);
    if (!event->message_id.data)
        event->message_id = make_message_id(binding, event, out);
    struct slice time = value_of(binding, ROLE_TIME);
    if (!time.data || !timestamp_parse(time, &event->time_us))
        event->time_us = binding->row.time_us;
}
