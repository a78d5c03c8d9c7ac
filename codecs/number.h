/* Numbers between text, decimal and binary. libc's conversions take hundreds of nanoseconds and
 * depend on the locale, so they serve only for subnormal values and the rarest roundings. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/slice.h"

enum {
    NUMBER_BYTES_MAX = 48, /* of room, which any function here may use */
};

extern const uint64_t powers_of_ten[20];

static inline int number_digit_count(uint64_t value)
{
    int guess = (64 - __builtin_clzll(value | 1)) * 1233 >> 12; /* 1233 / 4096 is log10(2) */
    return guess + ((value | 1) >= powers_of_ten[guess]);
}

/* How many of eight little-endian bytes are digits, before the first that is not. */
static inline int number_leading_digits(uint64_t word)
{
    uint64_t values = word ^ EACH_BYTE('0');
    uint64_t others = (values | (values + EACH_BYTE(6))) & EACH_BYTE(0xf0);
    return others ? __builtin_ctzll(others) / 8 : 8;
}

/* Each returns the end of what it wrote, and touches nothing past it. */
char *number_put_unsigned(char *out, uint64_t value);
char *number_put_signed(char *out, int64_t value);

/* digits * 10^exponent */
struct decimal {
    uint64_t digits;
    int exponent;
    bool negative;
    bool integer;   /* it was written without a point or an exponent */
    bool truncated; /* digits other than 0 did not fit */
};

/* Takes a number as JSON or PostgreSQL writes it. */
bool decimal_parse(struct slice text, struct decimal *decimal);
/* The nearest double, or with `single` the nearest float. */
double decimal_to_binary(struct decimal decimal, bool single);
/* The fewest digits that give this finite value back. */
struct decimal decimal_of_binary(double value, bool single);

/* Writes a finite value as .NET does, which is valid JSON: 0.0001, 1E-05, 100, 1.5E+17. */
char *number_put_binary(char *out, double value, bool single);

/* A JSON number in the plainest type that holds its exact value. */
struct number {
    enum {
        NUMBER_SIGNED,
        NUMBER_UNSIGNED, /* too large to be signed */
        NUMBER_DOUBLE,   /* whose shortest digits are those of the text */
        NUMBER_TEXT,     /* anything else */
    } kind;
    union {
        int64_t integer;
        uint64_t large;
        double real;
    };
};

struct number number_of_json(struct slice text);

static inline uint64_t bits_of_double(double value)
{
    uint64_t bits;
    return memcpy(&bits, &value, sizeof bits), bits;
}

static inline double double_of_bits(uint64_t bits)
{
    double value;
    return memcpy(&value, &bits, sizeof value), value;
}

static inline uint32_t bits_of_float(float value)
{
    uint32_t bits;
    return memcpy(&bits, &value, sizeof bits), bits;
}

static inline float float_of_bits(uint32_t bits)
{
    float value;
    return memcpy(&value, &bits, sizeof value), value;
}
