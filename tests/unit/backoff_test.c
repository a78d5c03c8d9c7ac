#include "tests/unit/test.h"

#include "base/backoff.h"

TEST(doubles_up_to_the_ceiling_with_jitter)
{
    struct backoff backoff = {.first_us = 100, .ceiling_us = 1000, .seed = 7};
    const int64_t ranges[] = {100, 200, 400, 800, 1000, 1000};
    for (size_t i = 0; i < count_of(ranges); i++)
        assert_in_range(backoff_next_us(&backoff), ranges[i] / 2, ranges[i]);
    assert_int_not_equal(backoff_next_us(&backoff), backoff_next_us(&backoff));
    backoff_reset(&backoff);
    assert_in_range(backoff_next_us(&backoff), 50, 100);
}

RUN_TESTS(cmocka_unit_test(doubles_up_to_the_ceiling_with_jitter))
