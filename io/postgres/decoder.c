#include "io/postgres/decoder.h"

#include <ctype.h>

#include "base/timestamp.h"
#include "codecs/json_reader.h"

enum {
    COLUMNS_MAX = 1664, /* PostgreSQL's limit */
};

static void set_type(struct decoder *decoder, enum role role, enum value_type type)
{
    int name = decoder->options->mapping->roles[role];
    if (name != NO_COLUMN)
        decoder->members[name].type = type;
}

bool decoder_open(struct decoder *decoder, const struct postgres_options *options,
                  struct error *error)
{
    const struct mapping *mapping = options->mapping;
    *decoder = (struct decoder){
        .options = options,
        .values = allocate(COLUMNS_MAX * sizeof *decoder->values),
    };
    if (!options->message_prefix)
        return true;
    decoder->members = allocate(mapping->name_count * sizeof *decoder->members);
    for (size_t i = 0; i < mapping->name_count; i++)
        slice_put(decoder->members[i].name, slice_of(mapping->names[i].text));
    set_type(decoder, ROLE_TIME, TYPE_TIMESTAMPTZ);
    set_type(decoder, ROLE_DELIVERED_AT, TYPE_TIMESTAMPTZ);
    set_type(decoder, ROLE_PAYLOAD_BYTES, TYPE_BYTEA);
    decoder->messages = binding_make(mapping, decoder->members, mapping->name_count,
                                     options->message_prefix, error);
    return decoder->messages;
}

void decoder_close(struct decoder *decoder)
{
    binding_free(decoder->inserts);
    binding_free(decoder->messages);
    buffer_free(&decoder->content);
    free(decoder->values);
    free(decoder->members);
}

/* By its oid it may have been renamed since, and by its name replaced. */
static bool is_outbox(const struct table *table, const struct wal_message *relation,
                      const struct shape *shape)
{
    return shape && (relation->relation == shape->oid ||
                     (slice_equal(relation->schema, slice_of(table->schema)) &&
                      slice_equal(relation->name, slice_of(table->name))));
}

/* A mapping has today's names. So columns get those, and the ones added since are appended, unless
 * one has vanished, whose place they may have taken. Returns the new count. */
static size_t bring_up_to_date(struct column *columns, size_t count, const struct shape *shape)
{
    for (size_t i = 0; i < MIN(count, shape->unmoved_count); i++)
        memcpy(columns[i].name, shape->columns[i].name, sizeof columns[i].name);
    for (size_t i = 0; i < count; i++)
        if (i == shape->count || strcmp(columns[i].name, shape->columns[i].name) != 0)
            return count;
    memcpy(columns + count, shape->columns + count, (shape->count - count) * sizeof *columns);
    for (size_t i = count; i < shape->count; i++)
        columns[i].nullable = true;
    return shape->count;
}

bool decoder_learn(struct decoder *decoder, const struct wal_message *relation,
                   const struct shape *shape, bool older, struct error *error)
{
    const struct postgres_options *options = decoder->options;
    if (!is_outbox(&options->table, relation, shape))
        return true;
    size_t count = relation->column_count;
    struct column *columns = allocate(MAX(count, shape->count) * sizeof *columns);
    uint32_t *type_oids = allocate(count * sizeof *type_oids);
    bool ok = (count <= COLUMNS_MAX && pgoutput_read_relation(relation, columns, type_oids)) ||
              fail(error, "its description is malformed");
    for (size_t i = 0; ok && i < count; i++)
        shape_describe(shape, type_oids[i], &columns[i]);
    binding_free(decoder->inserts);
    decoder->inserts =
        ok ? binding_make(options->mapping, columns, count, options->table.display, error) : NULL;
    if (ok && !decoder->inserts && older && relation->relation == shape->oid) {
        count = bring_up_to_date(columns, count, shape);
        decoder->inserts =
            binding_make(options->mapping, columns, count, options->table.display, error);
    }
    decoder->relation = relation->relation;
    decoder->column_count = relation->column_count;
    decoder->later_count = count - relation->column_count;
    free(columns);
    free(type_oids);
    return decoder->inserts ||
           fail_within(error, "table %s%s does not fit its layout", options->table.display,
                       older ? ", as it was when a row in the slot was written (write NAME? for a "
                               "column that came or went),"
                             : " has changed, and");
}

bool decoder_wants(const struct decoder *decoder, const struct wal_message *change)
{
    if (change->kind == WAL_INSERT)
        return decoder->inserts && change->relation == decoder->relation;
    return decoder->messages &&
           slice_equal(change->name, slice_of(decoder->options->message_prefix));
}

static bool is_bytea(struct slice text)
{
    bool ok = text.size >= 2 && text.size % 2 == 0 && memcmp(text.data, "\\x", 2) == 0;
    for (size_t i = 2; ok && i < text.size; i++)
        ok = isxdigit((unsigned char)text.data[i]);
    return ok;
}

static bool read_member(struct decoder *decoder, const struct header *member)
{
    const struct postgres_options *options = decoder->options;
    int column = column_find(decoder->members, options->mapping->name_count, member->name);
    /* In baton's layout it is a typing mistake, and might leave an event without its body. */
    if (column == NO_COLUMN)
        return options->layout != LAYOUT_BATON ||
               fail(&decoder->fault, "it has the unknown member \"%.*s\"",
                    SLICE_SHOWN(member->name));
    if (member->type == HEADER_JSON && slice_equal(member->value, SLICE("null")))
        return true;
    decoder->values[column] = member->value;
    if (memchr(member->value.data, '\0', member->value.size))
        return fail(&decoder->fault, "its %s has a NUL", decoder->members[column].name);
    int64_t time_us;
    if (decoder->members[column].type == TYPE_TIMESTAMPTZ &&
        !timestamp_parse(member->value, &time_us))
        return fail(&decoder->fault, "its %s is not a time in RFC 3339",
                    decoder->members[column].name);
    return decoder->members[column].type != TYPE_BYTEA || is_bytea(member->value) ||
           fail(&decoder->fault, "its %s is not \\x and hex digits", decoder->members[column].name);
}

static bool read_message(struct decoder *decoder, struct slice content)
{
    struct header members[MAPPING_NAMES_MAX];
    size_t count;
    if (!json_count_object(content, &count, &decoder->fault))
        return false;
    if (count == 0 || count > count_of(members))
        return fail(&decoder->fault, "it must have 1 to %zu members", count_of(members));
    buffer_consume(&decoder->content, decoder->content.size);
    buffer_append(&decoder->content, content);
    json_read_object(decoder->content.data, content.size, members);
    memset(decoder->values, 0, decoder->options->mapping->name_count * sizeof *decoder->values);
    for (size_t i = 0; i < count; i++)
        if (!read_member(decoder, &members[i]))
            return false;
    return true;
}

size_t decoder_take(struct decoder *decoder, const struct wal_message *change, struct slice name,
                    int64_t time_us)
{
    decoder->row = (struct source_row){decoder->values, name, time_us};
    decoder->binding = change->kind == WAL_INSERT ? decoder->inserts : decoder->messages;
    if (change->kind == WAL_INSERT && (change->column_count != decoder->column_count ||
                                       !pgoutput_read_insert(change, decoder->values)))
        return 0;
    if (change->kind == WAL_INSERT && decoder->later_count)
        memset(decoder->values + decoder->column_count, 0,
               decoder->later_count * sizeof *decoder->values);
    if (change->kind == WAL_INSERT || read_message(decoder, change->body))
        return binding_take(decoder->binding, &decoder->row);
    error_prefix(&decoder->fault, "the message must be a JSON object with a row's columns");
    decoder->binding = NULL;
    decoder->raw = change->body;
    return sizeof(struct origin) + name.size + change->body.size + strlen(decoder->fault.text) + 1;
}

void decoder_put(struct decoder *decoder, void *memory, struct event *event)
{
    if (decoder->binding) {
        binding_put(decoder->binding, memory, event);
        return;
    }
    struct origin *origin = memory;
    char *name = (char *)(origin + 1);
    char *content = slice_put(name, decoder->row.name);
    char *fault = slice_put(content, decoder->raw);
    memcpy(fault, decoder->fault.text, strlen(decoder->fault.text) + 1);
    *origin =
        (struct origin){.name = {name, decoder->row.name.size}, .binary = true, .fault = fault};
    event->origin = origin;
    event->message_id = origin->name;
    event->topic = SLICE("");
    event->payload = (struct slice){content, decoder->raw.size};
    event->time_us = decoder->row.time_us;
}
