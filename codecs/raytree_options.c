#include "codecs/raytree_model.h"

#define FIELD(name) offsetof(struct raytree_options, name)

const struct option_spec raytree_option_table[] = {
    {.name = "generation",
     .kind = OPTION_CHOICE,
     .offset = FIELD(generation),
     .fallback = "new",
     .choices = "new|old",
     .help = "which of RayTree's MessagePack and LZ4 formats to write"},
    {.name = "type_name",
     .kind = OPTION_TEXT,
     .offset = FIELD(type_name),
     .help = "the .NET type that the old MessagePack format names"},
    {.name = "properties",
     .kind = OPTION_TREE,
     .offset = FIELD(properties),
     .help = "property names by column, where the column's name does not tell"},
    {.name = "sort",
     .kind = OPTION_CHOICE,
     .offset = FIELD(sort),
     .fallback = "culture",
     .choices = "culture|ordinal",
     .help = "the order of names that gives protobuf's field numbers"},
    {.name = "unmapped",
     .kind = OPTION_TREE,
     .offset = FIELD(unmapped),
     .help = "properties that have no column but take a field number"},
    {.name = "field_numbers",
     .kind = OPTION_TREE,
     .offset = FIELD(field_numbers),
     .help = "protobuf's field numbers by property"},
    {.name = "types",
     .kind = OPTION_TREE,
     .offset = FIELD(types),
     .help = "column types by property, for reading"},
    {0},
};

static bool is_value(const struct setting *setting)
{
    return setting->kind == SETTING_VALUE && *setting->value;
}

/* `noun` says what the values are. With `unique`, no two may be the same. */
static bool check_map(const struct setting *map, const char *noun, bool unique,
                      bool (*valid)(const char *text), struct error *error)
{
    if (map && map->kind != SETTING_MAP)
        return setting_fail(map, error, "expected a map, whose values are each %s", noun);
    for (const struct setting *entry = map ? map->first : NULL; entry; entry = entry->next) {
        if (!is_value(entry) || (valid && !valid(entry->value)))
            return setting_fail(entry, error, "expected %s", noun);
        for (const struct setting *other = map->first; unique && other != entry;
             other = other->next)
            if (strcmp(other->value, entry->value) == 0)
                return setting_fail(entry, error, "%s is also given to %s", entry->value,
                                    other->name);
    }
    return true;
}

/* One spelling for each number, so that equal texts find all duplicates. */
static bool is_field_number(const char *text)
{
    return *text >= '1' && *text <= '9' && raytree_field_number(text);
}

static bool is_type(const char *text)
{
    return raytree_type_parse(slice_of(text), &(struct column){0});
}

bool raytree_options_check(const struct raytree_options *options, enum serializer_kind kind,
                           struct error *error)
{
    if (!check_map(options->properties, "a property name", true, NULL, error) ||
        !check_map(options->field_numbers, "a field number from 1 to 536870911", true,
                   is_field_number, error) ||
        !check_map(options->types, "a type such as text, integer, numeric or uuid[]", false,
                   is_type, error))
        return false;
    if (options->unmapped)
        setting_for_each (name, options->unmapped)
            if (!is_value(name))
                return setting_fail(name, error, "expected a list of property names");
    struct raytree_model model;
    bool valid = raytree_model_of_types(&model, options, error);
    raytree_model_free(&model);
    if (valid && kind == SERIALIZER_MSGPACK && options->generation == RAYTREE_OLD &&
        !options->type_name)
        valid = fail(error, "RayTree's old MessagePack format needs raytree.type_name: copy "
                            "RayTree.Core.Models.EntityChange`1[[...]], ... from a message");
    if (!valid)
        error->misuse = true;
    return valid || (options->map && setting_blame(options->map, error));
}
