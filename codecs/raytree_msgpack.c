/* RayTree's MessagePack: MessagePack-CSharp's contractless form, or in the old generation its
 * typeless one. */
#include "codecs/json_reader.h"
#include "codecs/msgpack.h"
#include "codecs/raytree_bodies.h"

#define STATE_KEY SLICE("State")
/* The old generation has DateTime.ToBinary: ticks, under two bits for the kind. */
#define KIND_UTC (INT64_C(1) << 62)

enum {
    TYPELESS_EXTENSION = 100,
};

static void put_integer(struct raytree_job *job, int64_t integer, int size)
{
    const struct column *column = &job->property->column;
    if (job->options->generation == RAYTREE_OLD && (column->array || column->nullable))
        msgpack_append_fixed(job->out, integer, size);
    else
        msgpack_append_signed(job->out, integer);
}

static void put_time(struct raytree_job *job, int64_t ticks, bool utc)
{
    if (job->options->generation == RAYTREE_OLD)
        msgpack_append_signed(job->out, ticks | (utc ? KIND_UTC : 0));
    else
        msgpack_append_time(job->out, seconds_of_ticks(ticks), nanoseconds_of_ticks(ticks));
}

static const char *put_value(struct raytree_job *job, const struct raytree_value *value)
{
    if (value->null) {
        msgpack_append_nil(job->out);
        return NULL;
    }
    switch (value->type) {
    case TYPE_BOOLEAN:
        msgpack_append_boolean(job->out, value->integer);
        break;
    case TYPE_SMALLINT:
        put_integer(job, value->integer, sizeof(int16_t));
        break;
    case TYPE_INTEGER:
        put_integer(job, value->integer, sizeof(int32_t));
        break;
    case TYPE_BIGINT:
        put_integer(job, value->integer, sizeof(int64_t));
        break;
    case TYPE_REAL:
        msgpack_append_float(job->out, (float)value->real);
        break;
    case TYPE_DOUBLE:
        msgpack_append_double(job->out, value->real);
        break;
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        put_time(job, value->integer, value->type == TYPE_TIMESTAMPTZ);
        break;
    case TYPE_BYTEA:
        msgpack_append_binary(job->out, value->bytes);
        break;
    default:
        msgpack_append_string(job->out, value->bytes);
    }
    return NULL;
}

/* The map is left with room in its count for `more` entries. */
static const char *put_map(struct raytree_job *job, size_t first, size_t end, size_t more)
{
    const char *fault = NULL;
    msgpack_close_map(job->out, msgpack_open(job->out), end - first + more);
    for (size_t i = first, count; !fault && i < end; i++) {
        job->property = &job->model.properties[i];
        msgpack_append_string(job->out, job->property->name);
        bool array = raytree_has_elements(job);
        size_t place = array ? msgpack_open(job->out) : 0;
        count = 0;
        fault = raytree_put_each(job, put_value, &count);
        if (array)
            msgpack_close_array(job->out, place, count);
    }
    return fault;
}

const char *raytree_msgpack_write(struct raytree_job *job)
{
    bool old = job->options->generation == RAYTREE_OLD;
    size_t place = old ? msgpack_open(job->out) : 0;
    if (old)
        msgpack_append_string(job->out, slice_of(job->options->type_name->value));
    const char *fault = put_map(job, 0, RAYTREE_FIELD_COUNT, 1);
    msgpack_append_string(job->out, STATE_KEY);
    if (!fault)
        fault = put_map(job, RAYTREE_FIELD_COUNT, job->model.count, 0);
    if (old)
        msgpack_close_extension(job->out, place, TYPELESS_EXTENSION);
    return fault;
}

/* Only the declared type can tell a decimal from a string, and old ticks from an integer. */
static inline const char *value_of(const struct msgpack_item *item, enum value_type declared,
                                   struct raytree_value *value)
{
    static const enum value_type types[] = {
        [MSGPACK_BOOLEAN] = TYPE_BOOLEAN,  [MSGPACK_SIGNED] = TYPE_BIGINT,
        [MSGPACK_FLOAT] = TYPE_REAL,       [MSGPACK_DOUBLE] = TYPE_DOUBLE,
        [MSGPACK_STRING] = TYPE_TEXT,      [MSGPACK_BINARY] = TYPE_BYTEA,
        [MSGPACK_TIME] = TYPE_TIMESTAMPTZ,
    };
    if (item->kind == MSGPACK_UNSIGNED || item->kind >= MSGPACK_EXTENSION)
        return item->kind == MSGPACK_EXTENSION ? MSGPACK_UNKNOWN_EXTENSION
                                               : "a value of the wrong type";
    *value = (struct raytree_value){.type = types[item->kind],
                                    .null = item->kind == MSGPACK_NIL,
                                    .bytes = item->bytes,
                                    .integer = item->integer};
    if (item->kind == MSGPACK_STRING && declared == TYPE_NUMERIC) {
        value->type = TYPE_NUMERIC;
    } else if (item->kind == MSGPACK_SIGNED &&
               (declared == TYPE_TIMESTAMP || declared == TYPE_TIMESTAMPTZ)) {
        value->type = item->large >= KIND_UTC ? TYPE_TIMESTAMPTZ : TYPE_TIMESTAMP;
        value->integer = (int64_t)(item->large % KIND_UTC);
    } else if (item->kind == MSGPACK_TIME) {
        if (item->integer < seconds_of_ticks(0) || item->integer > seconds_of_ticks(TICKS_MAX))
            return FAULT_TIME_RANGE;
        value->type = declared == TYPE_TIMESTAMP ? declared : TYPE_TIMESTAMPTZ;
        value->integer = TICKS_AT_1970 + item->integer * TICKS_PER_SECOND + item->nanoseconds / 100;
    }
    return NULL;
}

/* Starts at a guess, since keys mostly come in the order of declaration. */
static const struct raytree_property *find(const struct raytree_property *properties, size_t count,
                                           size_t guess, struct slice name)
{
    if (guess < count && slice_equal(properties[guess].name, name))
        return &properties[guess];
    for (size_t i = 0; i < count; i++)
        if (slice_equal(properties[i].name, name))
            return &properties[i];
    return NULL;
}

static const char *take_key(struct slice *rest, struct slice *name)
{
    struct msgpack_item item = {0};
    const char *fault = msgpack_take(rest, &item);
    *name = item.bytes;
    return fault || item.kind == MSGPACK_STRING ? fault : MSGPACK_KEY_NOT_STRING;
}

static const char *read_value(struct raytree_job *job, struct slice *rest, enum value_type declared,
                              int depth);

static const char *read_members(struct raytree_job *job, struct slice *rest, size_t count,
                                int depth)
{
    /* Only the state's own properties have declared types. */
    size_t known = depth == 1 ? job->model.count - RAYTREE_FIELD_COUNT : 0;
    const char *fault = NULL;
    struct slice name;
    for (size_t i = 0; !fault && i < count && !(fault = take_key(rest, &name)); i++) {
        const struct raytree_property *property =
            find(job->model.properties + RAYTREE_FIELD_COUNT, known, i, name);
        if (property)
            buffer_append(job->out, buffer_slice(&property->json_key));
        else if ((fault = raytree_json_append_key(job->out, name)))
            break;
        if ((fault = read_value(job, rest, property ? property->column.type : TYPE_TEXT, depth)))
            job->property = property;
    }
    return fault;
}

static const char *read_value(struct raytree_job *job, struct slice *rest, enum value_type declared,
                              int depth)
{
    struct msgpack_item item = {0};
    struct raytree_value value;
    const char *fault = msgpack_take(rest, &item);
    if (fault)
        return fault;
    if (item.kind == MSGPACK_UNSIGNED) {
        json_append_unsigned(job->out, item.large);
        return NULL;
    }
    if (item.kind < MSGPACK_ARRAY)
        return (fault = value_of(&item, declared, &value)) ? fault
                                                           : raytree_json_append(job->out, &value);
    if (++depth >= JSON_DEPTH_MAX)
        return JSON_TOO_DEEP;
    json_open(job->out, item.kind == MSGPACK_MAP ? '{' : '[');
    if (item.kind == MSGPACK_MAP)
        fault = read_members(job, rest, item.count, depth);
    for (size_t i = 0; item.kind == MSGPACK_ARRAY && !fault && i < item.count; i++)
        fault = read_value(job, rest, declared, depth);
    json_close(job->out, item.kind == MSGPACK_MAP ? '}' : ']');
    return fault;
}

/* Takes the old generation's wrapper off, if it is there. */
static const char *open_change(struct slice *rest, size_t *count)
{
    struct msgpack_item item = {0};
    const char *fault = msgpack_take(rest, &item);
    if (!fault && item.kind == MSGPACK_EXTENSION && item.integer == TYPELESS_EXTENSION) {
        if (rest->size)
            return MSGPACK_TRAILING_BYTES;
        *rest = item.bytes;
        if (!(fault = take_key(rest, &item.bytes))) /* the type's name */
            fault = msgpack_take(rest, &item);
    }
    *count = item.count;
    return fault || item.kind == MSGPACK_MAP ? fault : "something other than a map";
}

const char *raytree_msgpack_read(struct raytree_job *job, struct slice body,
                                 struct raytree_value *fields)
{
    size_t count, start = job->out->size;
    struct slice name;
    const char *fault = open_change(&body, &count);
    for (size_t i = 0; !fault && i < count && !(fault = take_key(&body, &name)); i++) {
        const struct raytree_property *field =
            find(job->model.properties, RAYTREE_FIELD_COUNT, i, name);
        if (field) {
            struct msgpack_item item = {0};
            if ((fault = msgpack_take(&body, &item)) ||
                (fault = value_of(&item, field->column.type, &fields[field->number - 1])))
                job->property = field;
            continue;
        }
        size_t size = job->out->size;
        fault = read_value(job, &body, TYPE_TEXT, 0);
        if (size > start || !slice_equal(name, STATE_KEY))
            job->out->size = size;
    }
    if (!fault && body.size)
        return MSGPACK_TRAILING_BYTES;
    return fault || job->out->size > start ? fault : "a map without State";
}
