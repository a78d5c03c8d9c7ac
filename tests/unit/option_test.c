#include "tests/unit/test.h"

#include "base/option.h"
#include "base/reference.h"
#include "base/units.h"

struct values {
    int64_t wait_us;
    int64_t size_bytes;
    int64_t count;
    bool enabled;
    int side;
};

#define FIELD(name) offsetof(struct values, name)

static const struct option_spec table[] = {
    {"max_wait", OPTION_DURATION, FIELD(wait_us), "5s", .min = "1ms", .max = "2d"},
    {"size", OPTION_SIZE, FIELD(size_bytes), "1KiB", .min = "1B", .max = "1GiB"},
    {"count", OPTION_COUNT, FIELD(count), "1", .min = "1", .max = "9"},
    {"enabled", OPTION_SWITCH, FIELD(enabled), .fallback = "false"},
    {"side", OPTION_CHOICE, FIELD(side), "left", .choices = "left|right"},
    {0},
};

static struct values values;
static struct error error;

static bool read_one(const char *name, const char *value)
{
    struct setting *map = setting_add(NULL, SETTING_MAP, NULL, "file");
    option_set_defaults(table, &values);
    bool ok = setting_assign(setting_add(map, SETTING_VALUE, name, "file:3"), value, &error) &&
              option_read(table, map, &values, &error) &&
              option_check_known(map, (const struct option_spec *[]){table, NULL}, &error);
    setting_free(map);
    return ok;
}

TEST(reads_units_and_keywords_in_any_case)
{
    assert_true(read_one("Max-Wait", "1.5 H"));
    assert_int_equal(values.wait_us, 90 * MINUTE);
    assert_true(read_one("size", "64mib"));
    assert_int_equal(values.size_bytes, 64 * MIB);
    assert_int_equal(values.wait_us, 5 * SECOND);
    assert_true(read_one("enabled", "Yes") && values.enabled);
    assert_true(read_one("side", "RIGHT") && values.side == 1);
}

TEST(refuses_bad_values_with_their_origin)
{
    const char *cases[][3] = {
        {"max_wait", "5", "with a unit"},   {"max_wait", "3d", "from 1ms to 2d"},
        {"max_wait", "-1s", "with a unit"}, {"max_wait", "1e1s", "with a unit"},
        {"count", "1.5", "whole number"},   {"count", "0x2", "whole number"},
        {"count", "", "whole number"},      {"enabled", "maybe", "true or false"},
        {"side", "lef", "left|right"},      {"sizes", "1B", "one of max_wait, size"},
    };
    for (size_t i = 0; i < count_of(cases); i++) {
        assert_false(read_one(cases[i][0], cases[i][1]));
        assert_contains(error.text, "file:3: ");
        assert_contains(error.text, cases[i][2]);
    }
}

TEST(references_expand_once)
{
    setenv("BATON_TEST_VALUE", "${OTHER}", true);
    char *text = reference_expand("a${BATON_TEST_VALUE}$${b}$c$", &error);
    assert_string_equal(text, "a${OTHER}${b}$c$");
    free(text);
    assert_null(reference_expand("${BATON_TEST_UNSET}", &error));
    assert_contains(error.text, "BATON_TEST_UNSET is not set");
    assert_null(reference_expand("${open", &error));
}

RUN_TESTS(cmocka_unit_test(reads_units_and_keywords_in_any_case),
          cmocka_unit_test(refuses_bad_values_with_their_origin),
          cmocka_unit_test(references_expand_once))
