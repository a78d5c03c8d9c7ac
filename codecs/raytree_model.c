#include "codecs/raytree_model.h"

#include "base/units.h"
#include "codecs/number.h"
#include "codecs/protobuf.h"
#include "codecs/raytree_bodies.h"
#include "codecs/utf8.h"

static bool is_lower(char byte)
{
    return byte >= 'a' && byte <= 'z';
}

/* Undoes RayTree's snake case: order_i_d is OrderID. */
static char *property_name_of(const char *column)
{
    char *name = text_copy(column), *out = name;
    for (const char *in = column; *in; in++) {
        bool starts_word = in == column || in[-1] == '_';
        if (*in != '_' || !is_lower(in[1]) || in == column)
            *out++ = (char)(starts_word && is_lower(*in) ? *in - 'a' + 'A' : *in);
    }
    *out = '\0';
    return name;
}

/* Unlike setting_find, it tells Id from ID. */
static const char *override_of(const struct setting *map, const char *name)
{
    for (const struct setting *entry = map ? map->first : NULL; entry; entry = entry->next)
        if (strcmp(entry->name, name) == 0)
            return entry->value;
    return NULL;
}

/* Takes the name. */
static void add(struct raytree_model *model, const struct column *column, const char *name)
{
    model->properties = reallocate(model->properties, ++model->count * sizeof *model->properties);
    struct raytree_property *property = &model->properties[model->count - 1];
    *property = (struct raytree_property){.column = *column, .name = slice_of(name)};
    raytree_json_append_key(&property->json_key, property->name);
}

static void add_fields(struct raytree_model *model)
{
    *model = (struct raytree_model){0};
    for (size_t i = 0; i < RAYTREE_FIELD_COUNT; i++) {
        add(model, &raytree_fields[i], property_name_of(raytree_fields[i].name));
        model->properties[i].number = i + 1;
    }
    model->properties[RAYTREE_CHANGE_TYPE].column.type = TYPE_INTEGER; /* an enum */
}

/* In .NET's cultures _ comes before digits, and digits before letters of either case. */
static int weight_of(char byte)
{
    return byte == '_' ? 1 : is_lower(byte) ? byte - 'a' + 'A' : (uint8_t)byte;
}

static bool sorts_before(const char *a, const char *b, enum raytree_sort sort)
{
    if (sort == RAYTREE_SORT_ORDINAL)
        return strcmp(a, b) < 0;
    for (size_t i = 0; a[i] || b[i]; i++)
        if (weight_of(a[i]) != weight_of(b[i]))
            return weight_of(a[i]) < weight_of(b[i]);
    return strcmp(a, b) > 0; /* lower case wins a tie */
}

uint32_t raytree_field_number(const char *text)
{
    struct decimal decimal;
    bool whole = text && decimal_parse(slice_of(text), &decimal) && decimal.integer;
    return whole && !decimal.negative && decimal.digits <= PROTOBUF_NUMBER_MAX ? decimal.digits : 0;
}

static bool is_given(const struct setting *field_numbers, uint32_t number)
{
    for (struct setting *entry = field_numbers ? field_numbers->first : NULL; entry;
         entry = entry->next)
        if (raytree_field_number(entry->value) == number)
            return true;
    return false;
}

static bool precedes(const char *other, const char *name, const struct raytree_options *options)
{
    return sorts_before(other, name, options->sort) && !override_of(options->field_numbers, other);
}

/* Properties that were given no number share the remaining ones, in the order of their names. */
static uint32_t number_of(const struct raytree_model *model, const char *name,
                          const struct raytree_options *options)
{
    const char *given = override_of(options->field_numbers, name);
    if (given)
        return raytree_field_number(given);
    size_t rank = 1;
    for (size_t i = RAYTREE_FIELD_COUNT; i < model->count; i++)
        rank += precedes(model->properties[i].name.data, name, options);
    if (options->unmapped)
        setting_for_each (other, options->unmapped)
            rank += precedes(other->value, name, options);
    uint32_t number = 0;
    while (rank)
        rank -= !is_given(options->field_numbers, ++number);
    return number;
}

static int by_number(const void *a, const void *b)
{
    const struct raytree_property *const *first = a, *const *second = b;
    return (int)(*first)->number - (int)(*second)->number;
}

static const struct raytree_property *find(const struct raytree_model *model, const char *name)
{
    for (size_t i = RAYTREE_FIELD_COUNT; i < model->count; i++)
        if (strcmp(model->properties[i].name.data, name) == 0)
            return &model->properties[i];
    return NULL;
}

static bool check_names(const struct raytree_model *model, const struct raytree_options *options,
                        struct error *error)
{
    for (size_t i = RAYTREE_FIELD_COUNT; i < model->count; i++) {
        const struct raytree_property *property = &model->properties[i];
        const struct raytree_property *first = find(model, property->name.data);
        if (first != property)
            return fail(error,
                        "columns %s and %s are both property %s; name them in raytree.properties",
                        first->column.name, property->column.name, property->name.data);
        if (!utf8_is_valid(property->name))
            return fail(error, "the name of column %s is not UTF-8", property->column.name);
    }
    if (options->unmapped)
        setting_for_each (name, options->unmapped)
            if (find(model, name->value))
                return fail(error, "%s: property %s has a column", name->origin, name->value);
    return true;
}

static bool finish(struct raytree_model *model, const struct raytree_options *options,
                   struct error *error)
{
    if (!check_names(model, options, error)) {
        raytree_model_free(model);
        return false;
    }
    size_t count = model->count - RAYTREE_FIELD_COUNT;
    model->numbered = allocate((count + 1) * sizeof *model->numbered);
    for (size_t i = 0; i < count; i++) {
        struct raytree_property *property = &model->properties[RAYTREE_FIELD_COUNT + i];
        property->number = number_of(model, property->name.data, options);
        model->numbered[i] = property;
    }
    qsort(model->numbered, count, sizeof *model->numbered, by_number);
    return true;
}

/* This is no error, since a parked record may be older than a column. */
static void warn_of_unused(const struct raytree_model *model, const struct raytree_options *options,
                           const struct log *log)
{
    for (struct setting *entry = options->properties ? options->properties->first : NULL; entry;
         entry = entry->next) {
        const struct raytree_property *property = find(model, entry->value);
        if (!property || strcmp(property->column.name, entry->name) != 0)
            log_warning(log, "%s: the event has no column %s", entry->origin, entry->name);
    }
    for (struct setting *entry = options->field_numbers ? options->field_numbers->first : NULL;
         entry; entry = entry->next)
        if (!find(model, entry->name))
            log_warning(log, "%s: the event has no property %s", entry->origin, entry->name);
}

bool raytree_model_of_heading(struct raytree_model *model, const struct raytree_heading *heading,
                              const struct raytree_options *options, const struct log *log,
                              struct error *error)
{
    add_fields(model);
    for (size_t i = 0; i < heading->count; i++) {
        const struct column *column = &heading->columns[i];
        const char *given = override_of(options->properties, column->name);
        add(model, column,
            given ? text_copy(given) : property_name_of(column->name + heading->prefix_size));
    }
    if (log)
        warn_of_unused(model, options, log);
    return finish(model, options, error);
}

bool raytree_model_of_types(struct raytree_model *model, const struct raytree_options *options,
                            struct error *error)
{
    add_fields(model);
    for (struct setting *entry = options->types ? options->types->first : NULL; entry;
         entry = entry->next) {
        struct column column = {0};
        memcpy(column.name, entry->name, MIN(strlen(entry->name), COLUMN_NAME_BYTES_MAX));
        invariant(raytree_type_parse(slice_of(entry->value), &column));
        add(model, &column, text_copy(entry->name));
    }
    return finish(model, options, error);
}

void raytree_model_free(struct raytree_model *model)
{
    for (size_t i = 0; i < model->count; i++) {
        free((char *)model->properties[i].name.data);
        buffer_free(&model->properties[i].json_key);
    }
    free(model->properties);
    free(model->numbered);
    *model = (struct raytree_model){0};
}
