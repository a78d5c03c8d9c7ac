#include "io/rabbitmq/field.h"

#include "codecs/json_cursor.h"
#include "codecs/json_writer.h"
#include "codecs/number.h"
#include "io/rabbitmq/frame.h"

enum {
    /* Well within what rabbitmq-c decodes. */
    DEPTH_MAX = 32,
    DECIMAL_SCALE_MAX = 28,
};

/* A number that no type holds exactly stays text. */
static amqp_field_value_t read_number(struct slice text)
{
    struct number number = number_of_json(text);
    struct decimal decimal;
    bool exact = decimal_parse(text, &decimal) && !decimal.truncated;
    if (decimal.integer && number.kind == NUMBER_SIGNED)
        return number.integer == (int32_t)number.integer
                   ? (amqp_field_value_t){AMQP_FIELD_KIND_I32, .value.i32 = (int32_t)number.integer}
                   : (amqp_field_value_t){AMQP_FIELD_KIND_I64, .value.i64 = number.integer};
    /* With a sign bit rather than in two's complement, as the .NET client has it. */
    if (exact && decimal.digits <= INT32_MAX && decimal.exponent <= 0 &&
        decimal.exponent >= -DECIMAL_SCALE_MAX)
        return (amqp_field_value_t){
            AMQP_FIELD_KIND_DECIMAL,
            .value.decimal = {-decimal.exponent,
                              decimal.digits | (uint32_t)decimal.negative << 31}};
    if (number.kind == NUMBER_DOUBLE)
        return (amqp_field_value_t){AMQP_FIELD_KIND_F64, .value.f64 = number.real};
    return (amqp_field_value_t){AMQP_FIELD_KIND_UTF8, .value.bytes = bytes_of(text)};
}

static amqp_bytes_t read_string(struct json_token token, struct arena *arena)
{
    if (token.kind != JSON_ESCAPED_STRING)
        return bytes_of(token.text);
    char *start = arena_reserve(arena, token.text.size);
    size_t size = json_unescape(start, token.text) - start;
    arena_commit(arena, size);
    return (amqp_bytes_t){size, start};
}

/* Looks ahead, on a copy of the cursor. */
static int count_items(struct json_cursor cursor, enum json_kind kind)
{
    struct json_token name;
    int count = 0;
    for (; kind == JSON_OBJECT ? json_next_member(&cursor, count, &name)
                               : json_next_element(&cursor, count);
         count++)
        json_skip_value(&cursor);
    return count;
}

static bool read_value(amqp_field_value_t *field, struct json_cursor *cursor, struct arena *arena,
                       struct error *error);

static bool read_array(amqp_array_t *array, struct json_cursor *cursor, struct arena *arena,
                       struct error *error)
{
    array->num_entries = count_items(*cursor, JSON_ARRAY);
    array->entries = arena_allocate(arena, array->num_entries * sizeof *array->entries);
    for (size_t i = 0; json_next_element(cursor, i); i++)
        if (!read_value(&array->entries[i], cursor, arena, error))
            return false;
    return true;
}

static bool read_table(amqp_table_t *table, struct json_cursor *cursor, struct arena *arena,
                       struct error *error)
{
    table->num_entries = count_items(*cursor, JSON_OBJECT);
    table->entries = arena_allocate(arena, table->num_entries * sizeof *table->entries);
    struct json_token name;
    for (size_t i = 0; json_next_member(cursor, i, &name); i++) {
        table->entries[i].key = read_string(name, arena);
        if (table->entries[i].key.len > SHORT_TEXT_BYTES_MAX)
            return fail(error, "an object with a name of more than %d bytes", SHORT_TEXT_BYTES_MAX);
        if (!read_value(&table->entries[i].value, cursor, arena, error))
            return false;
    }
    return true;
}

static bool read_value(amqp_field_value_t *field, struct json_cursor *cursor, struct arena *arena,
                       struct error *error)
{
    struct json_token token = json_next_value(cursor);
    if (cursor->depth > DEPTH_MAX)
        return fail(error, "nested more than %d levels deep", DEPTH_MAX);
    switch (token.kind) {
    case JSON_NULL:
        *field = (amqp_field_value_t){.kind = AMQP_FIELD_KIND_VOID};
        return true;
    case JSON_FALSE:
    case JSON_TRUE:
        *field =
            (amqp_field_value_t){AMQP_FIELD_KIND_BOOLEAN, .value.boolean = token.kind == JSON_TRUE};
        return true;
    case JSON_NUMBER:
        *field = read_number(token.text);
        return true;
    case JSON_ARRAY:
        field->kind = AMQP_FIELD_KIND_ARRAY;
        return read_array(&field->value.array, cursor, arena, error);
    case JSON_OBJECT:
        field->kind = AMQP_FIELD_KIND_TABLE;
        return read_table(&field->value.table, cursor, arena, error);
    default:
        *field =
            (amqp_field_value_t){AMQP_FIELD_KIND_UTF8, .value.bytes = read_string(token, arena)};
        return true;
    }
}

bool field_from_json(amqp_field_value_t *field, struct slice json, struct arena *arena,
                     struct error *error)
{
    struct json_cursor cursor = json_begin(json);
    return read_value(field, &cursor, arena, error) && json_finish(&cursor, error);
}

static void append_decimal(struct buffer *out, struct slice value)
{
    int scale = (uint8_t)value.data[0];
    uint32_t bits = load_be32(value.data + 1);
    buffer_format(out, "%s%0*u", bits >> 31 ? "-" : "", scale + 1, bits & INT32_MAX);
    if (scale) {
        size_t last_whole = out->size - scale - 1;
        buffer_replace_byte(out, last_whole,
                            (struct slice){(char[]){out->data[last_whole], '.'}, 2});
    }
    buffer_append(out, SLICE(","));
}

static uint64_t load_bits(struct slice value)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < value.size; i++)
        bits = bits << 8 | (uint8_t)value.data[i];
    return bits;
}

static void append_number(struct buffer *out, struct field field)
{
    uint64_t bits = load_bits(field.value);
    size_t spare = (64 - 8 * field.value.size) % 64;
    bool single = field.kind == AMQP_FIELD_KIND_F32;
    switch (field.kind) {
    case AMQP_FIELD_KIND_I8:
    case AMQP_FIELD_KIND_I16:
    case AMQP_FIELD_KIND_I32:
    case AMQP_FIELD_KIND_I64:
        json_append_signed(out, (int64_t)(bits << spare) >> spare);
        break;
    case AMQP_FIELD_KIND_F32:
    case AMQP_FIELD_KIND_F64:
        if (json_append_binary(out, single ? float_of_bits(bits) : double_of_bits(bits), single,
                               true))
            json_append_null(out);
        break;
    default:
        json_append_unsigned(out, bits);
    }
}

static void append_value(struct buffer *out, struct field field, int depth);

static void append_items(struct buffer *out, struct slice rest, bool named, int depth)
{
    json_open(out, named ? '{' : '[');
    for (struct field item; named ? table_next(&rest, &item) : array_next(&rest, &item);) {
        if (named && json_append_name(out, item.name)) {
            json_append_base64(out, item.name);
            out->data[out->size - 1] = ':';
        }
        append_value(out, item, depth + 1);
    }
    json_close(out, named ? '}' : ']');
}

static void append_value(struct buffer *out, struct field field, int depth)
{
    switch (depth > DEPTH_MAX ? AMQP_FIELD_KIND_VOID : field.kind) {
    case AMQP_FIELD_KIND_VOID:
        json_append_null(out);
        break;
    case AMQP_FIELD_KIND_BOOLEAN:
        json_append_boolean(out, *field.value.data);
        break;
    case AMQP_FIELD_KIND_DECIMAL:
        append_decimal(out, field.value);
        break;
    case AMQP_FIELD_KIND_UTF8:
    case AMQP_FIELD_KIND_BYTES:
        if (field.kind == AMQP_FIELD_KIND_BYTES || json_append_string(out, field.value))
            json_append_base64(out, field.value);
        break;
    case AMQP_FIELD_KIND_ARRAY:
    case AMQP_FIELD_KIND_TABLE:
        append_items(out, field.value, field.kind == AMQP_FIELD_KIND_TABLE, depth);
        break;
    default:
        append_number(out, field);
    }
}

void field_append_json(struct buffer *out, struct field field)
{
    append_value(out, field, 1);
    json_end(out);
}
