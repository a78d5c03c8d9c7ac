#include "tests/unit/test.h"

#include "codecs/json.h"
#include "codecs/json_line.h"

TEST(members_keep_non_strings_as_written)
{
    char text[] =
        "{\"n\": 1.50e400, \"o\": {\"a\": [1, \"}\\\"\"]}, \"\": null, \"s\\t\": \"a\\u001f\\\\\"}";
    struct header members[4];
    assert_int_equal(json_count_members(slice_of(text)), 4);
    json_split_members(text, strlen(text), members);
    assert_slice(members[0].value, "1.50e400");
    assert_int_equal(members[0].type, HEADER_JSON);
    assert_slice(members[1].value, "{\"a\": [1, \"}\\\"\"]}");
    assert_slice(members[2].name, "");
    assert_slice(members[2].value, "null");
    assert_slice(members[3].name, "s\t");
    assert_slice(members[3].value, "a\x1f\\");
    assert_int_equal(members[3].type, HEADER_TEXT);
}

TEST(anything_but_a_whole_object_is_refused)
{
    const char *texts[] = {"",       "[]",        "1",     "{", "{\"a\": 1", "{\"a\": 1}x",
                           "{1: 1}", "{\"a\": }", "{\"a\\"};
    for (size_t i = 0; i < count_of(texts); i++)
        assert_int_equal(json_count_members(slice_of(texts[i])), -1);
}

TEST(strings_survive_a_round_trip)
{
    unsigned seed = 3;
    for (int round = 0; round < 2000; round++) {
        char original[80];
        size_t size = random_below(&seed, sizeof original);
        size_t alphabet = 1 + random_below(&seed, 128);
        for (size_t i = 0; i < size; i++)
            original[i] = (char)(127 - random_below(&seed, alphabet));
        char text[6 * sizeof original + 64];
        char *end =
            json_put_string(slice_put(text, SLICE("{\"v\": ")), (struct slice){original, size});
        *end++ = '}';
        for (const char *byte = text; byte < end; byte++)
            assert_true(*byte >= ' ');
        struct header member;
        assert_int_equal(json_count_members((struct slice){text, end - text}), 1);
        json_split_members(text, end - text, &member);
        assert_true(slice_equal(member.value, (struct slice){original, size}));
    }
}

TEST(every_cut_of_a_line_is_torn_and_the_whole_is_not)
{
    struct header header = {SLICE("h"), SLICE("}"), HEADER_TEXT};
    struct event event = {.message_id = SLICE("m"),
                          .destination = SLICE("t"),
                          .routed_key = SLICE(""),
                          .headers = &header,
                          .header_count = 1,
                          .payload = SLICE("{\"é\"}\n")};
    struct arena arena = {0};
    struct error error;
    assert_true(json_line_encode(&event, &arena, &error));
    assert_slice(event.encoded, "{\"id\":\"m\",\"topic\":\"t\",\"key\":\"\",\"type\":null,"
                                "\"headers\":{\"h\":\"}\"},\"payload\":\"{\\\"é\\\"}\\n\"}\n");
    size_t whole = event.encoded.size - 1;
    for (size_t size = 1; size <= whole; size++)
        assert_int_equal(json_line_is_torn((struct slice){event.encoded.data, size}), size < whole);
    assert_false(json_line_is_torn(SLICE("someone's note")));
    arena_clear(&arena);
}

TEST(only_the_payload_may_be_binary)
{
    struct event event = {
        .message_id = SLICE("m"), .destination = SLICE("t"), .payload = SLICE("\xed\xa0\x80")};
    struct arena arena = {0};
    struct error error;
    assert_true(json_line_encode(&event, &arena, &error));
    assert_slice(event.encoded, "{\"id\":\"m\",\"topic\":\"t\",\"key\":null,\"type\":null,"
                                "\"headers\":{},\"payload_base64\":\"7aCA\"}\n");
    event.routed_key = SLICE("\xff");
    assert_false(json_line_encode(&event, &arena, &error));
    arena_clear(&arena);
}

RUN_TESTS(cmocka_unit_test(members_keep_non_strings_as_written),
          cmocka_unit_test(anything_but_a_whole_object_is_refused),
          cmocka_unit_test(strings_survive_a_round_trip),
          cmocka_unit_test(every_cut_of_a_line_is_torn_and_the_whole_is_not),
          cmocka_unit_test(only_the_payload_may_be_binary))
