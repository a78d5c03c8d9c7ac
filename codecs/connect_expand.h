/* Debezium's expansion of a JSON payload. It infers a schema from the text, and writes the payload
 * anew by that schema: members that are null or empty arrays are left out, and the objects of one
 * array all get the same members. */
#pragma once

#include "codecs/connect.h"

struct expansion_options {
    bool keep_nulls;
    bool keep_empty_arrays;
};

struct expansion {
    struct expansion_options options;
    struct slice text;
    struct inferred *nodes; /* the first is the root */
    size_t node_count;
    struct inferred **index; /* of members, by their object and name */
    size_t index_mask;
    char *names; /* room for those with escapes */
    size_t size_max;
};

/* Returns false where Debezium sends the text as a string: it is no JSON object, or an array mixes
 * types. The expansion lives in `memory`, which must be empty. */
bool expansion_infer(struct expansion *expansion, struct expansion_options options,
                     struct slice text, struct buffer *memory);
/* As connect_open_schema and connect_append_json. */
const char *expansion_open_schema(struct expansion *expansion, struct buffer *out,
                                  struct slice name);
const char *expansion_append_json(struct expansion *expansion, struct buffer *out);
