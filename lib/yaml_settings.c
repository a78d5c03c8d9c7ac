#include "lib/yaml_settings.h"

#include <errno.h>
#include <yaml.h>

#include "base/buffer.h"
#include "base/units.h"

#define FILE_BYTES_MAX (4 * MIB)

/* Aliases can nest without end, or blow a small file up. */
enum {
    DEPTH_MAX = 16,
    NODES_MAX = 200000,
    KEYS_MAX = 1000,
};

struct loader {
    const char *path;
    yaml_document_t document;
    size_t node_count;
    struct error *error;
};

static bool add_node(struct loader *loader, struct setting *parent, const yaml_node_t *key,
                     const yaml_node_t *node, int depth);

static bool fail_at(const struct loader *loader, const yaml_node_t *node, const char *problem)
{
    return fail(loader->error, "%s:%zu: %s", loader->path, node->start_mark.line + 1, problem);
}

static const char *text_of(const yaml_node_t *scalar)
{
    return (const char *)scalar->data.scalar.value;
}

static bool add_members(struct loader *loader, struct setting *map, const yaml_node_t *node,
                        int depth)
{
    const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
    if (node->data.mapping.pairs.top - pair > KEYS_MAX)
        return fail_at(loader, node, "too many keys in one place");
    for (; pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_document_get_node(&loader->document, pair->key);
        if (key->type != YAML_SCALAR_NODE)
            return fail_at(loader, key, "expected a name; put quotes around a value with { or [");
        if (setting_find(map, text_of(key)))
            return fail_at(loader, key, "this key is given twice; keep one");
        if (!add_node(loader, map, key, yaml_document_get_node(&loader->document, pair->value),
                      depth))
            return false;
    }
    return true;
}

static bool add_items(struct loader *loader, struct setting *list, const yaml_node_t *node,
                      int depth)
{
    const yaml_node_item_t *item = node->data.sequence.items.start;
    for (; item < node->data.sequence.items.top; item++)
        if (!add_node(loader, list, NULL, yaml_document_get_node(&loader->document, *item), depth))
            return false;
    return true;
}

static bool add_node(struct loader *loader, struct setting *parent, const yaml_node_t *key,
                     const yaml_node_t *node, int depth)
{
    if (depth == DEPTH_MAX || ++loader->node_count > NODES_MAX)
        return fail_at(loader, node, "too many or too deeply nested values; check any aliases");
    const char *name = key ? text_of(key) : NULL;
    /* A key that is really a misplaced URL may hold a password. */
    const char *shown = !key ? parent->name : strpbrk(name, ":=@") ? NULL : name;
    char *origin = text_format("%s:%zu%s%s", loader->path, (key ? key : node)->start_mark.line + 1,
                               shown ? ": " : "", shown ? shown : "");
    enum setting_kind kind = node->type == YAML_MAPPING_NODE    ? SETTING_MAP
                             : node->type == YAML_SEQUENCE_NODE ? SETTING_LIST
                                                                : SETTING_VALUE;
    struct setting *setting = setting_add(parent, kind, name, origin);
    free(origin);
    if (kind == SETTING_MAP)
        return add_members(loader, setting, node, depth + 1);
    if (kind == SETTING_LIST)
        return add_items(loader, setting, node, depth + 1);
    if (strlen(text_of(node)) != node->data.scalar.length)
        return fail_at(loader, node, "a value cannot contain a NUL character");
    return setting_assign(setting, text_of(node), loader->error);
}

static bool load(struct loader *loader, yaml_parser_t *parser)
{
    if (yaml_parser_load(parser, &loader->document))
        return true;
    if (parser->error == YAML_READER_ERROR)
        return fail(loader->error, "%s: %s at byte %zu; save the file as UTF-8", loader->path,
                    parser->problem, parser->problem_offset);
    return fail(loader->error,
                "%s:%zu: not valid YAML: %s%s%s; check the quotes, and indent with spaces",
                loader->path, parser->problem_mark.line + 1, parser->problem,
                parser->context ? " " : "", parser->context ? parser->context : "");
}

static bool is_blank(const yaml_node_t *node)
{
    return !node || (node->type == YAML_SCALAR_NODE && node->data.scalar.length == 0);
}

/* Every document is looked at, so that a second one is not silently left out. */
static bool read_documents(struct loader *loader, yaml_parser_t *parser, struct setting *root)
{
    for (bool ok = true, more = true; more;) {
        if (!load(loader, parser))
            return false;
        const yaml_node_t *node = yaml_document_get_root_node(&loader->document);
        more = node;
        if (!is_blank(node))
            ok = root->first
                     ? fail_at(loader, node, "a second document begins; list all pipelines in one")
                 : node->type != YAML_MAPPING_NODE
                     ? fail_at(loader, node, "expected lines of name: value")
                     : add_members(loader, root, node, 0);
        yaml_document_delete(&loader->document);
        if (!ok)
            return false;
    }
    return true;
}

bool yaml_parse_settings(struct setting *root, struct slice text, struct error *error)
{
    yaml_parser_t parser;
    invariant(yaml_parser_initialize(&parser));
    yaml_parser_set_input_string(&parser, (const unsigned char *)text.data, text.size);
    bool ok = read_documents(&(struct loader){.path = root->origin, .error = error}, &parser, root);
    yaml_parser_delete(&parser);
    return ok;
}

struct setting *yaml_read_settings(const char *path, struct error *error)
{
    struct buffer text = {0};
    struct setting *root = setting_add(NULL, SETTING_MAP, NULL, path);
    bool ok = buffer_read_file(&text, path, FILE_BYTES_MAX)
                  ? yaml_parse_settings(root, buffer_slice(&text), error)
                  : fail(error, "cannot read %s: %s", path,
                         errno == EFBIG ? "it is larger than 4 MiB" : strerror(errno));
    buffer_free(&text);
    if (ok)
        return root;
    setting_free(root);
    return NULL;
}
