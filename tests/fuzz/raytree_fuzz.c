/* Any bytes are safe as a record and as a body, and whatever is written or read ends up as JSON. */
#include "codecs/json_reader.h"
#include "codecs/raytree_forms.h"
#include "tests/fuzz/fuzz.h"

static struct setting *add_value(struct setting *parent, const char *name, const char *value)
{
    struct error error;
    struct setting *setting = setting_add(parent, SETTING_VALUE, name, name);
    invariant(setting_assign(setting, value, &error));
    return setting;
}

static bool read_body(const struct raytree_options *options, enum serializer_kind kind,
                      struct slice body)
{
    struct raytree_reader *reader = raytree_reader_make(options, kind);
    struct buffer room = {0};
    struct slice json;
    struct error error;
    bool read =
        raytree_read(reader, (struct slice){fuzz_copy(body), body.size}, &room, &json, &error);
    invariant(!read || json_check(json, &error));
    raytree_reader_free(reader);
    buffer_free(&room);
    return read;
}

static void write_body(const struct raytree_options *options, enum serializer_kind kind,
                       struct slice record)
{
    struct raytree_writer *writer = raytree_writer_make(options, kind, NULL);
    struct buffer room = {0};
    struct slice body;
    struct error error;
    /* The other forms can hold NaN, and need the types to match. */
    if (raytree_write(writer, record, &room, &body, &error))
        invariant(read_body(options, kind, body) || kind != SERIALIZER_JSON);
    raytree_writer_free(writer);
    buffer_free(&room);
}

void fuzz(struct slice input)
{
    static const char *const types[] = {"text",   "integer[]", "numeric", "timestamptz", "uuid[]",
                                        "real[]", "double",    "bytea",   "boolean"};
    struct setting *root = setting_add(NULL, SETTING_MAP, NULL, "");
    struct raytree_options options = {
        .type_name = add_value(root, "type_name", "T"),
        .types = setting_add(root, SETTING_MAP, "types", ""),
    };
    for (size_t i = 0; i < count_of(types); i++)
        add_value(options.types, (char[]){(char)('A' + i), '\0'}, types[i]);
    for (int kind = SERIALIZER_JSON; kind < SERIALIZER_COUNT; kind++) {
        read_body(&options, kind, input);
        write_body(&options, kind, input);
    }
    options.generation = RAYTREE_OLD;
    write_body(&options, SERIALIZER_MSGPACK, input);
    setting_free(root);
}
