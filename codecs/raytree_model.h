/* What .NET's reflection would tell of a change and its entity: the properties' names, types and
 * protobuf field numbers. A writer derives it from a record's heading, a reader from `types`. */
#pragma once

#include "codecs/raytree_forms.h"
#include "codecs/raytree_record.h"

struct raytree_property {
    struct column column;
    struct slice name;      /* UnitPrice */
    struct buffer json_key; /* "unitPrice": */
    uint32_t number;
};

struct raytree_model {
    /* The fields of the change, then the entity's properties in the order of declaration. */
    struct raytree_property *properties;
    size_t count;
    /* The entity's properties, in the order of their numbers. */
    const struct raytree_property **numbered;
};

/* The log may be null. */
bool raytree_model_of_heading(struct raytree_model *model, const struct raytree_heading *heading,
                              const struct raytree_options *options, const struct log *log,
                              struct error *error);
bool raytree_model_of_types(struct raytree_model *model, const struct raytree_options *options,
                            struct error *error);
void raytree_model_free(struct raytree_model *model);

/* Returns 0 if the text is no field number. */
uint32_t raytree_field_number(const char *text);
