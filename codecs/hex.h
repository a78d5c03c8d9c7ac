/* Hex digits, as in JSON's escapes, bytea and UUIDs. */
#pragma once

#include <stdint.h>

/* The byte that two digits of either case stand for, or a negative number. */
static inline int hex_byte(const char *digits)
{
    /* One more than its value, so that other bytes have 0. */
    static const int8_t values[256] = {
        ['0'] = 1,  2,  3,  4,  5,  6,  7, 8, 9, 10, //
        ['A'] = 11, 12, 13, 14, 15, 16,              //
        ['a'] = 11, 12, 13, 14, 15, 16,
    };
    return (values[(uint8_t)digits[0]] - 1) * 16 | (values[(uint8_t)digits[1]] - 1);
}
