#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
/* baton has a `fail` of its own. */
#undef fail
#undef fail_msg
#define fail_msg(format, ...) (print_error(format "\n", __VA_ARGS__), _fail(__FILE__, __LINE__))

#include "base/slice.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define RUN_TESTS(...)                                                                             \
    int main(void)                                                                                 \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return cmocka_run_group_tests(tests, NULL, NULL);                                          \
    }

/* A null text expects a null slice. */
static inline void assert_slice(struct slice slice, const char *expected)
{
    char *text = slice_copy(slice);
    assert_string_equal(text ? text : "(null)", expected ? expected : "(null)");
    assert_int_equal(slice.size, expected ? strlen(expected) : 0);
    free(text);
}

static inline void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        assert_string_equal(text, part);
}

static inline size_t random_below(unsigned *seed, size_t limit)
{
    return (size_t)rand_r(seed) % limit;
}
