#include "codecs/number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/units.h"
#include "codecs/wide_power.h"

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

static const uint64_t powers_of_five[POWER_OF_FIVE_MAX + 1] = {
    1,
    5,
    25,
    125,
    625,
    3125,
    15625,
    78125,
    390625,
    1953125,
    9765625,
    48828125,
    244140625,
    1220703125,
    6103515625,
    30517578125,
    152587890625,
    762939453125,
    3814697265625,
    19073486328125,
    95367431640625,
    476837158203125,
    2384185791015625,
    11920928955078125,
    59604644775390625,
    298023223876953125,
    1490116119384765625,
    7450580596923828125,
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

/* Joins neighbours in all lanes at once: digits to pairs, pairs to fours, fours to the whole. */
static inline uint64_t value_of_eight(uint64_t word)
{
    uint64_t lanes = word & EACH_BYTE(15);
    lanes = (lanes * 10 + (lanes >> 8)) & 0x00ff00ff00ff00ff;
    lanes = (lanes * 100 + (lanes >> 16)) & 0x0000ffff0000ffff;
    return (lanes * 10000 + (lanes >> 32)) & UINT32_MAX;
}

/* The reverse, with divisions by 100 and by 10 that are exact for so few digits. */
static inline char *put_eight(char *out, uint64_t value)
{
    uint64_t lanes = value / 10000 | value % 10000 << 32;
    uint64_t high = lanes * 5243 >> 19 & 0x0000007f0000007f;
    lanes = high | (lanes - high * 100) << 16;
    high = lanes * 103 >> 10 & 0x000f000f000f000f;
    return store_le64(out, high | (lanes - high * 10) << 8 | EACH_BYTE('0'));
}

/* Takes up to eight digits at once from a text that long, which spares a mispredicted branch. */
static inline __attribute__((always_inline)) const char *
take_digits(struct slice text, const char *at, bool fraction, struct decimal *decimal)
{
    const char *end = text.data + text.size;
    while (text.size >= 8 && at < end && decimal->digits < powers_of_ten[11]) {
        const char *start = MIN(at, end - 8);
        uint64_t word = load_le64(start) >> 8 * (at - start);
        int count = number_leading_digits(word);
        if (count)
            decimal->digits =
                decimal->digits * powers_of_ten[count] + value_of_eight(word << 8 * (8 - count));
        decimal->exponent -= count * fraction;
        at += count;
        if (count < 8)
            return at;
    }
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

static inline __attribute__((always_inline)) bool parse(struct slice text, struct decimal *decimal)
{
    const char *end = text.data + text.size;
    *decimal = (struct decimal){.negative = text.size && *text.data == '-'};
    const char *start = text.data + decimal->negative;
    const char *at = take_digits(text, start, false, decimal);
    decimal->integer = at == end;
    if (at > start && at < end && *at == '.')
        at = take_digits(text, start = at + 1, true, decimal);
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

/* Without a decimal point, the locale has no say. */
static double convert_with_libc(uint64_t digits, int exponent, bool single)
{
    char text[2 * NUMBER_BYTES_MAX];
    char *end = number_put_unsigned(text, digits);
    *end++ = 'e';
    *number_put_signed(end, exponent) = '\0';
    return single ? strtof(text, NULL) : strtod(text, NULL);
}

static inline int binary_magnitude(double value)
{
    return (int)(bits_of_double(value) >> FRACTION_BITS) - EXPONENT_BIAS;
}

/* Baseline x86-64 has only BSR for this, which is microcoded on AMD and stalls the conversion. */
static inline int leading_zeros(uint64_t value)
{
    int dropped = value >> DBL_MANT_DIG ? 64 - DBL_MANT_DIG : 0;
    return 63 - dropped - binary_magnitude((double)(int64_t)(value >> dropped));
}

static inline bool is_normal_magnitude(int magnitude, bool single)
{
    return magnitude >= (single ? FLT_MIN_EXP : DBL_MIN_EXP) &&
           magnitude < (single ? FLT_MAX_EXP : DBL_MAX_EXP);
}

/* Leaves to libc whatever the error of the wide power could change. */
static double convert_wide(uint64_t digits, int exponent, bool single)
{
    if (abs(exponent) > WIDE_POWER_MAX)
        return convert_with_libc(digits, exponent, single);
    int shift = leading_zeros(digits);
    __uint128_t product = wide_power_times(exponent, digits << shift);
    int64_t leading = (int64_t)(product >> 65 | 1);
    double rounded = single ? (float)leading : (double)leading;
    int scale = wide_power_magnitude(exponent) - shift + 2;
    if ((uint64_t)product + 2 <= 2 ||
        !is_normal_magnitude(binary_magnitude(rounded) + scale, single))
        return convert_with_libc(digits, exponent, single);
    return double_of_bits(bits_of_double(rounded) + ((uint64_t)scale << FRACTION_BITS));
}

static inline double convert(uint64_t digits, int exponent, bool single)
{
    if (digits == 0)
        return 0;
    /* Both operands are exact, so the division rounds correctly. */
    if (!single && digits >> DBL_MANT_DIG == 0 && exponent <= 0 && exponent >= -18)
        return (double)(int64_t)digits / (double)(int64_t)powers_of_ten[-exponent];
    if (abs(exponent) > POWER_OF_FIVE_MAX)
        return convert_wide(digits, exponent, single);

    /* Finds the leading 62 bits or more. The last of them records whether any others follow, which
     * is all that rounding needs to know. */
    uint64_t power = powers_of_five[abs(exponent)], leading;
    int digits_shift = leading_zeros(digits), power_shift = leading_zeros(power);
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

static inline double with_sign(double value, bool negative)
{
    return double_of_bits(bits_of_double(value) | (uint64_t)negative << 63);
}

double decimal_to_binary(struct decimal decimal, bool single)
{
    return with_sign(convert(decimal.digits, decimal.exponent, single), decimal.negative);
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

/* A positive value times a power of ten. */
struct scaled {
    __uint128_t value; /* with `shift` bits of fraction */
    int shift;
    /* The integers that lie nearer to it than to its binary neighbours. */
    uint64_t low;
    uint64_t high;
};

/* A positive value in quarters of the distance to the next one. */
struct quarters {
    uint64_t value;
    uint64_t below; /* how far its range reaches down; it reaches 2 up */
    int exponent;   /* of two, for a quarter */
    bool odd;       /* a tie goes to the even mantissa, so this does not own its range's ends */
};

static inline struct quarters quarters_of(double value, bool single)
{
    uint64_t hidden = UINT64_C(1) << FRACTION_BITS, fraction = bits_of_double(value) % hidden;
    int unused = single ? DBL_MANT_DIG - FLT_MANT_DIG : 0;
    uint64_t mantissa = (hidden | fraction) >> unused;
    return (struct quarters){4 * mantissa, fraction ? 2 : 1,
                             binary_magnitude(value) - FRACTION_BITS + unused - 2, mantissa % 2};
}

static inline struct scaled scaled_of(__uint128_t low, __uint128_t value, __uint128_t high,
                                      int shift, bool odd)
{
    return (struct scaled){value, shift, (uint64_t)((low - 1 + odd) >> shift) + 1,
                           (uint64_t)((high - odd) >> shift)};
}

/* Exactly. The result must be below 10^18. */
static inline struct scaled scale(double value, bool single, int exponent)
{
    struct quarters quarters = quarters_of(value, single);
    uint64_t power = powers_of_five[exponent];
    int shift = -quarters.exponent - exponent;
    __uint128_t quarter = shift < 0 ? power << -shift : power, middle = quarter * quarters.value;
    return scaled_of(middle - quarter * quarters.below, middle, middle + 2 * quarter, MAX(shift, 0),
                     quarters.odd);
}

/* With 64 bits of fraction, the last few of which may be wrong. They matter only right beside a
 * whole or a half: there this rounds to it, and sets `doubtful`. */
static inline __uint128_t approximate(uint64_t quarters, int exponent, int shift, bool *doubtful)
{
    const uint64_t slack = 4, half = UINT64_C(1) << 63;
    __uint128_t product = wide_power_times(exponent, quarters << shift);
    uint64_t past = ((uint64_t)product + slack) % half;
    if (past > slack)
        return product;
    *doubtful = true;
    return product + slack - past;
}

/* As scale, for any exponent that gives 17 or 18 digits. Returns false if it cannot be sure. */
static inline bool scale_wide(double value, bool single, int exponent, struct scaled *scaled)
{
    struct quarters quarters = quarters_of(value, single);
    int shift = quarters.exponent + wide_power_magnitude(exponent) + 1;
    bool doubtful = false;
    *scaled =
        scaled_of(approximate(quarters.value - quarters.below, exponent, shift, &doubtful),
                  approximate(quarters.value, exponent, shift, &doubtful),
                  approximate(quarters.value + 2, exponent, shift, &doubtful), 64, quarters.odd);
    /* An integer over a small power of five cannot come that close without being whole. */
    return !doubtful || (exponent < 0 && exponent > -POWER_OF_FIVE_MAX + 2);
}

/* Drops digits from the range if some number in it ends in that many zeros. */
static inline int narrow(struct scaled *scaled, uint64_t power, int digits)
{
    uint64_t high = scaled->high / power;
    if (high * power < scaled->low)
        return 0;
    scaled->low = (scaled->low + power - 1) / power;
    scaled->high = high;
    return digits;
}

/* The number in the range that is nearest to the value, once that many digits are dropped. */
static inline uint64_t nearest(const struct scaled *scaled, int dropped)
{
    __uint128_t unit = (__uint128_t)powers_of_ten[dropped] << scaled->shift;
    uint64_t digits = scaled->value >> scaled->shift;
    if (dropped)
        digits /= powers_of_ten[dropped];
    digits += 2 * (scaled->value - digits * unit) + digits % 2 > unit;
    return MIN(MAX(digits, scaled->low), scaled->high);
}

/* Scales the value to 17 or 18 digits, and finds the roundest integer in its range. */
static inline struct decimal shortest(double value, bool single)
{
    int exponent = 16 - (binary_magnitude(value) * 78913 >> 18); /* 78913 / 2^18 is log10(2) */
    struct scaled scaled;
    if (exponent >= 0 && exponent <= POWER_OF_FIVE_MAX)
        scaled = scale(value, single, exponent);
    else if (!is_normal_magnitude(binary_magnitude(value), single) ||
             !scale_wide(value, single, exponent, &scaled))
        return shortest_with_libc(value, single);
    int dropped = narrow(&scaled, 1000, 3);
    if (dropped) {
        dropped += narrow(&scaled, 100000000, 8);
        dropped += narrow(&scaled, 10000, 4);
    }
    dropped += narrow(&scaled, 100, 2);
    dropped += narrow(&scaled, 10, 1);
    return (struct decimal){
        .digits = scaled.low == scaled.high ? scaled.low : nearest(&scaled, dropped),
        .exponent = dropped - exponent,
    };
}

struct decimal decimal_of_binary(double value, bool single)
{
    struct decimal decimal = value == 0 ? (struct decimal){0} : shortest(fabs(value), single);
    decimal.negative = signbit(value);
    return decimal;
}

char *number_put_binary(char *out, double value, bool single)
{
    enum {
        DIGITS_END = 24,
        COPIED = 24, /* more than enough, since a copy of a fixed size needs no call or branch */
    };
    struct decimal decimal = decimal_of_binary(value, single);
    int count = number_digit_count(decimal.digits), magnitude = decimal.exponent + count - 1;
    char padded[DIGITS_END + COPIED + 16]; /* the digits, between zeros */
    memset(padded, '0', sizeof padded);
    padded[DIGITS_END - 17] += (char)(decimal.digits / powers_of_ten[16]);
    put_eight(
        put_eight(padded + DIGITS_END - 16, decimal.digits / powers_of_ten[8] % powers_of_ten[8]),
        decimal.digits % powers_of_ten[8]);

    bool plain = magnitude >= -4 && magnitude <= (single ? 8 : 16);
    int whole = plain && magnitude > 0 ? magnitude + 1 : 1;
    count += plain && magnitude < 0 ? -magnitude : 0;
    *out = '-';
    out += decimal.negative;
    memcpy(out, padded + DIGITS_END - count, COPIED);
    out[whole] = '.';
    memcpy(out + whole + 1, padded + DIGITS_END - count + whole, COPIED);
    out += count > whole ? count + 1 : whole;
    if (plain)
        return out;
    out = mempcpy(out, magnitude < 0 ? "E-0" : "E+0", 3);
    return number_put_unsigned(out - (abs(magnitude) >= 10), abs(magnitude));
}

static inline bool prints_back(struct decimal decimal, double value)
{
    /* With so few digits, doubles lie closer together than the decimals do. */
    if (decimal.digits == 0 || (decimal.digits >> FRACTION_BITS == 0 && isnormal(value)))
        return true;
    if (isinf(value) || value == 0)
        return false;
    strip_zeros(&decimal);
    if (decimal.exponent <= 0 && decimal.exponent >= -POWER_OF_FIVE_MAX &&
        decimal.digits < powers_of_ten[17]) {
        struct scaled scaled = scale(value, false, -decimal.exponent);
        return !narrow(&scaled, 10, 1) && nearest(&scaled, 0) == decimal.digits;
    }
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
                           .real = with_sign(value, decimal.negative)};
}
