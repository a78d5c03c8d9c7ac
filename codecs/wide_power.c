#include "codecs/wide_power.h"

enum {
    LIMBS = 32, /* of 64 bits, the lowest first; half of them are a fraction */
};

__uint128_t wide_powers[2 * WIDE_POWER_MAX + 1];

static __uint128_t leading_bits(const uint64_t *limbs)
{
    int top = LIMBS - 1;
    while (top > 2 && !limbs[top])
        top--;
    int shift = __builtin_clzll(limbs[top]);
    return ((__uint128_t)limbs[top] << 64 | limbs[top - 1]) << shift |
           (__uint128_t)limbs[top - 2] << shift >> 64;
}

/* A power of ten has the leading bits of that power of five. */
__attribute__((constructor)) static void fill_wide_powers(void)
{
    uint64_t rising[LIMBS] = {[LIMBS / 2] = 1}, falling[LIMBS] = {[LIMBS / 2] = 1};
    for (int exponent = 0; exponent <= WIDE_POWER_MAX; exponent++) {
        wide_powers[WIDE_POWER_MAX + exponent] = leading_bits(rising);
        wide_powers[WIDE_POWER_MAX - exponent] = leading_bits(falling);
        __uint128_t carry = 0, rest = 0;
        for (int low = 0, high = LIMBS - 1; low < LIMBS; low++, high--) {
            carry = (carry >> 64) + (__uint128_t)rising[low] * 5;
            rising[low] = (uint64_t)carry;
            rest = rest % 5 << 64 | falling[high];
            falling[high] = (uint64_t)(rest / 5);
        }
    }
}
