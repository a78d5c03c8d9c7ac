#include "io/rabbitmq/properties.h"

#include <amqp.h>

#include "base/bytes.h"

/* How a value is laid out: its size if that is fixed, or else one of these. */
enum {
    SIZED_BY_BYTE = -1,
    SIZED_BY_WORD = -2,
    UNKNOWN = -3,
};

enum {
    FIRST_FLAG = 1 << 15,
};

static int property_form(enum property property)
{
    switch (property) {
    case PROPERTY_HEADERS:
        return SIZED_BY_WORD;
    case PROPERTY_DELIVERY_MODE:
    case PROPERTY_PRIORITY:
        return 1;
    case PROPERTY_TIMESTAMP:
        return 8;
    default:
        return SIZED_BY_BYTE;
    }
}

static int field_form(char kind)
{
    switch (kind) {
    case AMQP_FIELD_KIND_VOID:
        return 0;
    case AMQP_FIELD_KIND_BOOLEAN:
    case AMQP_FIELD_KIND_I8:
    case AMQP_FIELD_KIND_U8:
        return 1;
    case AMQP_FIELD_KIND_I16:
    case AMQP_FIELD_KIND_U16:
        return 2;
    case AMQP_FIELD_KIND_I32:
    case AMQP_FIELD_KIND_U32:
    case AMQP_FIELD_KIND_F32:
        return 4;
    case AMQP_FIELD_KIND_DECIMAL:
        return 5;
    case AMQP_FIELD_KIND_I64:
    case AMQP_FIELD_KIND_U64:
    case AMQP_FIELD_KIND_F64:
    case AMQP_FIELD_KIND_TIMESTAMP:
        return 8;
    case AMQP_FIELD_KIND_UTF8:
    case AMQP_FIELD_KIND_BYTES:
    case AMQP_FIELD_KIND_ARRAY:
    case AMQP_FIELD_KIND_TABLE:
        return SIZED_BY_WORD;
    default:
        return UNKNOWN;
    }
}

static bool take(struct slice *rest, int form, struct slice *value)
{
    size_t head = form == SIZED_BY_BYTE ? 1 : form == SIZED_BY_WORD ? 4 : 0;
    if (form == UNKNOWN || rest->size < head)
        return false;
    size_t size = form == SIZED_BY_BYTE   ? (uint8_t)*rest->data
                  : form == SIZED_BY_WORD ? load_be32(rest->data)
                                          : (size_t)form;
    if (rest->size - head < size)
        return false;
    *value = (struct slice){rest->data + head, size};
    *rest = slice_skip(*rest, head + size);
    return true;
}

static void append(struct buffer *out, int form, struct slice value)
{
    char *at = buffer_reserve(out, 4 + value.size);
    if (form == SIZED_BY_BYTE)
        *at++ = (char)value.size;
    else if (form == SIZED_BY_WORD)
        at = store_be32(at, value.size);
    buffer_commit(out, slice_put(at, value));
}

bool properties_split(struct slice encoded, struct properties *properties)
{
    *properties = (struct properties){0};
    struct slice flags;
    if (!take(&encoded, 2, &flags))
        return false;
    uint16_t present = load_be16(flags.data);
    for (int i = 0; i < PROPERTY_COUNT; i++)
        if (present & FIRST_FLAG >> i && !take(&encoded, property_form(i), &properties->values[i]))
            return false;
    return true;
}

void properties_append(struct buffer *out, const struct properties *properties)
{
    uint16_t present = 0;
    for (int i = 0; i < PROPERTY_COUNT; i++)
        present |= properties->values[i].data ? FIRST_FLAG >> i : 0;
    buffer_commit(out, store_be16(buffer_reserve(out, sizeof present), present));
    for (int i = 0; i < PROPERTY_COUNT; i++)
        if (properties->values[i].data)
            append(out, property_form(i), properties->values[i]);
}

bool array_next(struct slice *rest, struct field *field)
{
    if (rest->size == 0)
        return false;
    struct slice after = slice_skip(*rest, 1);
    field->kind = *rest->data;
    if (!take(&after, field_form(field->kind), &field->value))
        return false;
    *rest = after;
    return true;
}

bool table_next(struct slice *rest, struct field *field)
{
    struct slice after = *rest;
    if (!take(&after, SIZED_BY_BYTE, &field->name) || !array_next(&after, field))
        return false;
    *rest = after;
    return true;
}

void table_append(struct buffer *out, struct field field)
{
    append(out, SIZED_BY_BYTE, field.name);
    buffer_append(out, (struct slice){&field.kind, 1});
    append(out, field_form(field.kind), field.value);
}
