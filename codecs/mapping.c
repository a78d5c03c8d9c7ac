#include "codecs/mapping.h"

#include <ctype.h>

struct mapping_settings {
    struct setting *roles[ROLE_COUNT];
    struct setting *fields[MAPPED_COUNT];
    struct setting *fragments[FRAGMENT_COUNT];
    struct setting *state;
    struct setting *headers;
};

#define TEXT(text, field)                                                                          \
    {                                                                                              \
        .name = (text), .kind = OPTION_TEXT, .offset = offsetof(struct mapping_settings, field)    \
    }

static const struct option_spec mapping_options[] = {
    TEXT("id", roles[ROLE_ID]),
    TEXT("order", roles[ROLE_ORDER]),
    TEXT("message_id", fields[MAPPED_MESSAGE_ID]),
    TEXT("topic", fields[MAPPED_TOPIC]),
    TEXT("key", fields[MAPPED_KEY]),
    TEXT("type", fields[MAPPED_TYPE]),
    TEXT("time", roles[ROLE_TIME]),
    TEXT("payload", roles[ROLE_PAYLOAD]),
    TEXT("payload_bytes", roles[ROLE_PAYLOAD_BYTES]),
    TEXT("state", state),
    {.name = "headers", .kind = OPTION_TREE, .offset = offsetof(struct mapping_settings, headers)},
    TEXT("headers_from", roles[ROLE_HEADERS]),
    TEXT("pending", fragments[FRAGMENT_PENDING]),
    TEXT("mark", fragments[FRAGMENT_MARK]),
    TEXT("mark_parked", fragments[FRAGMENT_MARK_PARKED]),
    TEXT("delivered", fragments[FRAGMENT_DELIVERED]),
    TEXT("delivered_at", roles[ROLE_DELIVERED_AT]),
    {0},
};

struct naming {
    struct mapping *mapping;
    const struct setting *setting;
};

/* An empty value takes back what a layout has set. */
static const struct setting *given(const struct setting *setting)
{
    return setting && *setting->value ? setting : NULL;
}

static int add_name(void *context, struct slice text, struct error *error)
{
    const struct naming *naming = context;
    struct mapping *mapping = naming->mapping;
    bool optional = text.size && text.data[text.size - 1] == '?';
    text.size -= optional;
    size_t i = 0;
    while (i < mapping->name_count && !slice_equal(slice_of(mapping->names[i].text), text))
        i++;
    if (text.size == 0 || text.size > COLUMN_NAME_BYTES_MAX) {
        error_set(error, true, "expected a column's name");
        return NO_COLUMN;
    }
    if (i == MAPPING_NAMES_MAX) {
        error_set(error, true, "the mapping names more than %d columns", MAPPING_NAMES_MAX);
        return NO_COLUMN;
    }
    if (i == mapping->name_count)
        mapping->names[mapping->name_count++] =
            (struct mapped_name){slice_copy(text), optional, naming->setting};
    mapping->names[i].optional &= optional;
    return (int)i;
}

static bool parse_column(struct mapping *mapping, const struct setting *setting, int *name,
                         struct error *error)
{
    *name = NO_COLUMN;
    if (!given(setting))
        return true;
    *name = add_name(&(struct naming){mapping, setting}, slice_of(setting->value), error);
    return *name != NO_COLUMN || setting_blame(setting, error);
}

static bool parse_value(struct mapping *mapping, const struct setting *setting,
                        struct mapped_value *value, struct error *error)
{
    struct slice text = slice_of(setting ? setting->value : ""), inner;
    value->name = NO_COLUMN;
    if (slice_after(text, SLICE("typeof("), &inner) && text.data[text.size - 1] == ')') {
        value->type_only = true;
        inner.size--;
        /* A constant or a template is text. */
        if (*inner.data == '\'' || strchr(inner.data, '{'))
            return true;
        value->name = add_name(&(struct naming){mapping, setting}, inner, error);
        return value->name != NO_COLUMN || setting_blame(setting, error);
    }
    if (text.size >= 2 && text.data[0] == '\'' && text.data[text.size - 1] == '\'') {
        value->constant = (struct slice){text.data + 1, text.size - 2};
        return true;
    }
    if (!strchr(text.data, '{'))
        return parse_column(mapping, setting, &value->name, error);
    value->text =
        template_parse_over_columns(text.data, add_name, &(struct naming){mapping, setting}, error);
    return value->text || setting_blame(setting, error);
}

static bool parse_headers(struct mapping *mapping, const struct setting *map, struct error *error)
{
    if (map && map->kind != SETTING_MAP)
        return setting_fail(map, error,
                            "expected lines of HEADER: COLUMN; for one column that holds them all "
                            "as JSON, use headers_from");
    for (const struct setting *item = map ? map->first : NULL; item; item = item->next) {
        if (item->kind != SETTING_VALUE)
            return setting_fail(item, error,
                                "expected a column; put quotes around a value that starts with {");
        if (mapping->header_count == MAPPING_HEADERS_MAX)
            return setting_fail(item, error, "there are more than %d headers", MAPPING_HEADERS_MAX);
        struct mapped_header *header = &mapping->headers[mapping->header_count++];
        header->name = slice_of(item->name);
        if (!parse_value(mapping, item, &header->value, error))
            return false;
    }
    return true;
}

static bool parse(struct mapping *mapping, const struct setting *columns, struct error *error)
{
    struct mapping_settings settings = {0};
    if (columns->kind != SETTING_MAP)
        return setting_fail(columns, error, "expected lines such as topic: COLUMN");
    if (!option_read(mapping_options, columns, &settings, error) ||
        !option_check_known(columns, (const struct option_spec *[]){mapping_options, NULL}, error))
        return false;
    for (int i = 0; i < ROLE_COUNT; i++)
        if (!parse_column(mapping, settings.roles[i], &mapping->roles[i], error))
            return false;
    for (int i = 0; i < MAPPED_COUNT; i++)
        if (!parse_value(mapping, settings.fields[i], &mapping->fields[i], error))
            return false;
    for (int i = 0; i < FRAGMENT_COUNT; i++)
        mapping->fragments[i] = given(settings.fragments[i]);
    for (int i = ROLE_ID; i <= ROLE_ORDER; i++)
        if (mapping->roles[i] != NO_COLUMN && mapping->names[mapping->roles[i]].optional)
            return setting_fail(settings.roles[i], error, "this column cannot be optional");
    if (!given(settings.fields[MAPPED_TOPIC]))
        return setting_fail(columns, error,
                            "topic is missing; name a column, or a constant such as \"'orders'\"");
    if (given(settings.state) && given(settings.roles[ROLE_PAYLOAD]))
        return setting_fail(settings.state, error, "it takes the place of payload; give only one");
    if (mapping->roles[ROLE_DELIVERED_AT] == NO_COLUMN)
        mapping->roles[ROLE_DELIVERED_AT] = mapping->roles[ROLE_TIME];
    mapping->state_prefix = given(settings.state) ? settings.state->value : NULL;
    return parse_headers(mapping, settings.headers, error);
}

struct mapping *mapping_parse(const struct setting *columns, struct error *error)
{
    struct mapping *mapping = allocate(sizeof *mapping);
    if (parse(mapping, columns, error))
        return mapping;
    mapping_free(mapping);
    return NULL;
}

void mapping_free(struct mapping *mapping)
{
    if (!mapping)
        return;
    for (size_t i = 0; i < mapping->name_count; i++)
        free(mapping->names[i].text);
    for (int i = 0; i < MAPPED_COUNT; i++)
        template_free(mapping->fields[i].text);
    for (size_t i = 0; i < mapping->header_count; i++)
        template_free(mapping->headers[i].value.text);
    free(mapping);
}

static bool is_alike(const char *column, struct slice name)
{
    for (size_t i = 0; i < name.size; i++) {
        column += strspn(column, "_");
        if (name.data[i] == '_')
            continue;
        if (!*column || tolower((unsigned char)*column++) != tolower((unsigned char)name.data[i]))
            return false;
    }
    return !column[strspn(column, "_")];
}

int column_find(const struct column *columns, size_t count, struct slice name)
{
    int alike = NO_COLUMN;
    for (size_t i = 0; i < count; i++) {
        if (slice_equal((struct slice){columns[i].name, strlen(columns[i].name)}, name))
            return (int)i;
        if (alike == NO_COLUMN && is_alike(columns[i].name, name))
            alike = (int)i;
    }
    return alike;
}
