/* Powers of ten as their leading 128 bits, for numbers that are too large or small to scale
 * exactly. */
#pragma once

#include <stdint.h>

enum {
    WIDE_POWER_MAX = 330, /* enough for any normal double, in either direction */
};

/* Rounded down, and indexed by the exponent plus WIDE_POWER_MAX. */
extern __uint128_t wide_powers[2 * WIDE_POWER_MAX + 1];

/* The place of the leading bit of 10^exponent. */
static inline int wide_power_magnitude(int exponent)
{
    return exponent * 217706 >> 16; /* 217706 / 2^16 is log2(10) */
}

/* factor * 10^exponent / 2^(magnitude - 63), or up to 2 less. */
static inline __uint128_t wide_power_times(int exponent, uint64_t factor)
{
    __uint128_t power = wide_powers[exponent + WIDE_POWER_MAX];
    return (power >> 64) * factor + ((__uint128_t)(uint64_t)power * factor >> 64);
}
