#include "codecs/number.h"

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
