#include "io/rabbitmq/field.h"

#include "codecs/json_cursor.h"
#include "codecs/number.h"
#include "io/rabbitmq/frame.h"

enum {
    /* Well within what rabbitmq-c decodes, should the broker return the message. */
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
