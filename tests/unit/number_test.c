#include "tests/unit/test.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "codecs/number.h"

static uint64_t random_bits(unsigned *seed)
{
    return (uint64_t)rand_r(seed) << 42 ^ (uint64_t)rand_r(seed) << 21 ^ rand_r(seed);
}

static double libc_parse(const char *text, bool single)
{
    return single ? strtof(text, NULL) : strtod(text, NULL);
}

static void assert_printed(double value, bool single, const char *expected)
{
    char out[NUMBER_BYTES_MAX];
    assert_slice((struct slice){out, number_put_binary(out, value, single) - out}, expected);
}

TEST(integers_print_as_with_printf)
{
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        uint64_t value = round < 40 ? powers_of_ten[round / 2] - round % 2
                                    : random_bits(&seed) >> random_below(&seed, 64);
        char out[NUMBER_BYTES_MAX], expected[NUMBER_BYTES_MAX];
        snprintf(expected, sizeof expected, "%" PRIu64, value);
        assert_slice((struct slice){out, number_put_unsigned(out, value) - out}, expected);
        snprintf(expected, sizeof expected, "%" PRId64, (int64_t)value);
        assert_slice((struct slice){out, number_put_signed(out, (int64_t)value) - out}, expected);
    }
}

static void assert_rounds_as_libc(const char *text)
{
    struct decimal decimal;
    assert_true(decimal_parse(slice_of(text), &decimal));
    for (int single = 0; single < 2; single++)
        if (bits_of_double(decimal_to_binary(decimal, single)) !=
            bits_of_double(libc_parse(text, single)))
            fail_msg("%s is rounded wrongly", text);
}

TEST(decimals_round_as_with_strtod)
{
    const char *hard[] = {"9007199254740993.0",
                          "9007199254740995e0",
                          "4503599627370496.5",
                          "4503599627370497.5",
                          "7.038531e-26",
                          "16777217",
                          "1e23",
                          "-0",
                          "4.9e-324",
                          "3.4028236e38"};
    for (size_t i = 0; i < count_of(hard); i++)
        assert_rounds_as_libc(hard[i]);
    unsigned seed = 2;
    for (int round = 0; round < 100000; round++) {
        char text[64];
        snprintf(text, sizeof text, "%" PRIu64 "e%d", random_bits(&seed) >> random_below(&seed, 64),
                 round % 2 ? (int)random_below(&seed, 61) - 30
                           : (int)random_below(&seed, 701) - 350);
        assert_rounds_as_libc(text);
    }
}

/* They must give the value back, printf must not manage with fewer, and if printf manages with as
 * many then it has the same ones. */
static void assert_shortest(double value, bool single)
{
    char text[NUMBER_BYTES_MAX], other[2 * NUMBER_BYTES_MAX];
    *number_put_binary(text, value, single) = '\0';
    assert_int_equal(bits_of_double(libc_parse(text, single)), bits_of_double(value));
    struct decimal decimal = decimal_of_binary(value, single), nearest;
    int count = number_digit_count(decimal.digits);
    snprintf(other, sizeof other, "%.*e", count - 2, value);
    if (count > 1 && libc_parse(other, single) == value)
        fail_msg("%s is longer than %s", text, other);
    snprintf(other, sizeof other, "%.*e", count - 1, value);
    assert_true(decimal_parse(slice_of(other), &nearest));
    if (libc_parse(other, single) == value)
        assert_int_equal(decimal.digits, nearest.digits);
    if (!single)
        assert_int_equal(number_of_json(slice_of(strpbrk(text, ".E") ? text : "0.0")).kind,
                         NUMBER_DOUBLE);
}

TEST(binary_values_print_their_shortest_digits)
{
    for (uint64_t exponent = 1; exponent < 2047; exponent++)
        for (int step = -1; step <= 1; step++)
            assert_shortest(double_of_bits((exponent << 52) + step), false);
    for (uint32_t exponent = 1; exponent < 255; exponent++)
        assert_shortest(float_of_bits(exponent << 23), true);
    for (int exponent = -323; exponent < 308; exponent++) {
        char text[NUMBER_BYTES_MAX];
        for (int digit = 1; digit < 10; digit++) {
            snprintf(text, sizeof text, "%de%d", digit, exponent);
            assert_rounds_as_libc(text);
            assert_shortest(strtod(text, NULL), false);
        }
    }
    unsigned seed = 3;
    for (int round = 0; round < 30000; round++) {
        uint64_t exponent = 1023 - 45 + random_below(&seed, 110);
        double value = double_of_bits(exponent << 52 | random_bits(&seed) >> 12);
        double price = rand_r(&seed) / (double)powers_of_ten[random_below(&seed, 12)];
        assert_shortest(round % 2 ? value : -price, false);
        assert_shortest((float)(round % 2 ? -value : price), true);
        assert_shortest(double_of_bits(random_bits(&seed) % bits_of_double(INFINITY)), false);
        assert_shortest(float_of_bits(random_bits(&seed) % bits_of_float(INFINITY)), true);
    }
}

TEST(notation_is_that_of_dotnet)
{
    assert_printed(0.0001, false, "0.0001");
    assert_printed(0.00001, false, "1E-05");
    assert_printed(1e16, false, "10000000000000000");
    assert_printed(1.5e17, false, "1.5E+17");
    assert_printed(1e23, false, "1E+23");
    assert_printed(5e-324, false, "5E-324");
    assert_printed(0x1p-44, false, "5.684341886080802E-14");
    assert_printed(-0.0, false, "-0");
    assert_printed(-123.456, false, "-123.456");
    assert_printed(123456789.0F, true, "123456790");
    assert_printed(1e9F, true, "1E+09");
}

static void assert_kinds(const char *texts, int kind)
{
    for (size_t size; (size = strcspn(texts, " ")); texts += size + (texts[size] == ' '))
        if ((int)number_of_json((struct slice){texts, size}).kind != kind)
            fail_msg("%.*s is of another kind", (int)size, texts);
}

TEST(a_number_gets_a_binary_type_only_if_that_keeps_its_value)
{
    assert_kinds("0 -1 9223372036854775807 -9223372036854775808", NUMBER_SIGNED);
    assert_kinds("9223372036854775808 18446744073709551615", NUMBER_UNSIGNED);
    assert_kinds("-0 0.0 0e999 19.90 1e2 0.30000000000000004 1.7976931348623157e308 5e-324 "
                 "1.50000000000000000000000000000000 0.00000000000000000000000000000001",
                 NUMBER_DOUBLE);
    assert_kinds("18446744073709551616 -9223372036854775809 100000000000000000000 1e309 1e-400 "
                 "0.10000000000000001 9007199254740993.0 1.000000000000000000000001 4e-324 "
                 "1e99999999999999999999",
                 NUMBER_TEXT);
}

TEST(a_decimal_is_a_double_just_when_that_prints_the_same_digits)
{
    unsigned seed = 4;
    for (int round = 0; round < 200000; round++) {
        uint64_t digits = random_bits(&seed) % powers_of_ten[14 + random_below(&seed, 4)];
        digits = digits * 10 + 1 + random_below(&seed, 9);
        int exponent = (int)random_below(&seed, 36) - 30;
        char text[64];
        snprintf(text, sizeof text, "%" PRIu64 "e%d", digits, exponent);
        double value = strtod(text, NULL);
        struct decimal back = decimal_of_binary(value, false);
        struct number number = number_of_json(slice_of(text));
        if (back.digits == digits && back.exponent == exponent
                ? number.kind != NUMBER_DOUBLE || number.real != value
                : number.kind != NUMBER_TEXT)
            fail_msg("%s has the wrong kind or value", text);
    }
}

RUN_TESTS(cmocka_unit_test(integers_print_as_with_printf),
          cmocka_unit_test(decimals_round_as_with_strtod),
          cmocka_unit_test(binary_values_print_their_shortest_digits),
          cmocka_unit_test(notation_is_that_of_dotnet),
          cmocka_unit_test(a_number_gets_a_binary_type_only_if_that_keeps_its_value),
          cmocka_unit_test(a_decimal_is_a_double_just_when_that_prints_the_same_digits))
