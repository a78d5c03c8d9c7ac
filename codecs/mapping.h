/* How a table's columns make an event, as written under `columns:`. It knows columns by name only;
 * binding.h applies it to a table. A parsed mapping is immutable. */
#pragma once

#include "base/option.h"
#include "codecs/column.h"
#include "engine/template.h"

enum {
    MAPPING_NAMES_MAX = 128,
    MAPPING_HEADERS_MAX = 64,
    NO_COLUMN = -1,
};

/* What a whole column can be for. */
enum role {
    ROLE_ID,
    ROLE_ORDER,
    ROLE_TIME,
    ROLE_DELIVERED_AT,
    ROLE_PAYLOAD,
    ROLE_PAYLOAD_BYTES,
    ROLE_HEADERS,
    ROLE_COUNT,
};

enum mapped_field {
    MAPPED_MESSAGE_ID,
    MAPPED_TOPIC,
    MAPPED_KEY,
    MAPPED_TYPE,
    MAPPED_COUNT,
};

/* SQL, in which {name} is a column. */
enum fragment {
    FRAGMENT_PENDING,
    FRAGMENT_MARK,
    FRAGMENT_MARK_PARKED,
    FRAGMENT_DELIVERED,
    FRAGMENT_COUNT,
};

struct mapped_name {
    char *text;
    bool optional;
    const struct setting *setting; /* that named it */
};

/* One column, a constant, a template, or else always null. */
struct mapped_value {
    int name; /* an index into the names, or NO_COLUMN */
    struct slice constant;
    struct text_template *text;
    bool type_only; /* typeof(...): it gives column_type_text instead of the value */
};

struct mapped_header {
    struct slice name;
    struct mapped_value value;
};

struct mapping {
    struct mapped_name names[MAPPING_NAMES_MAX];
    size_t name_count;
    int roles[ROLE_COUNT]; /* indexes into the names, or NO_COLUMN */
    struct mapped_value fields[MAPPED_COUNT];
    struct mapped_header headers[MAPPING_HEADERS_MAX];
    size_t header_count;
    const char *state_prefix;
    const struct setting *fragments[FRAGMENT_COUNT];
};

/* The settings must outlast the mapping. */
struct mapping *mapping_parse(const struct setting *columns, struct error *error);
void mapping_free(struct mapping *mapping);

/* Null if nothing has that role. */
static inline const char *mapping_name(const struct mapping *mapping, enum role role)
{
    return mapping->roles[role] == NO_COLUMN ? NULL : mapping->names[mapping->roles[role]].text;
}

/* The column of just that name, or else the first that differs only in case and underscores. */
int column_find(const struct column *columns, size_t count, struct slice name);
