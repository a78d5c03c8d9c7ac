/* Numbers between text, decimal and binary. libc's conversions take hundreds of nanoseconds and
 * depend on the locale, so they serve only for very large and very small magnitudes. */
#pragma once

#include <stdint.h>

#include "base/slice.h"

enum {
    NUMBER_BYTES_MAX = 32, /* that any function here writes */
};

extern const uint64_t powers_of_ten[20];

static inline int number_digit_count(uint64_t value)
{
    int guess = (64 - __builtin_clzll(value | 1)) * 1233 >> 12; /* 1233 / 4096 is log10(2) */
    return guess + ((value | 1) >= powers_of_ten[guess]);
}

/* Each returns the end of what it wrote. */
char *number_put_unsigned(char *out, uint64_t value);
char *number_put_signed(char *out, int64_t value);
