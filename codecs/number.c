#include "codecs/number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/units.h"

enum {
    POWER_OF_FIVE_MAX = 27,   /* the last that fits in 63 bits */
    EXPONENT_MAX = 100000000, /* far past any double, and far from overflowing an int */
    FRACTION_BITS = DBL_MANT_DIG - 1,
    EXPONENT_BIAS = DBL_MAX_EXP - 1,
};

const uint64_t powers_of_ten[20] = {
    1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,
    1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
};

char *number_put_unsigned(char *out, uint64_t value)
{
    char *end = out + number_digit_count(value), *at = end;
    for (; value >= 10; value /= 100) {
        unsigned pair = value % 100;
        *--at = (char)('0' + pair % 10);
        *--at = (char)('0' + pair / 10);
    }
    if (at > out)
        *out = (char)('0' + value);
    return end;
}

char *number_put_signed(char *out, int64_t value)
{
    *out = '-';
    return number_put_unsigned(out + (value < 0), value < 0 ? -(uint64_t)value : (uint64_t)value);
}

static inline const char *take_digits(const char *at, const char *end, bool fraction,
                                      struct decimal *decimal)
{
    for (unsigned digit; at < end && (digit = *at - '0') <= 9; at++) {
        if (decimal->digits < UINT64_MAX / 10 ||
            (decimal->digits == UINT64_MAX / 10 && digit <= UINT64_MAX % 10)) {
            decimal->digits = decimal->digits * 10 + digit;
            decimal->exponent -= fraction;
        } else {
            decimal->truncated |= digit != 0;
            decimal->exponent += !fraction;
        }
    }
    return at;
}

static inline bool parse(struct slice text, struct decimal *decimal)
{
    const char *end = text.data + text.size;
    *decimal = (struct decimal){.negative = text.size && *text.data == '-'};
    const char *start = text.data + decimal->negative;
    const char *at = take_digits(start, end, false, decimal);
    decimal->integer = at == end;
    if (at > start && at < end && *at == '.')
        at = take_digits(start = at + 1, end, true, decimal);
    if (at > start && at < end && (*at | 0x20) == 'e') {
        bool negative = ++at < end && *at == '-';
        at += at < end && (*at == '-' || *at == '+');
        int exponent = 0;
        for (start = at; at < end && (unsigned)(*at - '0') <= 9; at++)
            exponent = MIN(exponent * 10 + (*at - '0'), EXPONENT_MAX);
        decimal->truncated |= exponent == EXPONENT_MAX;
        decimal->exponent += negative ? -exponent : exponent;
    }
    return at > start && at == end;
}

bool decimal_parse(struct slice text, struct decimal *decimal)
{
    struct decimal result; /* a local stays in registers */
    bool valid = parse(text, &result);
    *decimal = result;
    return valid;
}

static uint64_t power_of_five(int exponent)
{
    int first = MIN(exponent, 19), second = exponent - first;
    return (powers_of_ten[first] >> first) * (powers_of_ten[second] >> second);
}

/* Without a decimal point, the locale has no say. */
static double convert_with_libc(uint64_t digits, int exponent, bool single)
{
    char text[2 * NUMBER_BYTES_MAX];
    char *end = number_put_unsigned(text, digits);
    *end++ = 'e';
    *number_put_signed(end, exponent) = '\0';
    return single ? strtof(text, NULL) : strtod(text, NULL);
}

static inline double convert(uint64_t digits, int exponent, bool single)
{
    if (digits == 0)
        return 0;
    /* Both operands are exact, so the division rounds correctly. */
    if (!single && digits >> DBL_MANT_DIG == 0 && exponent <= 0 && exponent >= -18)
        return (double)(int64_t)digits / (double)(int64_t)powers_of_ten[-exponent];
    if (abs(exponent) > POWER_OF_FIVE_MAX)
        return convert_with_libc(digits, exponent, single);

    /* Finds the leading 62 bits or more. The last of them records whether any others follow, which
     * is all that rounding needs to know. */
    uint64_t power = power_of_five(abs(exponent)), leading;
    int digits_shift = __builtin_clzll(digits), power_shift = __builtin_clzll(power);
    digits <<= digits_shift;
    power <<= power_shift;
    if (exponent >= 0) {
        __uint128_t product = (__uint128_t)digits * power;
        leading = (uint64_t)(product >> 64) | ((uint64_t)product != 0);
        exponent += 64 - digits_shift - power_shift;
    } else {
        __uint128_t dividend = (__uint128_t)digits << 62;
        leading = dividend / power;
        leading |= (__uint128_t)leading * power != dividend;
        exponent += power_shift - digits_shift - 62;
    }
    double scale = double_of_bits((uint64_t)(exponent + EXPONENT_BIAS) << FRACTION_BITS);
    return single ? (float)((float)leading * scale) : (double)leading * scale;
}

double decimal_to_binary(struct decimal decimal, bool single)
{
    double value = convert(decimal.digits, decimal.exponent, single);
    return decimal.negative ? -value : value;
}

static void strip_zeros(struct decimal *decimal)
{
    for (; decimal->digits && decimal->digits % 10 == 0; decimal->exponent++)
        decimal->digits /= 10;
}

static struct decimal shortest_with_libc(double value, bool single)
{
    bool subnormal = value < (single ? FLT_MIN : DBL_MIN);
    for (int count = subnormal ? 1 : single ? FLT_DIG : DBL_DIG;; count++) {
        char text[NUMBER_BYTES_MAX];
        snprintf(text, sizeof text, "%.*e", count - 1, value);
        struct decimal decimal = {0};
        const char *at = text;
        for (; *at != 'e'; at++)
            if (*at >= '0' && *at <= '9')
                decimal.digits = decimal.digits * 10 + (*at - '0');
        decimal.exponent = (int)strtol(at + 1, NULL, 10) - (count - 1);
        /* A power of two has more room above than below, so the next may fit where this does not.
         */
        double found = convert(decimal.digits, decimal.exponent, single);
        if (found < value)
            found = convert(++decimal.digits, decimal.exponent, single);
        if (found == value) {
            strip_zeros(&decimal);
            return decimal;
        }
    }
}

/* Drops digits from a range if some number in it ends in that many zeros. */
static inline int narrow(uint64_t *low, uint64_t *high, uint64_t power, int digits)
{
    uint64_t new_low = (*low + power - 1) / power, new_high = *high / power;
    if (new_low > new_high)
        return 0;
    *low = new_low;
    *high = new_high;
    return digits;
}

/* Scales the value to 17 or 18 digits, exactly, and finds the roundest integer that lies nearer to
 * it than to its neighbours. */
static struct decimal shortest(double value, bool single)
{
    uint64_t bits = bits_of_double(value), hidden = UINT64_C(1) << FRACTION_BITS;
    int top = (int)(bits >> FRACTION_BITS) - EXPONENT_BIAS;
    int scale = 16 - (top * 78913 >> 18); /* 78913 / 2^18 is log10(2) */
    if (scale < 0 || scale > POWER_OF_FIVE_MAX)
        return shortest_with_libc(value, single);

    int unused = single ? DBL_MANT_DIG - FLT_MANT_DIG : 0;
    uint64_t fraction = bits & (hidden - 1), mantissa = (hidden | fraction) >> unused;
    int shift = FRACTION_BITS - unused - top - scale + 2;
    __uint128_t quarter = (__uint128_t)power_of_five(scale) << MAX(-shift, 0);
    shift = MAX(shift, 0);
    __uint128_t middle = 4 * quarter * mantissa;
    /* A tie goes to the even mantissa, so an odd one does not own the ends of its range. */
    uint64_t low = ((middle - (fraction ? 2 : 1) * quarter - 1 + mantissa % 2) >> shift) + 1;
    uint64_t high = (middle + 2 * quarter - mantissa % 2) >> shift;
    int dropped = narrow(&low, &high, UINT64_C(10000000000000000), 16);
    dropped += narrow(&low, &high, 100000000, 8);
    dropped += narrow(&low, &high, 10000, 4);
    dropped += narrow(&low, &high, 100, 2);
    dropped += narrow(&low, &high, 10, 1);
    if (low < high) {
        __uint128_t unit = (__uint128_t)powers_of_ten[dropped] << shift;
        uint64_t nearest = (uint64_t)(middle >> shift) / powers_of_ten[dropped];
        nearest += 2 * (middle - nearest * unit) + nearest % 2 > unit;
        low = MIN(MAX(nearest, low), high);
    }
    return (struct decimal){.digits = low, .exponent = dropped - scale};
}

struct decimal decimal_of_binary(double value, bool single)
{
    struct decimal decimal = value == 0 ? (struct decimal){0} : shortest(fabs(value), single);
    decimal.negative = signbit(value);
    return decimal;
}

/* Writes the digits with a point after the first `whole` of them, unless that is all. */
static char *put_with_point(char *out, uint64_t digits, int count, int whole)
{
    if (whole == count)
        return number_put_unsigned(out, digits);
    char *end = number_put_unsigned(out + 1, digits);
    for (char carried = '.'; whole >= 0; whole--) {
        char replaced = whole ? out[whole] : 0;
        out[whole] = carried;
        carried = replaced;
    }
    return end;
}

char *number_put_binary(char *out, double value, bool single)
{
    struct decimal decimal = decimal_of_binary(value, single);
    int count = number_digit_count(decimal.digits), magnitude = decimal.exponent + count - 1;
    *out = '-';
    out += decimal.negative;
    if (magnitude < -4 || magnitude > (single ? 8 : 16)) {
        out = put_with_point(out, decimal.digits, count, 1);
        out = mempcpy(out, magnitude < 0 ? "E-0" : "E+0", 3);
        return number_put_unsigned(out - (abs(magnitude) >= 10), abs(magnitude));
    }
    if (decimal.exponent >= 0)
        return number_put_unsigned(out, decimal.digits * powers_of_ten[decimal.exponent]);
    if (magnitude >= 0)
        return put_with_point(out, decimal.digits, count, magnitude + 1);
    slice_put(out, SLICE("0.000"));
    return number_put_unsigned(out + 1 - magnitude, decimal.digits);
}

static inline bool prints_back(struct decimal decimal, double value)
{
    /* A double tells any two numbers of 15 digits apart. */
    if (decimal.digits == 0 || (decimal.digits < powers_of_ten[DBL_DIG] && isnormal(value)))
        return true;
    if (isinf(value) || value == 0)
        return false;
    strip_zeros(&decimal);
    struct decimal back = shortest(value, false);
    return back.digits == decimal.digits && back.exponent == decimal.exponent;
}

struct number number_of_json(struct slice text)
{
    struct decimal decimal;
    if (!parse(text, &decimal) || decimal.truncated || (decimal.integer && decimal.exponent))
        return (struct number){.kind = NUMBER_TEXT};
    uint64_t digits = decimal.digits;
    if (decimal.integer && !decimal.negative)
        return (struct number){digits > INT64_MAX ? NUMBER_UNSIGNED : NUMBER_SIGNED,
                               .large = digits};
    if (decimal.integer && digits) /* -0 needs a double */
        return (struct number){digits - 1 > INT64_MAX ? NUMBER_TEXT : NUMBER_SIGNED,
                               .large = -digits};
    double value = convert(digits, decimal.exponent, false);
    return (struct number){prints_back(decimal, value) ? NUMBER_DOUBLE : NUMBER_TEXT,
                           .real = decimal.negative ? -value : value};
}
