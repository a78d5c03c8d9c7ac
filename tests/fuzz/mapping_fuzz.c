/* A mapping, a table and a row: either is refused, or the event lies within the size promised.
 * The lines are the mapping, a letter for the type of each column, and the row's values. */
#include "codecs/binding.h"
#include "codecs/raytree_record.h"
#include "lib/yaml_settings.h"
#include "tests/fuzz/fuzz.h"

static const char *const names[] = {"a", "b", "c", "d", "Long_Name", "state_x"};

enum {
    COLUMNS = count_of(names) + RAYTREE_FIELD_COUNT,
};

static void describe(struct slice types, struct column *columns)
{
    for (size_t i = 0; i < count_of(names); i++) {
        unsigned char letter = i < types.size ? types.data[i] : 0;
        columns[i] = (struct column){.type = letter % 16 % (TYPE_JSON + 1), .array = letter >= 128};
        slice_put(columns[i].name, slice_of(names[i]));
    }
    memcpy(columns + count_of(names), raytree_fields, sizeof raytree_fields);
}

static void check_within(struct slice part, struct slice memory)
{
    invariant(part.size == 0 ||
              (part.data >= memory.data && part.data + part.size <= memory.data + memory.size));
}

/* Returns the message id. */
static struct slice check_event(struct binding *binding, const struct slice *values)
{
    size_t size = binding_take(binding, &(struct source_row){.values = values});
    struct slice memory = {allocate(size), size};
    struct event event = {0};
    binding_put(binding, (void *)memory.data, &event);
    invariant(event.topic.data && event.message_id.data);
    const struct slice parts[] = {event.message_id,
                                  event.topic,
                                  event.key,
                                  event.type,
                                  event.payload,
                                  event.origin->name,
                                  slice_of(event.origin->fault)};
    for (size_t i = 0; i < count_of(parts); i++)
        check_within(parts[i], memory);
    for (size_t i = 0; i < event.header_count; i++) {
        invariant(event.headers[i].name.data && event.headers[i].value.data);
        check_within(event.headers[i].value, memory);
    }
    struct slice id = {fuzz_copy(event.message_id), event.message_id.size};
    free((void *)memory.data);
    return id;
}

/* Columns that the binding does not claim to read are not fetched, so they must not matter. */
static void check_row(struct binding *binding, struct slice rest)
{
    struct slice values[COLUMNS], fetched[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++) {
        values[i] = fuzz_line(&rest);
        values[i] = same_slice(values[i], SLICE("-")) ? (struct slice){0} : values[i];
        fetched[i] = binding_reads(binding, i) ? values[i] : (struct slice){0};
    }
    struct slice id = check_event(binding, values);
    invariant(slice_equal(id, check_event(binding, fetched)));
}

void fuzz(struct slice input)
{
    struct error error = {0};
    struct slice yaml = fuzz_line(&input);
    struct column columns[COLUMNS];
    describe(fuzz_line(&input), columns);
    /* A reference would read the environment. */
    if (!yaml.data || memchr(yaml.data, '$', yaml.size))
        return;
    struct setting *root = setting_add(NULL, SETTING_MAP, "columns", "baton.yaml");
    struct mapping *mapping =
        yaml_parse_settings(root, yaml, &error) ? mapping_parse(root, &error) : NULL;
    struct binding *binding = mapping ? binding_make(mapping, columns, COLUMNS, "t", &error) : NULL;
    if (binding)
        check_row(binding, input);
    else
        invariant(error.permanent && *error.text);
    binding_free(binding);
    mapping_free(mapping);
    setting_free(root);
}
