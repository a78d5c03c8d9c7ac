#include "codecs/connect_expand.h"

#include <xxhash.h>

#include "base/units.h"
#include "codecs/json_cursor.h"
#include "codecs/number.h"

/* Objects that share no members fill each other with nulls, which grows with their square. */
#define FAULT_GROWTH "JSON that grows more than a hundredfold when it is expanded"

enum {
    GROWTH_MAX = 100,
};

enum kind {
    KIND_NULL, /* nothing else was seen */
    KIND_BOOLEAN,
    KIND_INT32,
    KIND_INT64,
    KIND_DOUBLE,
    KIND_STRING,
    KIND_ARRAY,
    KIND_OBJECT,
};

/* The schema that all values at one path share. */
struct inferred {
    enum kind kind;
    bool has_nulls;
    bool required; /* Debezium's mark on an array's objects that differ */
    struct slice name;
    struct inferred *parent;
    struct inferred *first; /* an object's first member, or an array's items unless all are empty */
    struct inferred *last;
    struct inferred *next;
    const char *value; /* while its object is written: where this member's value starts */
};

/* Leaves at most the token's size in `names`, for the caller to keep or not. */
static struct slice unescape(const struct expansion *expansion, struct json_token token)
{
    if (token.kind == JSON_STRING)
        return token.text;
    return (struct slice){expansion->names,
                          json_unescape(expansion->names, token.text) - expansion->names};
}

static struct inferred *add_child(struct expansion *expansion, struct inferred *parent)
{
    struct inferred *child = &expansion->nodes[expansion->node_count++];
    *child = (struct inferred){.parent = parent};
    *(parent->first ? &parent->last->next : &parent->first) = child;
    return parent->last = child;
}

static struct inferred *member_of(struct expansion *expansion, struct inferred *object,
                                  struct json_token token)
{
    struct slice name = unescape(expansion, token);
    size_t place = XXH3_64bits(name.data, name.size) + (object - expansion->nodes) * 31;
    struct inferred **slot;
    for (; *(slot = &expansion->index[place & expansion->index_mask]); place++)
        if ((*slot)->parent == object && slice_equal((*slot)->name, name))
            return *slot;
    expansion->names += name.data == expansion->names ? name.size : 0;
    *slot = add_child(expansion, object);
    (*slot)->name = name;
    return *slot;
}

static enum kind kind_of(struct json_cursor *cursor, struct json_token token)
{
    static const enum kind kinds[] = {
        [JSON_NULL] = KIND_NULL,     [JSON_FALSE] = KIND_BOOLEAN,
        [JSON_TRUE] = KIND_BOOLEAN,  [JSON_NUMBER] = KIND_DOUBLE,
        [JSON_STRING] = KIND_STRING, [JSON_ESCAPED_STRING] = KIND_STRING,
        [JSON_ARRAY] = KIND_ARRAY,   [JSON_OBJECT] = KIND_OBJECT,
    };
    struct decimal decimal;
    if (token.kind != JSON_NUMBER || !decimal_parse(token.text, &decimal) || !decimal.integer)
        return kinds[token.kind];
    uint64_t size = decimal.digits - (decimal.negative && decimal.digits);
    if (decimal.exponent || size > INT64_MAX)
        json_fault(cursor, "an integer beyond 64 bits");
    return size > INT32_MAX ? KIND_INT64 : KIND_INT32;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    return (hash ^ hash >> 29 ^ value) * 0x9e3779b97f4a7c15 + 1;
}

/* These return a hash of the value's own schema, or 0 if it has none. */
static uint64_t infer(struct expansion *expansion, struct json_cursor *cursor,
                      struct inferred *node);

static uint64_t infer_object(struct expansion *expansion, struct json_cursor *cursor,
                             struct inferred *node)
{
    uint64_t hash = KIND_OBJECT;
    struct json_token name;
    for (size_t i = 0; json_next_member(cursor, i, &name); i++) {
        struct inferred *member = member_of(expansion, node, name);
        uint64_t own = infer(expansion, cursor, member);
        hash = own ? mix(mix(hash, member - expansion->nodes), own) : hash;
    }
    return hash;
}

static uint64_t infer_array(struct expansion *expansion, struct json_cursor *cursor,
                            struct inferred *node)
{
    uint64_t first = 0;
    size_t i = 0;
    for (; json_next_element(cursor, i); i++) {
        struct inferred *items = node->first ? node->first : add_child(expansion, node);
        bool is_null = json_peek(cursor) == 'n';
        uint64_t own = infer(expansion, cursor, items);
        items->has_nulls |= is_null;
        /* The first of nested arrays gives the type of all. */
        if (items->kind == KIND_ARRAY && !items->first && expansion->options.keep_empty_arrays)
            add_child(expansion, items)->kind = KIND_STRING;
        if (!is_null) {
            first = first ? first : own;
            items->required |= items->kind == KIND_OBJECT && own != first;
        }
        if ((!is_null && !first) || (items->required && items->has_nulls))
            json_fault(cursor, "an array without a schema");
    }
    if (i && !first && !expansion->options.keep_nulls)
        json_fault(cursor, "an array of nulls");
    if (i == 0)
        return expansion->options.keep_empty_arrays ? mix(KIND_ARRAY, KIND_STRING) : 0;
    return mix(KIND_ARRAY, first);
}

static uint64_t infer(struct expansion *expansion, struct json_cursor *cursor,
                      struct inferred *node)
{
    enum kind kind = kind_of(cursor, json_next_value(cursor));
    if (kind == KIND_NULL)
        return expansion->options.keep_nulls ? mix(KIND_NULL, 0) : 0;
    if (node->kind != KIND_NULL && node->kind != kind)
        json_fault(cursor, "an array of several types");
    node->kind = kind;
    if (kind == KIND_OBJECT)
        return infer_object(expansion, cursor, node);
    return kind == KIND_ARRAY ? infer_array(expansion, cursor, node) : mix(kind, kind);
}

bool expansion_infer(struct expansion *expansion, struct expansion_options options,
                     struct slice text, struct buffer *memory)
{
    if (text.size == 0 || *text.data != '{')
        return false;
    size_t nodes_max = 1, slots = 2;
    for (size_t i = 0; i < text.size; i++)
        nodes_max += text.data[i] == ':' || text.data[i] == '[';
    while (slots < 2 * nodes_max)
        slots *= 2;
    size_t nodes_size = nodes_max * sizeof(struct inferred), index_size = slots * sizeof(void *);
    /* The names that are kept, and one string in hand. */
    size_t size = nodes_size + index_size + 2 * text.size;
    char *start = buffer_reserve(memory, size);
    memory->size = size;
    *expansion = (struct expansion){
        .options = options,
        .text = text,
        .nodes = memset(start, 0, sizeof(struct inferred)),
        .node_count = 1,
        .index = memset(start + nodes_size, 0, index_size),
        .index_mask = slots - 1,
        .names = start + nodes_size + index_size,
        .size_max = MIB + GROWTH_MAX * text.size,
    };
    struct json_cursor cursor = json_begin(text);
    infer(expansion, &cursor, expansion->nodes);
    json_peek(&cursor);
    return !cursor.fault && cursor.at == cursor.end;
}

static bool is_kept(const struct expansion *expansion, const struct inferred *member)
{
    if (member->kind == KIND_NULL)
        return expansion->options.keep_nulls;
    return member->kind != KIND_ARRAY || member->first || expansion->options.keep_empty_arrays;
}

/* Appends the names from the root down as one string. They start anew within nested arrays. */
static bool append_path(struct buffer *out, const struct inferred *node, struct slice root)
{
    const struct inferred *parent = node->parent;
    if (parent && parent->kind == KIND_ARRAY)
        return parent->parent->kind != KIND_ARRAY && append_path(out, parent, root);
    bool continues = parent && append_path(out, parent, root);
    out->size -= continues ? 2 : 0;
    size_t joint = out->size;
    connect_append_string(out, parent ? node->name : root);
    out->data[joint] = continues ? '.' : '"';
    return true;
}

static void open_schema(const struct expansion *expansion, struct buffer *out,
                        const struct inferred *node, struct slice root)
{
    static const enum value_type types[] = {
        [KIND_NULL] = TYPE_BYTEA,   [KIND_BOOLEAN] = TYPE_BOOLEAN, [KIND_INT32] = TYPE_INTEGER,
        [KIND_INT64] = TYPE_BIGINT, [KIND_DOUBLE] = TYPE_DOUBLE,   [KIND_STRING] = TYPE_TEXT,
    };
    if (!node || node->kind < KIND_ARRAY) {
        connect_open_schema(out,
                            (struct connect_value){.type = types[node ? node->kind : KIND_STRING]});
        return;
    }
    if (node->kind == KIND_ARRAY) {
        buffer_append(out, SLICE("{\"type\":\"array\",\"items\":"));
        open_schema(expansion, out, node->first, root);
        json_close(out, '}');
        buffer_append(out, SLICE("\"optional\":true,"));
        return;
    }
    connect_open_struct(out);
    for (const struct inferred *member = node->first; member; member = member->next)
        if (is_kept(expansion, member) && out->size <= expansion->size_max) {
            open_schema(expansion, out, member, root);
            connect_close_field(out, member->name);
        }
    connect_end_fields(out, node->required);
    size_t unnamed = out->size;
    buffer_append(out, SLICE("\"name\":"));
    if (!append_path(out, node, root))
        out->size = unnamed;
}

const char *expansion_open_schema(struct expansion *expansion, struct buffer *out,
                                  struct slice name)
{
    open_schema(expansion, out, expansion->nodes, name);
    return out->size > expansion->size_max ? FAULT_GROWTH : NULL;
}

static void append_value(struct expansion *expansion, struct json_cursor *cursor,
                         struct buffer *out, struct inferred *node);

static void append_object(struct expansion *expansion, struct json_cursor *cursor,
                          struct buffer *out, struct inferred *node)
{
    struct json_token name;
    for (size_t i = 0; json_next_member(cursor, i, &name); i++) {
        member_of(expansion, node, name)->value = cursor->at;
        json_skip_value(cursor);
    }
    json_open(out, '{');
    for (struct inferred *member = node->first; member; member = member->next) {
        struct json_cursor inner = *cursor;
        inner.at = member->value;
        member->value = NULL;
        if (!is_kept(expansion, member))
            continue;
        connect_append_name(out, member->name);
        if (inner.at)
            append_value(expansion, &inner, out, member);
        else
            json_append_null(out);
    }
    json_close(out, '}');
}

static void append_value(struct expansion *expansion, struct json_cursor *cursor,
                         struct buffer *out, struct inferred *node)
{
    struct json_token token = json_next_value(cursor);
    if (token.kind == JSON_OBJECT) {
        append_object(expansion, cursor, out, node);
    } else if (token.kind == JSON_ARRAY) {
        json_open(out, '[');
        for (size_t i = 0; out->size <= expansion->size_max && json_next_element(cursor, i); i++)
            append_value(expansion, cursor, out, node->first);
        json_close(out, ']');
    } else if (token.kind == JSON_STRING || token.kind == JSON_ESCAPED_STRING) {
        connect_append_string(out, unescape(expansion, token));
    } else if (token.kind == JSON_NUMBER && node->kind == KIND_DOUBLE) {
        connect_append_double(out, token.text);
    } else {
        buffer_append(out, slice_equal(token.text, SLICE("-0")) ? SLICE("0") : token.text);
        json_open(out, ',');
    }
}

const char *expansion_append_json(struct expansion *expansion, struct buffer *out)
{
    struct json_cursor cursor = json_begin(expansion->text);
    append_value(expansion, &cursor, out, expansion->nodes);
    return out->size > expansion->size_max ? FAULT_GROWTH : NULL;
}
