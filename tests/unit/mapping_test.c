#include "tests/unit/test.h"

#include "base/buffer.h"
#include "codecs/binding.h"
#include "lib/yaml_settings.h"

enum {
    ID,
    NAME,
    NOTE,
    BYTES,
    BAG,
    AT,
    FLAG,
    RATIO,
    COLUMNS
};

static const struct column columns[COLUMNS] = {
    [ID] = {.name = "id", .type = TYPE_BIGINT},
    [NAME] = {.name = "EntityName"},
    [NOTE] = {.name = "note"},
    [BYTES] = {.name = "bytes", .type = TYPE_BYTEA},
    [BAG] = {.name = "bag", .type = TYPE_JSON},
    [AT] = {.name = "at", .type = TYPE_TIMESTAMPTZ},
    [FLAG] = {.name = "flag", .type = TYPE_BOOLEAN},
    [RATIO] = {.name = "ratio", .type = TYPE_DOUBLE},
};

#define READ_AT_US 77
#define ROW(...) ((const char *const[COLUMNS]){__VA_ARGS__})

struct bound {
    struct setting *settings;
    struct mapping *mapping;
    struct binding *binding; /* null if either is refused */
    struct error error;
    void *memory; /* of the last event */
};

static struct bound bind_to(const char *table, const char *yaml)
{
    struct bound bound = {.settings = setting_add(NULL, SETTING_MAP, "columns", "baton.yaml")};
    assert_true(yaml_parse_settings(bound.settings, slice_of(yaml), &bound.error));
    bound.mapping = mapping_parse(bound.settings, &bound.error);
    if (bound.mapping)
        bound.binding = binding_make(bound.mapping, columns, COLUMNS, table, &bound.error);
    return bound;
}

static void release(struct bound *bound)
{
    free(bound->memory);
    binding_free(bound->binding);
    mapping_free(bound->mapping);
    setting_free(bound->settings);
}

static struct event event_of(struct bound *bound, const char *const *row)
{
    struct slice values[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++)
        values[i] = slice_of(row[i]);
    size_t size =
        binding_take(bound->binding, &(struct source_row){.values = values, .time_us = READ_AT_US});
    free(bound->memory);
    bound->memory = allocate(size);
    struct event event = {0};
    binding_put(bound->binding, bound->memory, &event);
    return event;
}

/* A colon stands for JSON. */
static void assert_headers(const struct event *event, const char *expected)
{
    struct buffer text = {0};
    for (size_t i = 0; i < event->header_count; i++) {
        const struct header *header = &event->headers[i];
        buffer_format(&text, "%s%.*s%s%.*s", i ? " " : "", SLICE_SHOWN(header->name),
                      header->type == HEADER_JSON ? ":" : "=", SLICE_SHOWN(header->value));
    }
    assert_slice(buffer_slice(&text), expected);
    buffer_free(&text);
}

TEST(an_exact_name_wins_over_one_that_is_alike)
{
    const struct column table[] = {{.name = "entity_id"}, {.name = "EntityId"}, {.name = "id_"}};
    assert_int_equal(column_find(table, 3, SLICE("EntityId")), 1);
    assert_int_equal(column_find(table, 3, SLICE("ENTITYID")), 0);
    assert_int_equal(column_find(table, 3, SLICE("_id")), 2);
    assert_int_equal(column_find(table, 3, SLICE("entity")), NO_COLUMN);
    assert_int_equal(column_find(table, 3, SLICE("entity_ids")), NO_COLUMN);
}

TEST(a_value_is_a_column_a_constant_or_a_template)
{
    struct bound bound =
        bind_to("t", "{id: id, topic: \"'{id}'\", key: '{entity_name|lower}:{id}', type: kind?,"
                     " message_id: '{note|nonempty}'}");
    struct event event = event_of(&bound, ROW("7", "Order", "m"));
    assert_slice(event.topic, "{id}");
    assert_slice(event.key, "order:7");
    assert_slice(event.type, NULL);
    assert_slice(event.message_id, "m");
    assert_slice(event.origin->name, "7");
    event = event_of(&bound, ROW("8", NULL, ""));
    assert_slice(event.key, NULL);
    assert_int_equal(event.message_id.size, 36);
    assert_true(binding_reads(bound.binding, NAME));
    assert_false(binding_reads(bound.binding, BYTES));
    release(&bound);
}

TEST(headers_keep_their_order_and_type)
{
    struct bound bound =
        bind_to("t", "{topic: \"'t'\", headers_from: bag, headers: {z: id, text: '{id}', n: note,"
                     " at: at, flag: flag, ratio: ratio}}");
    struct event event = event_of(&bound, ROW("7", [BAG] = "{\"z\":\"\\u00e9\", \"a\": [1]}",
                                              "2024-02-01 03:04:05.6+02", "t", "1e+30"));
    assert_headers(&event, "z:7 text=7 at=2024-02-01T01:04:05.6Z flag:true ratio:1e+30 z=é a:[1]");
    event = event_of(&bound, ROW([NOTE] = "", [BAG] = "", "infinity", "false", "NaN"));
    assert_headers(&event, "n= at=infinity flag:false ratio=NaN");
    assert_null(event.origin->fault);
    release(&bound);
}

TEST(null_empty_and_binary_payloads_differ)
{
    struct bound bound = bind_to("t", "{topic: \"'t'\", payload: note, payload_bytes: bytes}");
    const char *const cases[][3] = {{"\\x41", "\\x42", "\\x41"},
                                    {"", "\\x42", ""},
                                    {NULL, "\\x41fF", "A\xff"},
                                    {NULL, "\\x", ""},
                                    {0}};
    for (size_t i = 0; i < count_of(cases); i++) {
        struct event event = event_of(&bound, ROW([NOTE] = cases[i][0], cases[i][1]));
        assert_slice(event.payload, cases[i][2]);
        assert_int_equal(event.origin->binary, !cases[i][0] && cases[i][1]);
    }
    release(&bound);
}

TEST(a_row_without_a_time_has_that_of_its_reading)
{
    struct bound bound = bind_to("t", "{topic: \"'t'\", time: at}");
    assert_int_equal(event_of(&bound, ROW([AT] = "1970-01-01 01:00:00.5+01")).time_us, 500000);
    assert_int_equal(event_of(&bound, ROW([AT] = "-infinity")).time_us, READ_AT_US);
    assert_int_equal(event_of(&bound, ROW(NULL)).time_us, READ_AT_US);
    release(&bound);
}

TEST(a_row_that_makes_no_sense_has_a_fault)
{
    struct bound bound = bind_to("t", "{topic: note, headers_from: bag}");
    struct event event = event_of(&bound, ROW([NOTE] = "t", [BAG] = "[1]"));
    assert_contains(event.origin->fault, "column bag must hold a JSON object");
    assert_headers(&event, "bag=[1]");
    event = event_of(&bound, ROW(NULL));
    assert_string_equal(event.origin->fault, "its topic is null");
    assert_slice(event.topic, "");
    assert_null(event_of(&bound, ROW([NOTE] = "")).origin->fault);
    release(&bound);
}

static char *made_up_id(const char *table, const char *const *row)
{
    struct bound bound =
        bind_to(table, "{id: id, topic: \"'t'\", key: entityname, payload: note, time: at}");
    char *id = slice_copy(event_of(&bound, row).message_id);
    release(&bound);
    return id;
}

/* Consumers tell repeats by it, so no upgrade may change it. */
TEST(a_made_up_message_id_depends_on_the_table_and_the_row_alone)
{
    char *ids[] = {
        made_up_id("t", ROW("1", "k", "body")),
        made_up_id("t", ROW("1", "k", "body", [AT] = "2024-01-01 00:00:00+00")),
        made_up_id("u", ROW("1", "k", "body")),
        made_up_id("t", ROW("2", "k", "body")),
        made_up_id("t", ROW("1", "kb", "ody")),
        made_up_id("t", ROW("1", "k", "other")),
    };
    for (size_t i = 0; i < count_of(ids); i++) {
        assert_int_equal(
            slice_equal(slice_of(ids[i]), SLICE("a27a4b1f-4046-810c-b2fb-6c095df2941d")), i < 2);
        free(ids[i]);
    }
}

TEST(mistakes_are_named)
{
    const char *const cases[][2] = {
        {"id: id", "topic is missing"},
        {"{topic: note, order: at?}", "order: this column cannot be optional"},
        {"{topic: note, key: '?'}", "key: expected a column's name"},
        {"{topic: note, headers: {a: {id}}}", "put quotes around"},
        {"{topic: note, type: kind?, key: kind}", "no column kind"},
        {"{topic: orders}", "names for topic; check --layout, or write a constant"},
        {"{topic: note, delivered_at: id}", "column id must be a timestamp"},
    };
    for (size_t i = 0; i < count_of(cases); i++) {
        struct bound bound = bind_to("t", cases[i][0]);
        assert_null(bound.binding);
        assert_contains(bound.error.text, cases[i][1]);
        release(&bound);
    }
}

TEST(there_are_limits_to_headers_and_names)
{
    for (int names = 1; names <= 3; names += 2) {
        struct buffer yaml = {0};
        buffer_format(&yaml, "topic: note\nheaders:\n");
        for (int i = 0; i <= MAPPING_HEADERS_MAX; i++)
            buffer_format(&yaml, names == 1 ? "  h%d: a%d?\n" : "  h%d: '{a%d?}{b%d?}{c%d?}'\n", i,
                          i, i, i);
        struct bound bound = bind_to("t", yaml.data);
        assert_null(bound.mapping);
        assert_contains(bound.error.text,
                        names == 1 ? "more than 64 headers" : "more than 128 columns");
        release(&bound);
        buffer_free(&yaml);
    }
}

RUN_TESTS(cmocka_unit_test(an_exact_name_wins_over_one_that_is_alike),
          cmocka_unit_test(a_value_is_a_column_a_constant_or_a_template),
          cmocka_unit_test(headers_keep_their_order_and_type),
          cmocka_unit_test(null_empty_and_binary_payloads_differ),
          cmocka_unit_test(a_row_without_a_time_has_that_of_its_reading),
          cmocka_unit_test(a_row_that_makes_no_sense_has_a_fault),
          cmocka_unit_test(a_made_up_message_id_depends_on_the_table_and_the_row_alone),
          cmocka_unit_test(mistakes_are_named),
          cmocka_unit_test(there_are_limits_to_headers_and_names))
