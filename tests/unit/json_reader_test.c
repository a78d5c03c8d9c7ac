#include "tests/unit/test.h"

#include <unistr.h>

#include "codecs/json_reader.h"
#include "codecs/utf8.h"

static void assert_refused(struct slice text, const char *reason)
{
    struct error error;
    assert_false(json_check(text, &error));
    assert_contains(error.text, reason);
}

TEST(any_value_may_stand_alone_in_any_white_space)
{
    const char *texts[] = {"0",
                           "-0.0e-0",
                           "1E+400",
                           "null",
                           " \t\r\n[ ] ",
                           "{ \"\" : { } , \"\" : [ true,false ] }",
                           "\"\\u0000\\/\\ud83d\\uDE00\x7f\xf4\x8f\xbf\xbf\""};
    struct error error;
    for (size_t i = 0; i < count_of(texts); i++)
        assert_true(json_check(slice_of(texts[i]), &error));
}

TEST(an_error_names_the_cause_and_the_place)
{
    const char *cases[][2] = {
        {"", "it is empty"},
        {"01", "more text after the value at offset 1"},
        {"[1,]", "expected a value at offset 3"},
        {"[,1]", "expected a value at offset 1"},
        {"[1 2]", "expected , or ] at offset 3"},
        {"{\"a\":1]", "expected , or } at offset 6"},
        {"{\"a\":1,}", "expected a name in double quotes at offset 7"},
        {"{\"a\" 1}", "expected a colon at offset 5"},
        {"[1.]", "expected a digit at offset 3"},
        {"[-]", "expected a digit at offset 2"},
        {"[1e+]", "expected a digit at offset 4"},
        {"NaN", "expected a value at offset 0"},
        {"[nul]", "expected a value at offset 1"},
        {"\xef\xbb\xbf{}", "expected a value at offset 0"},
        {"\"a\nb\"", "a control character that is not escaped at offset 2"},
        {"\"\\x\"", "a bad escape at offset 1"},
        {"\"\\u12g4\"", "a bad escape at offset 1"},
        {"\"\\ud83d\"", "a lone surrogate at offset 1"},
        {"\"\\ud83d\\u0041\"", "a lone surrogate at offset 1"},
        {"\"\\ude00\\ude00\"", "a lone surrogate at offset 1"},
        {"\"0123456789\xc0\x80 and more\"", "invalid UTF-8 at offset 11"},
        {"\"\xed\xa0\x80\"", "invalid UTF-8 at offset 1"},
    };
    for (size_t i = 0; i < count_of(cases); i++)
        assert_refused(slice_of(cases[i][0]), cases[i][1]);
    assert_refused(SLICE("{}\0"), "more text after the value at offset 2");
}

TEST(every_cut_is_reported_as_one)
{
    struct slice text =
        SLICE("{\"name\": [-1.5e+3, true, null, \"é日😀\\n\\u00e9\\ud83d\\ude00\"], \"b\": {}}");
    for (size_t size = 1; size < text.size; size++)
        assert_refused((struct slice){text.data, size}, "it is cut short");
}

TEST(nesting_has_a_limit)
{
    char text[2 * (JSON_DEPTH_MAX + 1)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    struct error error;
    assert_true(json_check((struct slice){text + 1, sizeof text - 2}, &error));
    assert_refused((struct slice){text, sizeof text}, "nested more than 256 levels deep");
}

TEST(an_object_is_split_in_place)
{
    char text[] = "\n{\"t\\u00e9\" :\"a\\\"\\ud83d\\ude00 and a longer tail\",\"n\":1.50 , \"o\": "
                  "{ \"a\":[\"\\n\"] },\"\":null}";
    struct header members[4];
    struct error error;
    size_t count;
    assert_true(json_count_object(slice_of(text), &count, &error));
    assert_int_equal(count, 4);
    json_read_object(text, strlen(text), members);
    assert_slice(members[0].name, "té");
    assert_slice(members[0].value, "a\"😀 and a longer tail");
    assert_int_equal(members[0].type, HEADER_TEXT);
    assert_slice(members[1].value, "1.50");
    assert_int_equal(members[1].type, HEADER_JSON);
    assert_slice(members[2].value, "{ \"a\":[\"\\n\"] }");
    assert_slice(members[3].name, "");
    assert_slice(members[3].value, "null");

    assert_true(json_count_object(SLICE(" null"), &count, &error));
    assert_int_equal(count, 0);
    assert_false(json_count_object(SLICE("[1]"), &count, &error));
    assert_string_equal(error.text, "not a JSON object");
    assert_false(json_count_object(SLICE("{\"a\":1"), &count, &error));
}

TEST(utf8_is_judged_as_by_libunistring)
{
    static const char edges[] =
        "\x7f\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf4\xf5\xff";
    unsigned seed = 1;
    for (int round = 0; round < 300000; round++) {
        char text[20];
        size_t size = 4 + random_below(&seed, sizeof text - 3),
               start = random_below(&seed, size - 3);
        memset(text, 'a', sizeof text);
        for (size_t i = random_below(&seed, 4); i < 4; i++)
            text[start + i] = edges[random_below(&seed, sizeof edges - 1)];
        assert_int_equal(utf8_is_valid((struct slice){text, size}),
                         !u8_check((const uint8_t *)text, size));
    }
}

RUN_TESTS(cmocka_unit_test(any_value_may_stand_alone_in_any_white_space),
          cmocka_unit_test(an_error_names_the_cause_and_the_place),
          cmocka_unit_test(every_cut_is_reported_as_one), cmocka_unit_test(nesting_has_a_limit),
          cmocka_unit_test(an_object_is_split_in_place),
          cmocka_unit_test(utf8_is_judged_as_by_libunistring))
