/* RayTree's protobuf: protobuf-net's runtime model, with the messages of its bcl.proto for times,
 * GUIDs and decimals. */
#include <uuid/uuid.h>

#include "codecs/number.h"
#include "codecs/protobuf.h"
#include "codecs/raytree_bodies.h"

enum {
    CHANGE_SUBTYPE = 9,
    SUBTYPE_STATE = 1,
    PARTS_MAX = 3,          /* fields of a time, a GUID or a decimal */
    TIME_UNIT_EXTREME = 15, /* -1 or 1 of these is DateTime's least or greatest value */
    TIME_KIND_UTC = 1,
    TEXT_BYTES_MAX = 40, /* of a GUID or a decimal */
};

static const int64_t ticks_per_unit[] = {
    86400 * TICKS_PER_SECOND, 3600 * TICKS_PER_SECOND, 60 * TICKS_PER_SECOND,
    TICKS_PER_SECOND,         TICKS_PER_SECOND / 1000, 1,
};

/* Between a UUID's order of bytes and .NET's, in either direction. */
static void swap_guid(char *out, const void *in)
{
    static const uint8_t places[] = {3, 2, 1, 0, 5, 4, 7, 6};
    memcpy(out, in, sizeof(uuid_t));
    for (size_t i = 0; i < count_of(places); i++)
        out[i] = ((const char *)in)[places[i]];
}

static enum protobuf_wire wire_of(enum value_type type)
{
    switch (type) {
    case TYPE_BOOLEAN:
    case TYPE_SMALLINT:
    case TYPE_INTEGER:
    case TYPE_BIGINT:
        return WIRE_VARINT;
    case TYPE_REAL:
        return WIRE_FIXED32;
    case TYPE_DOUBLE:
        return WIRE_FIXED64;
    default:
        return WIRE_BYTES;
    }
}

static inline void put_part(struct buffer *out, uint32_t number, uint64_t value)
{
    if (value)
        protobuf_append(out, number, WIRE_VARINT, value);
}

static void put_time(struct buffer *out, int64_t ticks)
{
    if (ticks == 0 || ticks == TICKS_MAX) {
        put_part(out, 1, zigzag(ticks ? 1 : -1));
        put_part(out, 2, TIME_UNIT_EXTREME);
        return;
    }
    size_t unit = count_of(ticks_per_unit) - 1;
    ticks -= TICKS_AT_1970;
    while (unit && ticks % ticks_per_unit[unit - 1] == 0)
        unit--;
    put_part(out, 1, zigzag(ticks / ticks_per_unit[unit]));
    put_part(out, 2, unit);
}

static void put_guid(struct buffer *out, const uint8_t *uuid)
{
    char guid[sizeof(uuid_t)];
    swap_guid(guid, uuid);
    if (load_le64(guid) || load_le64(guid + 8)) {
        protobuf_append(out, 1, WIRE_FIXED64, load_le64(guid));
        protobuf_append(out, 2, WIRE_FIXED64, load_le64(guid + 8));
    }
}

static const char *put_value(struct raytree_job *job, const struct raytree_value *value)
{
    struct buffer *out = job->out;
    uint32_t number = job->property->number;
    enum protobuf_wire wire = wire_of(value->type);
    if (value->null)
        return raytree_has_elements(job) ? "a NULL element, which protobuf cannot hold" : NULL;
    if (wire != WIRE_BYTES) {
        protobuf_append(out, number, wire,
                        wire == WIRE_FIXED32   ? bits_of_float((float)value->real)
                        : wire == WIRE_FIXED64 ? bits_of_double(value->real)
                                               : (uint64_t)value->integer);
        return NULL;
    }
    size_t place = protobuf_open(out, number);
    if (value->type == TYPE_NUMERIC) {
        put_part(out, 1, value->decimal.low);
        put_part(out, 2, value->decimal.high);
        put_part(out, 3, 2 * value->decimal.scale + value->decimal.negative);
    } else if (value->type == TYPE_UUID) {
        put_guid(out, value->uuid);
    } else if (value->type == TYPE_TIMESTAMP || value->type == TYPE_TIMESTAMPTZ) {
        put_time(out, value->integer);
    } else {
        buffer_append(out, value->bytes);
    }
    protobuf_close(out, place);
    return NULL;
}

const char *raytree_protobuf_write(struct raytree_job *job)
{
    const char *fault = NULL;
    size_t subtype = protobuf_open(job->out, CHANGE_SUBTYPE);
    size_t state = protobuf_open(job->out, SUBTYPE_STATE), count;
    for (size_t i = 0; !fault && i < job->model.count - RAYTREE_FIELD_COUNT; i++) {
        job->property = job->model.numbered[i];
        fault = raytree_put_each(job, put_value, &count);
    }
    protobuf_close(job->out, state);
    protobuf_close(job->out, subtype);
    for (size_t i = 0; !fault && i < RAYTREE_FIELD_COUNT; i++) {
        job->property = &job->model.properties[i];
        fault = raytree_put_each(job, put_value, &count);
    }
    return fault;
}

/* parts[n] is field n. */
static const char *take_parts(struct slice message, enum protobuf_wire wire, uint64_t *parts)
{
    const char *fault = NULL;
    for (struct protobuf_field field; message.size && !(fault = protobuf_take(&message, &field));) {
        if (field.number > PARTS_MAX)
            continue;
        if (field.wire != wire)
            return PROTOBUF_WRONG_WIRE;
        parts[field.number] = field.value;
    }
    return fault;
}

static const char *read_time(const uint64_t *parts, struct raytree_value *value)
{
    int64_t count = unzigzag(parts[1]), ticks;
    if (parts[2] == TIME_UNIT_EXTREME && (count == 1 || count == -1)) {
        value->type = TYPE_TIMESTAMP;
        value->integer = count == 1 ? TICKS_MAX : 0;
        return NULL;
    }
    if (parts[2] >= count_of(ticks_per_unit) ||
        __builtin_mul_overflow(count, ticks_per_unit[parts[2]], &ticks) || ticks < -TICKS_AT_1970 ||
        ticks > TICKS_MAX - TICKS_AT_1970)
        return FAULT_TIME_RANGE;
    if (parts[3] == TIME_KIND_UTC)
        value->type = TYPE_TIMESTAMPTZ;
    value->integer = TICKS_AT_1970 + ticks;
    return NULL;
}

static const char *read_decimal(const uint64_t *parts, char *text, struct raytree_value *value)
{
    if (parts[2] > UINT32_MAX || parts[3] / 2 > DECIMAL_SCALE_MAX)
        return "a malformed decimal";
    int scale = (int)parts[3] / 2;
    __uint128_t digits = (__uint128_t)parts[2] << 64 | parts[1];
    char *end = text + TEXT_BYTES_MAX, *at = end;
    for (int count = 0; digits || count <= scale; count++) {
        if (count && count == scale)
            *--at = '.';
        __uint128_t rest = digits >> 64 ? digits / 10 : (uint64_t)digits / 10;
        *--at = (char)('0' + (digits - rest * 10));
        digits = rest;
    }
    if (parts[3] % 2)
        *--at = '-';
    value->bytes = (struct slice){at, end - at};
    return NULL;
}

static void read_guid(const uint64_t *parts, char *text, struct raytree_value *value)
{
    char guid[sizeof(uuid_t)], uuid[sizeof(uuid_t)];
    store_le64(store_le64(guid, parts[1]), parts[2]);
    swap_guid(uuid, guid);
    uuid_unparse_lower((const uint8_t *)uuid, text);
    value->bytes = (struct slice){text, UUID_STR_LEN - 1};
}

/* The value may point into the scratch buffer. */
static const char *value_of(struct raytree_job *job, const struct protobuf_field *field,
                            struct raytree_value *value)
{
    enum value_type type = job->property->column.type;
    if (field->wire != wire_of(type))
        return PROTOBUF_WRONG_WIRE;
    *value = (struct raytree_value){.type = type, .bytes = field->bytes};
    if (field->wire == WIRE_FIXED32)
        value->real = float_of_bits(field->value);
    else /* which is also a double's bits */
        value->integer = type == TYPE_INTEGER ? (int32_t)field->value : (int64_t)field->value;
    if (type != TYPE_NUMERIC && type != TYPE_UUID && type != TYPE_TIMESTAMP &&
        type != TYPE_TIMESTAMPTZ)
        return NULL;

    uint64_t parts[PARTS_MAX + 1] = {0};
    char *text = buffer_reserve(&job->scratch, TEXT_BYTES_MAX);
    const char *fault =
        take_parts(field->bytes, type == TYPE_UUID ? WIRE_FIXED64 : WIRE_VARINT, parts);
    if (fault)
        return fault;
    if (type != TYPE_UUID)
        return type == TYPE_NUMERIC ? read_decimal(parts, text, value) : read_time(parts, value);
    read_guid(parts, text, value);
    return NULL;
}

static inline const char *read_value(struct raytree_job *job, const struct protobuf_field *field)
{
    struct raytree_value value;
    const char *fault = value_of(job, field, &value);
    return fault ? fault : raytree_json_append(job->out, &value);
}

static const char *read_packed(struct raytree_job *job, struct slice elements)
{
    struct protobuf_field field = {.wire = wire_of(job->property->column.type)};
    const char *fault = NULL;
    while (!fault && elements.size && !(fault = protobuf_take_value(&elements, &field)))
        fault = read_value(job, &field);
    return fault;
}

static const char *read_property(struct raytree_job *job)
{
    const struct column *column = &job->property->column;
    struct slice rest = raytree_text(job);
    buffer_append(job->out, buffer_slice(&job->property->json_key));
    if (!rest.data) {
        json_append_null(job->out);
        return NULL;
    }
    if (column->array)
        json_open(job->out, '[');
    const char *fault = NULL;
    for (struct protobuf_field field;
         !fault && rest.size && !(fault = protobuf_take(&rest, &field));)
        if (field.number == job->property->number)
            fault = column->array && field.wire == WIRE_BYTES && wire_of(column->type) != WIRE_BYTES
                        ? read_packed(job, field.bytes)
                        : read_value(job, &field);
    if (column->array)
        json_close(job->out, ']');
    return fault;
}

static const struct raytree_property *find(const struct raytree_model *model, uint32_t number)
{
    size_t low = 0, high = model->count - RAYTREE_FIELD_COUNT;
    if (number <= high && model->numbered[number - 1]->number == number)
        return model->numbered[number - 1];
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (model->numbered[middle]->number == number)
            return model->numbered[middle];
        if (model->numbered[middle]->number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

/* First finds each property's last field, or the stretch that holds all of an array's. */
static const char *read_state(struct raytree_job *job, struct slice rest)
{
    if (rest.size && !job->options->types)
        return "a state whose types protobuf does not tell; list them in raytree.types";
    memset(job->values, 0, job->model.count * sizeof *job->values);
    const char *fault = NULL;
    for (struct protobuf_field field; rest.size;) {
        const char *start = rest.data;
        if ((fault = protobuf_take(&rest, &field)))
            return fault;
        const struct raytree_property *property = find(&job->model, field.number);
        if (!property)
            continue;
        struct slice *stretch = &job->values[property - job->model.properties];
        if (!stretch->data || !property->column.array)
            stretch->data = start;
        stretch->size = rest.data - stretch->data;
    }
    json_open(job->out, '{');
    for (size_t i = RAYTREE_FIELD_COUNT; !fault && i < job->model.count; i++) {
        job->property = &job->model.properties[i];
        fault = read_property(job);
    }
    json_close(job->out, '}');
    return fault;
}

/* found[n] is the last field n, or has the number 0. */
static const char *find_fields(struct slice message, struct protobuf_field *found, uint32_t last)
{
    const char *fault = NULL;
    for (uint32_t number = 1; number <= last; number++)
        found[number].number = 0;
    for (struct protobuf_field field; message.size && !(fault = protobuf_take(&message, &field));)
        if (field.number <= last)
            found[field.number] = field;
    return fault || !found[last].number || found[last].wire == WIRE_BYTES ? fault
                                                                          : PROTOBUF_WRONG_WIRE;
}

const char *raytree_protobuf_read(struct raytree_job *job, struct slice body,
                                  struct raytree_value *fields)
{
    struct protobuf_field change[CHANGE_SUBTYPE + 1], subtype[SUBTYPE_STATE + 1];
    const char *fault = find_fields(body, change, CHANGE_SUBTYPE);
    if (fault || !change[CHANGE_SUBTYPE].number)
        return fault ? fault : "a message without field 9";
    if ((fault = find_fields(change[CHANGE_SUBTYPE].bytes, subtype, SUBTYPE_STATE)))
        return fault;
    if (subtype[SUBTYPE_STATE].number)
        fault = read_state(job, subtype[SUBTYPE_STATE].bytes);
    else
        json_append_null(job->out);
    /* Only the correlation id needs the scratch buffer, so it stays there. */
    for (size_t i = 0; !fault && i < RAYTREE_FIELD_COUNT; i++) {
        job->property = &job->model.properties[i];
        if (change[job->property->number].number)
            fault = value_of(job, &change[job->property->number], &fields[i]);
    }
    return fault;
}
