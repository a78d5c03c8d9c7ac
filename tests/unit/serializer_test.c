#include "tests/unit/bytes.h"

#include "codecs/json_reader.h"
#include "codecs/json_writer.h"
#include "codecs/number.h"
#include "codecs/protobuf.h"
#include "codecs/serializer.h"
#include "codecs/utf8.h"

static struct buffer input, encoded, decoded;

static struct slice encode(enum serializer_kind kind, struct slice json)
{
    struct slice result;
    struct error error;
    if (!serializers[kind].encode(json, &encoded, &result, &error))
        fail_msg("%s", error.text);
    return result;
}

/* The JSON, or the text of the error. */
static struct slice decode(enum serializer_kind kind, struct slice bytes)
{
    static struct error error;
    struct slice result;
    return serializers[kind].decode(bytes, &decoded, &result, &error) ? result
                                                                      : slice_of(error.text);
}

static void assert_form(enum serializer_kind kind, const char *json, const char *hex)
{
    struct slice bytes = encode(kind, slice_of(json));
    assert_hex(bytes, slice_of(hex));
    assert_slice(decode(kind, bytes), json);
}

static void assert_decoded(enum serializer_kind kind, const char *hex, const char *json)
{
    assert_slice(decode(kind, bytes_of_hex(&input, slice_of(hex))), json);
}

static void assert_refused(enum serializer_kind kind, struct slice bytes, const char *reason)
{
    struct slice result;
    struct error error;
    assert_false(serializers[kind].decode(bytes, &decoded, &result, &error));
    assert_contains(error.text, reason);
}

TEST(raw_and_json_send_the_payload_itself)
{
    struct slice payload = SLICE(" {\"a\": 1.50} ");
    assert_ptr_equal(encode(SERIALIZER_JSON, payload).data, payload.data);
    assert_slice(decode(SERIALIZER_JSON, payload), payload.data);
    assert_slice(decode(SERIALIZER_RAW, encode(SERIALIZER_RAW, SLICE("\xff{"))), "\xff{");
}

TEST(all_but_raw_refuse_what_is_not_json)
{
    struct slice result;
    struct error error;
    for (int kind = SERIALIZER_JSON; kind < SERIALIZER_COUNT; kind++) {
        assert_false(
            serializers[kind].encode(SLICE("{\"a\":[1,\"\\ud800\"]}"), &encoded, &result, &error));
        assert_string_equal(error.text, "not JSON: a lone surrogate at offset 9");
    }
}

TEST(msgpack_uses_the_shortest_forms)
{
    assert_form(SERIALIZER_MSGPACK, "{\"a\":[null,true,false,\"\\n\"],\"\":{}}",
                "82 a161 94c0c3c2a10a a0 80");
    assert_form(SERIALIZER_MSGPACK, "[127,128,256,65536,4294967296,18446744073709551615]",
                "96 7f cc80 cd0100 ce00010000 cf0000000100000000 cfffffffffffffffff");
    assert_form(SERIALIZER_MSGPACK, "[-32,-33,-128,-129,-32768,-32769,-2147483648,-2147483649]",
                "98 e0 d0df d080 d1ff7f d18000 d2ffff7fff d280000000 d3ffffffff7fffffff");
    assert_form(SERIALIZER_MSGPACK, "[1.5,2.0,-0.0,1e999,-1e-9999]",
                "95 cb3ff8000000000000 cb4000000000000000 cb8000000000000000 c70501 3165393939 "
                "d701 2d31652d39393939");
}

TEST(protobuf_follows_its_schema)
{
    assert_form(SERIALIZER_PROTOBUF, "{\"a\":[null,false,-2,\"\"]}",
                "2a19 0a17 0a0161 1212 3210 0a020800 0a022000 0a023803 0a021a00");
    assert_form(SERIALIZER_PROTOBUF, "1.5", "11 000000000000f83f");
    assert_form(SERIALIZER_PROTOBUF, "1e999", "4205 3165393939");
}

TEST(what_other_encoders_may_write_is_read)
{
    assert_decoded(SERIALIZER_MSGPACK,
                   "dc0004 d30000000000000001 db00000001 61 ca3dcccccd c402fbff",
                   "[1,\"a\",0.1,\"+/8=\"]");
    assert_decoded(SERIALIZER_MSGPACK,
                   "93 d6ff00000001 d7ff1d6f2800695735a5 c70cff00000001ffffffffffffffff",
                   "[\"1970-01-01T00:00:01Z\",\"2026-01-02T03:04:05.123456Z\",\"1969-12-31T23:59:"
                   "59.000000001Z\"]");
    /* An unknown field, a value before its name, and an empty name left out. */
    assert_decoded(SERIALIZER_PROTOBUF, "7801 2a0f 0a07 12022001 0a0161 0a04 12023802",
                   "{\"a\":true,\"\":1}");
}

TEST(bodies_that_json_cannot_hold_are_refused)
{
    const struct {
        enum serializer_kind kind;
        const char *hex, *reason;
    } cases[] = {
        {SERIALIZER_MSGPACK, "c0c0", "more bytes after the value near offset 1"},
        {SERIALIZER_MSGPACK, "c1", "the unused code"},
        {SERIALIZER_MSGPACK, "810101", "a key that is not a string"},
        {SERIALIZER_MSGPACK, "a1ff", "not UTF-8"},
        {SERIALIZER_MSGPACK, "ca7fc00000", "NaN"},
        {SERIALIZER_MSGPACK, "d40200", "an extension of an unknown type"},
        {SERIALIZER_MSGPACK, "d501312c", "not a number"},
        {SERIALIZER_MSGPACK, "d4ff00", "a malformed timestamp"},
        {SERIALIZER_MSGPACK, "c70cff000000007fffffffffffffff", "outside the years"},
        {SERIALIZER_MSGPACK, "ddffffffff", "cut short"},
        {SERIALIZER_PROTOBUF, "", "a value of no kind"},
        {SERIALIZER_PROTOBUF, "0800 2001", "a value of two kinds"},
        {SERIALIZER_PROTOBUF, "1001", "wrong wire type"},
        {SERIALIZER_PROTOBUF, "0000", "a field number out of range"},
        {SERIALIZER_PROTOBUF, "7b", "a group"},
        {SERIALIZER_PROTOBUF, "38ffffffffffffffffff02", "more than 64 bits"},
        {SERIALIZER_PROTOBUF, "1a01ff", "not UTF-8"},
        {SERIALIZER_PROTOBUF, "11000000000000f07f", "an infinity"},
    };
    for (size_t i = 0; i < count_of(cases); i++)
        assert_refused(cases[i].kind, bytes_of_hex(&input, slice_of(cases[i].hex)),
                       cases[i].reason);
}

TEST(nesting_has_the_same_limit_in_both_directions)
{
    char text[2 * JSON_DEPTH_MAX + 1] = {0};
    memset(text, '[', JSON_DEPTH_MAX);
    memset(text + JSON_DEPTH_MAX, ']', JSON_DEPTH_MAX);
    assert_slice(decode(SERIALIZER_MSGPACK, encode(SERIALIZER_MSGPACK, slice_of(text))), text);
    bytes_of_hex(&input, SLICE("91"));
    buffer_append(&input, buffer_slice(&encoded));
    assert_refused(SERIALIZER_MSGPACK, buffer_slice(&input), JSON_TOO_DEEP);

    assert_slice(decode(SERIALIZER_PROTOBUF, encode(SERIALIZER_PROTOBUF, slice_of(text))), text);
    input.size = 0;
    size_t array = protobuf_open(&input, 6);
    protobuf_append_bytes(&input, 1, buffer_slice(&encoded));
    protobuf_close(&input, array);
    assert_refused(SERIALIZER_PROTOBUF, buffer_slice(&input), JSON_TOO_DEEP);
}

/* Mostly small, and now and then on either side of where a header grows. */
static size_t random_size(unsigned *seed, bool large)
{
    static const size_t edges[] = {16, 32, 128, 256, 16384, 65536};
    if (random_below(seed, 10))
        return random_below(seed, 6);
    return edges[random_below(seed, large ? 6 : 2)] - random_below(seed, 2);
}

static void add_string(unsigned *seed, bool name, bool large)
{
    static const uint32_t alphabets[] = {0x28, 0x80, 0x80, 0x800, 0xd800, 0x100000};
    uint32_t alphabet = alphabets[random_below(seed, count_of(alphabets))];
    struct buffer text = {0};
    for (size_t size = random_size(seed, large); text.size < size;) {
        uint32_t code = random_below(seed, alphabet) + (alphabet > 0xd800 ? 0x10000 : 0);
        buffer_commit(&text, utf8_put(buffer_reserve(&text, 4), code));
    }
    assert_null((name ? json_append_name : json_append_string)(&input, buffer_slice(&text)));
    buffer_free(&text);
}

/* Writes JSON in the spelling that the decoders use. */
static void add_value(unsigned *seed, int depth)
{
    size_t choice = random_below(seed, depth < 4 ? 10 : 7);
    int64_t integer = (rand_r(seed) - RAND_MAX / 2) * (INT64_C(1) << random_below(seed, 33)) >>
                      random_below(seed, 32);
    if (choice == 0) {
        buffer_append(
            &input, slice_of((const char *[]){"null,", "true,", "false,"}[(uint64_t)integer % 3]));
    } else if (choice <= 2) {
        json_append_signed(&input, integer);
    } else if (choice == 3) {
        json_append_binary(&input, (double)integer / (double)powers_of_ten[random_below(seed, 20)],
                           false, true);
    } else if (choice == 4) {
        buffer_format(&input, integer % 2 ? "%lld.%020d1," : "%lld1%020d,", (long long)integer | 1,
                      rand_r(seed));
    } else if (choice <= 6) {
        add_string(seed, false, depth < 2);
    } else {
        size_t count = random_size(seed, depth == 0);
        json_open(&input, choice == 7 ? '[' : '{');
        for (size_t i = 0; i < count; i++) {
            if (choice != 7)
                add_string(seed, true, false);
            add_value(seed, count > 32 ? 4 : depth + 1);
        }
        json_close(&input, choice == 7 ? ']' : '}');
    }
}

TEST(documents_survive_a_round_trip_and_their_cuts_are_refused)
{
    for (unsigned round = 0; round < 2000; round++) {
        unsigned seed = round;
        input.size = 0;
        add_value(&seed, 0);
        json_end(&input);
        for (int kind = SERIALIZER_MSGPACK; kind <= SERIALIZER_PROTOBUF; kind++) {
            struct slice bytes = encode(kind, buffer_slice(&input));
            if (!slice_equal(decode(kind, bytes), buffer_slice(&input)))
                fail_msg("%s changes the document of seed %u", serializers[kind].name, round);
            bytes.size = random_below(&seed, bytes.size);
            assert_refused(kind, bytes, bytes.size ? "cut short" : "not ");
        }
    }
}

RUN_TESTS(cmocka_unit_test(raw_and_json_send_the_payload_itself),
          cmocka_unit_test(all_but_raw_refuse_what_is_not_json),
          cmocka_unit_test(msgpack_uses_the_shortest_forms),
          cmocka_unit_test(protobuf_follows_its_schema),
          cmocka_unit_test(what_other_encoders_may_write_is_read),
          cmocka_unit_test(bodies_that_json_cannot_hold_are_refused),
          cmocka_unit_test(nesting_has_the_same_limit_in_both_directions),
          cmocka_unit_test(documents_survive_a_round_trip_and_their_cuts_are_refused))
