#include "tests/unit/test.h"

#include "base/buffer.h"
#include "lib/layout.h"
#include "lib/yaml_settings.h"

struct applied {
    struct setting *owner;
    struct setting *root;
    struct layout layout;
};

static struct applied apply(const char *yaml)
{
    struct error error;
    struct applied applied = {.owner = setting_add(NULL, SETTING_LIST, NULL, "")};
    applied.root = setting_add(applied.owner, SETTING_MAP, NULL, "baton.yaml");
    assert_true(yaml_parse_settings(applied.root, slice_of(yaml), &error));
    assert_true(layout_apply(&applied.layout, setting_find(applied.root, "defaults"),
                             setting_find(applied.root, "own"), applied.owner, &error));
    return applied;
}

static void assert_entries(const struct setting *map, const char *expected)
{
    struct buffer text = {0};
    for (const struct setting *entry = map->first; entry; entry = entry->next)
        buffer_format(&text, "%s%s=%s", text.size ? " " : "", entry->name, entry->value);
    assert_slice(buffer_slice(&text), expected);
    buffer_free(&text);
}

TEST(own_settings_win_over_defaults_which_win_over_the_preset)
{
    struct applied applied = apply("defaults: {layout: Brighter, min_age: 1s, table: a}\n"
                                   "own: {table: b}");
    const struct setting *merged = applied.layout.pipeline;
    assert_string_equal(setting_find(merged, "table")->value, "b");
    assert_string_equal(setting_find(merged, "min_age")->value, "1s");
    assert_false(setting_find(merged, "min_age")->preset);
    assert_string_equal(setting_find(merged, "mode")->value, "mark");
    assert_true(setting_find(merged, "mode")->preset);
    setting_free(applied.owner);
}

TEST(maps_merge_in_order_and_an_empty_value_removes_an_entry)
{
    struct applied applied =
        apply("defaults: {columns: {headers: {entity_id: sku, version: ''}}}\n"
              "own: {layout: raytree, table: t, columns: {headers: {tenant: state_tenant}}}");
    const struct setting *columns = setting_find(applied.layout.pipeline, "columns");
    assert_entries(
        setting_find(columns, "headers"),
        "entity_type=entity_type entity_id=sku change_type=change_type tenant=state_tenant");
    /* Other pipelines share the defaults. */
    const struct setting *shared = setting_find(setting_find(applied.root, "defaults"), "columns");
    assert_entries(setting_find(shared, "headers"), "entity_id=sku version=");
    setting_free(applied.owner);
}

TEST(a_presets_value_is_blamed_on_the_layout_setting)
{
    struct applied applied = apply("own:\n  layout: trendyol\n  columns:\n    key: Tenant");
    const struct setting *columns = setting_find(applied.layout.pipeline, "columns");
    assert_string_equal(setting_find(columns, "topic")->origin,
                        "baton.yaml:2: layout trendyol: columns.topic");
    assert_string_equal(setting_find(columns, "key")->origin, "baton.yaml:4: key");
    setting_free(applied.owner);
}

TEST(a_sink_gets_the_defaults_for_its_type)
{
    struct applied applied = apply("own: {layout: raytree, table: t}\n"
                                   "sink: {url: u, properties: {linger.ms: 5}}");
    const struct setting *sink = setting_find(applied.root, "sink");
    const struct setting *kafka = layout_apply_to_sink(&applied.layout, "kafka", sink);
    assert_entries(setting_find(kafka, "properties"), "partitioner=consistent_random linger.ms=5");
    assert_entries(layout_apply_to_sink(&applied.layout, "file", sink->first), "url=u");
    setting_free(applied.owner);
}

RUN_TESTS(cmocka_unit_test(own_settings_win_over_defaults_which_win_over_the_preset),
          cmocka_unit_test(maps_merge_in_order_and_an_empty_value_removes_an_entry),
          cmocka_unit_test(a_presets_value_is_blamed_on_the_layout_setting),
          cmocka_unit_test(a_sink_gets_the_defaults_for_its_type))
