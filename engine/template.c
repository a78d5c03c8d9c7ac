#include "engine/template.h"

#include <ctype.h>

#include "base/buffer.h"
#include "engine/export.h"

enum {
    PARTS_MAX = 32,
    FILTERS_MAX = 8,
};

enum field {
    FIELD_LITERAL,
    FIELD_TOPIC,
    FIELD_KEY,
    FIELD_TYPE,
    FIELD_ID,
    FIELD_HEADER,
    FIELD_COLUMN,
};

enum filter_kind {
    FILTER_BEFORE,
    FILTER_AFTER,
    FILTER_OR,
    FILTER_LOWER,
    FILTER_NONEMPTY,
};

#define HEADER_PREFIX "header."

static const char *const field_names[] = {
    [FIELD_TOPIC] = "topic", [FIELD_KEY] = "key", [FIELD_TYPE] = "type", [FIELD_ID] = "id"};
static const char *const filter_names[] = {[FILTER_BEFORE] = "before",
                                           [FILTER_AFTER] = "after",
                                           [FILTER_OR] = "or",
                                           [FILTER_LOWER] = "lower",
                                           [FILTER_NONEMPTY] = "nonempty"};

struct filter {
    enum filter_kind kind;
    struct slice argument;
};

struct part {
    enum field field;
    struct slice text; /* the literal, or the field's name */
    int column;
    size_t filter_count;
    struct filter filters[FILTERS_MAX];
};

struct text_template {
    char *source;   /* the parts point into it */
    char *constant; /* null if there are placeholders */
    struct selector selector;
    size_t part_count;
    struct part parts[PARTS_MAX];
};

static int find_name(const char *const *names, size_t count, struct slice name)
{
    for (size_t i = 0; i < count; i++)
        if (names[i] && strlen(names[i]) == name.size &&
            strncasecmp(names[i], name.data, name.size) == 0)
            return (int)i;
    return -1;
}

/* Takes the text up to one of `stops`, without the spaces around it. */
static struct slice take_word(const char **cursor, const char *stops)
{
    *cursor += strspn(*cursor, " ");
    struct slice word = {*cursor, strcspn(*cursor, stops)};
    *cursor += word.size;
    while (word.size && word.data[word.size - 1] == ' ')
        word.size--;
    return word;
}

static bool parse_filter(struct filter *filter, const char **cursor, struct error *error)
{
    struct slice name = take_word(cursor, "(|}");
    int kind = find_name(filter_names, count_of(filter_names), name);
    if (kind < 0)
        return fail(
            error,
            "unknown filter \"%.*s\"; use before(TEXT), after(TEXT), or(TEXT), lower or nonempty",
            SLICE_SHOWN(name));
    filter->kind = kind;
    if (kind == FILTER_LOWER || kind == FILTER_NONEMPTY)
        return true;
    const char *end = **cursor == '(' ? strchr(*cursor, ')') : NULL;
    if (!end || (end == *cursor + 1 && kind != FILTER_OR))
        return fail(error, "the filter needs its text in parentheses, as in %s(:)",
                    filter_names[kind]);
    filter->argument = (struct slice){*cursor + 1, end - *cursor - 1};
    *cursor = end + 1 + strspn(end + 1, " ");
    return true;
}

struct column_finder {
    int (*find)(void *context, struct slice name, struct error *error);
    void *context;
};

static bool parse_field(struct part *part, const struct column_finder *finder, struct error *error)
{
    if (finder->find) {
        part->field = FIELD_COLUMN;
        part->column = finder->find(finder->context, part->text, error);
        return part->column >= 0;
    }
    int field = find_name(field_names, count_of(field_names), part->text);
    size_t prefix = strlen(HEADER_PREFIX);
    if (part->text.size > prefix && strncasecmp(part->text.data, HEADER_PREFIX, prefix) == 0)
        field = FIELD_HEADER;
    if (field < 0)
        return fail(error, "unknown field \"%.*s\"; use topic, key, type, id or header.NAME",
                    SLICE_SHOWN(part->text));
    part->field = field;
    return true;
}

static bool parse_placeholder(struct part *part, const char **cursor,
                              const struct column_finder *finder, struct error *error)
{
    part->text = take_word(cursor, "|}");
    if (!parse_field(part, finder, error))
        return false;
    while (**cursor == '|') {
        if (part->filter_count == FILTERS_MAX)
            return fail(error, "a placeholder has more than %d filters", FILTERS_MAX);
        ++*cursor;
        if (!parse_filter(&part->filters[part->filter_count++], cursor, error))
            return false;
    }
    return *(*cursor)++ == '}' || fail(error, "a { has no closing }; write {{ for a literal {");
}

static bool parse_part(struct part *part, const char **cursor, const struct column_finder *finder,
                       struct error *error)
{
    const char *start = *cursor;
    size_t size = strcspn(start, "{}");
    if (size == 0 && start[0] == start[1]) {
        part->text = (struct slice){start, 1};
        *cursor += 2;
        return true;
    }
    if (size == 0 && *start == '}')
        return fail(error, "a } has no opening {; write }} for a literal }");
    if (size == 0) {
        ++*cursor;
        return parse_placeholder(part, cursor, finder, error);
    }
    part->text = (struct slice){start, size};
    *cursor += size;
    return true;
}

static char *join_literals(const struct text_template *parsed)
{
    struct buffer text = {0};
    for (size_t i = 0; i < parsed->part_count; i++) {
        if (parsed->parts[i].field != FIELD_LITERAL) {
            buffer_free(&text);
            return NULL;
        }
        buffer_append(&text, parsed->parts[i].text);
    }
    return buffer_take_text(&text);
}

struct text_template *template_parse_over_columns(const char *text,
                                                  int (*find)(void *context, struct slice name,
                                                              struct error *error),
                                                  void *context, struct error *error)
{
    const struct column_finder finder = {find, context};
    struct text_template *parsed = allocate(sizeof *parsed);
    parsed->source = text_copy(text);
    for (const char *cursor = parsed->source; *cursor;) {
        bool ok = parsed->part_count < PARTS_MAX
                      ? parse_part(&parsed->parts[parsed->part_count++], &cursor, &finder, error)
                      : fail(error, "the template has more than %d parts", PARTS_MAX);
        if (!ok) {
            template_free(parsed);
            return NULL;
        }
    }
    parsed->constant = join_literals(parsed);
    return parsed;
}

struct text_template *template_parse(const char *text, struct error *error)
{
    return template_parse_over_columns(text, NULL, NULL, error);
}

struct text_template *template_of_selector(const struct selector *selector)
{
    struct text_template *parsed = allocate(sizeof *parsed);
    parsed->source = text_copy("{selector}");
    parsed->selector = *selector;
    return parsed;
}

void template_free(struct text_template *parsed)
{
    if (!parsed)
        return;
    free(parsed->source);
    free(parsed->constant);
    free(parsed);
}

const char *template_source(const struct text_template *parsed)
{
    return parsed->source;
}

const char *template_constant(const struct text_template *parsed)
{
    return parsed->constant;
}

bool template_has_column(const struct text_template *parsed, int number)
{
    for (size_t i = 0; i < parsed->part_count; i++)
        if (parsed->parts[i].field == FIELD_COLUMN && parsed->parts[i].column == number)
            return true;
    return false;
}

static struct slice find_header(const struct event *event, struct slice field)
{
    size_t prefix = strlen(HEADER_PREFIX);
    struct slice name = {field.data + prefix, field.size - prefix};
    for (size_t i = 0; i < event->header_count; i++)
        if (slice_equal(event->headers[i].name, name))
            return event->headers[i].value;
    return (struct slice){0};
}

static struct slice read_field(const struct part *part, const struct event *event)
{
    switch (part->field) {
    case FIELD_TOPIC:
        return event->topic;
    case FIELD_KEY:
        return event->key;
    case FIELD_TYPE:
        return event->type;
    case FIELD_ID:
        return event->message_id;
    case FIELD_HEADER:
        return find_header(event, part->text);
    default:
        return part->text;
    }
}

static struct slice apply(const struct filter *filter, struct slice value, struct arena *arena)
{
    if (filter->kind == FILTER_OR || !value.data)
        return value.data || filter->kind != FILTER_OR ? value : filter->argument;
    if (filter->kind == FILTER_NONEMPTY)
        return value.size ? value : (struct slice){0};
    if (filter->kind == FILTER_LOWER) {
        char *lower = arena_reserve(arena, value.size);
        arena_commit(arena, value.size);
        for (size_t i = 0; i < value.size; i++)
            lower[i] = (char)tolower((unsigned char)value.data[i]);
        return (struct slice){lower, value.size};
    }
    /* Without the separator the value stays whole, so that distinct keys stay distinct. */
    const char *found =
        memmem(value.data, value.size, filter->argument.data, filter->argument.size);
    if (!found)
        return value;
    if (filter->kind == FILTER_BEFORE)
        return (struct slice){value.data, found - value.data};
    found += filter->argument.size;
    return (struct slice){found, value.data + value.size - found};
}

static struct slice filtered(const struct part *part, struct slice value, struct arena *arena)
{
    for (size_t i = 0; i < part->filter_count; i++)
        value = apply(&part->filters[i], value, arena);
    return value;
}

static struct slice join(const struct slice *values, size_t count, struct arena *arena)
{
    if (count == 1)
        return values[0];
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += values[i].size;
    char *start = arena_reserve(arena, size);
    arena_commit(arena, size);
    char *out = start;
    for (size_t i = 0; i < count; i++)
        out = slice_put(out, values[i]);
    return (struct slice){start, size};
}

static enum template_result ask(const struct selector *selector, const struct event *event,
                                struct arena *arena, struct slice *result)
{
    char room[BATON_ROOM_BYTES];
    struct baton_event shown = export_event(event, arena);
    struct slice chosen = public_slice(selector->select(selector->context, &shown, room));
    if (!chosen.data) {
        *result = (struct slice){0};
        return TEMPLATE_NULL_KEY;
    }
    char *copy = arena_allocate(arena, chosen.size);
    slice_put(copy, chosen);
    *result = (struct slice){copy, chosen.size};
    return TEMPLATE_RENDERED;
}

enum template_result template_render(const struct text_template *parsed, const struct event *event,
                                     struct arena *arena, struct slice *result)
{
    if (parsed->selector.select)
        return ask(&parsed->selector, event, arena, result);
    struct slice values[PARTS_MAX];
    size_t count = parsed->part_count;
    for (size_t i = 0; i < count; i++) {
        const struct part *part = &parsed->parts[i];
        values[i] = filtered(part, read_field(part, event), arena);
        if (!values[i].data) {
            *result = part->text;
            return part->field == FIELD_KEY ? TEMPLATE_NULL_KEY : TEMPLATE_MISSING;
        }
    }
    *result = join(values, count, arena);
    return TEMPLATE_RENDERED;
}

struct slice template_render_columns(const struct text_template *parsed, const struct slice *values,
                                     struct arena *arena)
{
    struct slice pieces[PARTS_MAX];
    size_t count = parsed->part_count;
    for (size_t i = 0; i < count; i++) {
        const struct part *part = &parsed->parts[i];
        pieces[i] =
            part->field == FIELD_COLUMN ? filtered(part, values[part->column], arena) : part->text;
        if (!pieces[i].data)
            return pieces[i];
    }
    return join(pieces, count, arena);
}
