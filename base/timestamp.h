/* Points in time, as microseconds since 1970 in UTC, to and from text. strptime and strftime know
 * no fractions, and are too slow for the path of every event. */
#pragma once

#include <stdint.h>

#include "base/slice.h"

enum {
    TIMESTAMP_BYTES_MAX = 28, /* 2026-01-02T03:04:05.1234560Z */
    TIMESTAMP_SHORTEST = -1,  /* as many fraction digits as it needs, which may be none */
};

/* Takes RFC 3339 or PostgreSQL's ISO style, in the years 1 to 9999. No offset means UTC. */
bool timestamp_parse(struct slice text, int64_t *time_us);
/* Writes RFC 3339 in UTC, with up to 7 fraction digits, and returns the end. The year must be from
 * 1 to 9999. */
char *timestamp_put(char *out, int64_t time_us, int fraction_digits);
/* The same from a finer clock, with as many digits as it needs: up to two bytes more. */
char *timestamp_put_nanoseconds(char *out, int64_t seconds, uint32_t nanoseconds);
bool timestamp_is_valid(int64_t time_us);
int64_t timestamp_now_us(void);
/* Not since 1970: for spans, on a thread that has no core. */
int64_t timestamp_monotonic_us(void);
