#include "codecs/raytree_record.h"

#include <strings.h>

#include "base/buffer.h"
#include "codecs/number.h"

#define RECORD_START "raytree/1 "

const struct column raytree_fields[RAYTREE_FIELD_COUNT] = {
    [RAYTREE_ID] = {.name = "id", .type = TYPE_BIGINT},
    [RAYTREE_ENTITY_TYPE] = {.name = "entity_type", .type = TYPE_TEXT},
    [RAYTREE_ENTITY_ID] = {.name = "entity_id", .type = TYPE_TEXT},
    [RAYTREE_CHANGE_TYPE] = {.name = "change_type", .type = TYPE_TEXT},
    [RAYTREE_TIMESTAMP] = {.name = "timestamp", .type = TYPE_TIMESTAMPTZ},
    [RAYTREE_VERSION] = {.name = "version", .type = TYPE_INTEGER},
    [RAYTREE_CORRELATION_ID] = {.name = "correlation_id", .type = TYPE_UUID},
    [RAYTREE_PUBLISHED] = {.name = "published", .type = TYPE_BOOLEAN},
};

/* Parked records hold these names. */
static const char *const type_names[] = {
    [TYPE_TEXT] = "text",
    [TYPE_BOOLEAN] = "boolean",
    [TYPE_SMALLINT] = "smallint",
    [TYPE_INTEGER] = "integer",
    [TYPE_BIGINT] = "bigint",
    [TYPE_REAL] = "real",
    [TYPE_DOUBLE] = "double",
    [TYPE_NUMERIC] = "numeric",
    [TYPE_UUID] = "uuid",
    [TYPE_TIMESTAMP] = "timestamp",
    [TYPE_TIMESTAMPTZ] = "timestamptz",
    [TYPE_BYTEA] = "bytea",
    [TYPE_JSON] = "json",
};

struct raytree_shape {
    struct buffer heading;
    size_t count;
    size_t places[]; /* of each value of a record, among the table's columns */
};

static bool is_integer(enum value_type type)
{
    return type == TYPE_SMALLINT || type == TYPE_INTEGER || type == TYPE_BIGINT;
}

static bool fits(const struct column *column, enum value_type wanted)
{
    return !column->array && (column->type == wanted || wanted == TYPE_TEXT ||
                              (is_integer(wanted) && is_integer(column->type)) ||
                              (wanted == TYPE_TIMESTAMPTZ && column->type == TYPE_TIMESTAMP));
}

static bool find_field(const struct column *columns, size_t count, const struct column *field,
                       size_t *place, struct error *error)
{
    for (*place = 0; *place < count; ++*place)
        if (strcasecmp(columns[*place].name, field->name) == 0)
            return fits(&columns[*place], field->type) ||
                   fail(error, "column %s must be of type %s for RayTree's messages",
                        columns[*place].name, type_names[field->type]);
    return fail(error, "there is no column %s, which RayTree's messages need", field->name);
}

struct raytree_shape *raytree_shape_make(const struct column *columns, size_t count,
                                         const char *state_prefix, struct error *error)
{
    struct raytree_shape *shape =
        allocate(sizeof *shape + (RAYTREE_FIELD_COUNT + count) * sizeof *shape->places);
    for (; shape->count < RAYTREE_FIELD_COUNT; shape->count++)
        if (!find_field(columns, count, &raytree_fields[shape->count], &shape->places[shape->count],
                        error)) {
            free(shape);
            return NULL;
        }
    size_t prefix_size = strlen(state_prefix);
    buffer_format(&shape->heading, RECORD_START "%zu:%s", prefix_size, state_prefix);
    for (const struct column *column = columns; column < columns + count; column++) {
        if (strncmp(column->name, state_prefix, prefix_size) != 0 || !column->name[prefix_size])
            continue;
        shape->places[shape->count++] = column - columns;
        buffer_format(&shape->heading, " %zu:%s %s%s%s", strlen(column->name), column->name,
                      type_names[column->type], column->array ? "[]" : "",
                      column->nullable ? "?" : "");
    }
    buffer_append(&shape->heading, SLICE("\n"));
    return shape;
}

void raytree_shape_free(struct raytree_shape *shape)
{
    if (shape)
        buffer_free(&shape->heading);
    free(shape);
}

size_t raytree_record_size(const struct raytree_shape *shape, const struct slice *values)
{
    size_t size = shape->heading.size + 2 * shape->count - 1;
    for (size_t i = 0; i < shape->count; i++) {
        struct slice value = values[shape->places[i]];
        if (value.data)
            size += number_digit_count(value.size) + value.size;
    }
    return size;
}

char *raytree_record_put(char *out, const struct raytree_shape *shape, const struct slice *values)
{
    out = slice_put(out, buffer_slice(&shape->heading));
    for (size_t i = 0; i < shape->count; i++) {
        struct slice value = values[shape->places[i]];
        if (i)
            *out++ = ' ';
        if (value.data)
            out = number_put_unsigned(out, value.size);
        *out++ = value.data ? ':' : '-';
        if (value.data)
            out = slice_put(out, value);
    }
    return out;
}

static inline bool take(struct slice *rest, struct slice expected)
{
    if (rest->size < expected.size || memcmp(rest->data, expected.data, expected.size) != 0)
        return false;
    *rest = (struct slice){rest->data + expected.size, rest->size - expected.size};
    return true;
}

static inline bool take_string(struct slice *rest, struct slice *string)
{
    size_t size = 0, i = 0;
    for (; i < rest->size && size <= rest->size && (unsigned)(rest->data[i] - '0') <= 9; i++)
        size = size * 10 + (rest->data[i] - '0');
    if (i == 0 || size >= rest->size - i || rest->data[i] != ':')
        return false;
    *string = (struct slice){rest->data + i + 1, size};
    *rest = (struct slice){string->data + size, rest->size - i - 1 - size};
    return true;
}

static bool take_type(struct slice *rest, struct column *column)
{
    /* From the end, so that timestamptz is tried before timestamp. */
    for (size_t type = count_of(type_names); type--;)
        if (take(rest, slice_of(type_names[type]))) {
            column->type = type;
            column->array = take(rest, SLICE("[]"));
            column->nullable = take(rest, SLICE("?"));
            return true;
        }
    return false;
}

bool raytree_type_parse(struct slice name, struct column *column)
{
    return take_type(&name, column) && name.size == 0;
}

static bool take_column(struct slice *rest, size_t prefix_size, struct column *column)
{
    struct slice name;
    if (!take(rest, SLICE(" ")) || !take_string(rest, &name) || name.size <= prefix_size ||
        name.size > COLUMN_NAME_BYTES_MAX || memchr(name.data, 0, name.size))
        return false;
    *slice_put(column->name, name) = '\0';
    return take(rest, SLICE(" ")) && take_type(rest, column);
}

bool raytree_record_read_heading(struct slice record, struct raytree_heading *heading)
{
    struct slice rest = record, prefix;
    if (!take(&rest, SLICE(RECORD_START)) || !take_string(&rest, &prefix))
        return false;
    struct buffer columns = {0};
    while (!take(&rest, SLICE("\n"))) {
        struct column column = {0};
        if (!take_column(&rest, prefix.size, &column)) {
            buffer_free(&columns);
            return false;
        }
        buffer_append(&columns, (struct slice){(const char *)&column, sizeof column});
    }
    *heading = (struct raytree_heading){
        .size = record.size - rest.size,
        .prefix_size = prefix.size,
        .count = columns.size / sizeof(struct column),
        .columns = (struct column *)(void *)columns.data,
    };
    return true;
}

bool raytree_record_read_values(struct slice rest, struct slice *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (i && !take(&rest, SLICE(" ")))
            return false;
        if (take(&rest, SLICE("-")))
            values[i] = (struct slice){0};
        else if (!take_string(&rest, &values[i]))
            return false;
    }
    return rest.size == 0;
}
