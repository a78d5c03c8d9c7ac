#include "tests/unit/test.h"

#include <stdio.h>
#include <time.h>

#include "base/timestamp.h"
#include "base/units.h"

static void assert_rewritten(const char *text, int digits, const char *expected)
{
    int64_t time_us;
    char out[TIMESTAMP_BYTES_MAX];
    assert_true(timestamp_parse(slice_of(text), &time_us));
    assert_slice((struct slice){out, timestamp_put(out, time_us, digits) - out}, expected);
}

TEST(offsets_become_utc)
{
    assert_rewritten("2026-01-02 03:04:05+00", 0, "2026-01-02T03:04:05Z");
    assert_rewritten("2026-01-02T03:04:05Z", 0, "2026-01-02T03:04:05Z");
    assert_rewritten("2026-01-02 03:04:05", 0, "2026-01-02T03:04:05Z");
    assert_rewritten("2026-01-01 03:04:05+05:30", 0, "2025-12-31T21:34:05Z");
    assert_rewritten("1883-11-18 12:03:57-04:56:02", 0, "1883-11-18T16:59:59Z");
}

TEST(fractions_have_the_digits_asked_for)
{
    assert_rewritten("2026-01-02 03:04:05.123456+00", 7, "2026-01-02T03:04:05.1234560Z");
    assert_rewritten("2026-01-02 03:04:05.999999+00", 3, "2026-01-02T03:04:05.999Z");
    assert_rewritten("2026-01-02 03:04:05.012000", TIMESTAMP_SHORTEST, "2026-01-02T03:04:05.012Z");
    assert_rewritten("2026-01-02 03:04:05.000", TIMESTAMP_SHORTEST, "2026-01-02T03:04:05Z");
    assert_rewritten("1969-12-31T23:59:59.123456789Z", 7, "1969-12-31T23:59:59.1234560Z");
    char out[TIMESTAMP_BYTES_MAX + 2];
    assert_slice((struct slice){out, timestamp_put_nanoseconds(out, -1, 1) - out},
                 "1969-12-31T23:59:59.000000001Z");
}

TEST(only_real_dates_of_the_years_1_to_9999_are_taken)
{
    assert_rewritten("0001-01-01 00:00:00", 0, "0001-01-01T00:00:00Z");
    assert_rewritten("9999-12-31 23:59:59.999999", 6, "9999-12-31T23:59:59.999999Z");
    assert_rewritten("10000-01-01 05:29:59+05:30", 0, "9999-12-31T23:59:59Z");
    assert_rewritten("0001-12-31 19:03:58-04:56:02 BC", 0, "0001-01-01T00:00:00Z");
    assert_rewritten("2000-02-29 00:00:00", 0, "2000-02-29T00:00:00Z");
    const char *texts[] = {NULL,
                           "",
                           "infinity",
                           "2026-01-02",
                           "1900-02-29 00:00:00",
                           "2026-04-31 00:00:00",
                           "2026-00-01 00:00:00",
                           "2026-01-02 24:00:00",
                           "0000-01-01 00:00:00",
                           "0001-01-01 00:00:00+01",
                           "9999-12-31 23:00:00-01",
                           "10000-01-01 00:00:00",
                           "0044-03-15 00:00:00+00 BC",
                           "2026-01-02 03:04:05+"};
    for (size_t i = 0; i < count_of(texts); i++)
        assert_false(timestamp_parse(slice_of(texts[i]), &(int64_t){0}));
}

TEST(the_calendar_agrees_with_libc)
{
    unsigned seed = 1;
    for (int round = 0; round < 50000; round++) {
        time_t seconds = ((int64_t)random_below(&seed, 3652059) - 719162) * 86400 +
                         (int64_t)random_below(&seed, 86400);
        int64_t fraction_us = random_below(&seed, SECOND), time_us;
        struct tm parts;
        char expected[96];
        gmtime_r(&seconds, &parts);
        snprintf(expected, sizeof expected, "%04d-%02d-%02dT%02d:%02d:%02d.%06dZ",
                 parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min,
                 parts.tm_sec, (int)fraction_us);
        assert_true(timestamp_parse(slice_of(expected), &time_us));
        assert_int_equal(time_us, seconds * SECOND + fraction_us);
        assert_rewritten(expected, 6, expected);
    }
}

RUN_TESTS(cmocka_unit_test(offsets_become_utc),
          cmocka_unit_test(fractions_have_the_digits_asked_for),
          cmocka_unit_test(only_real_dates_of_the_years_1_to_9999_are_taken),
          cmocka_unit_test(the_calendar_agrees_with_libc))
