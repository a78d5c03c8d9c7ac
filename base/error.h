/* A failure, described where it is found and logged once, where it is handled. The text names the
 * object, the cause and the next step. */
#pragma once

#include <stdbool.h>

struct error {
    /* Trying again cannot help until someone changes a setting or the server. */
    bool permanent;
    /* The user asked for something that makes no sense. */
    bool misuse;
    char text[768];
};

/* These always return false, so that a caller can `return fail(...)`. */
#define fail(error, ...) (error_set(error, true, __VA_ARGS__), false)
#define fail_for_now(error, ...) (error_set(error, false, __VA_ARGS__), false)
/* Puts "context: " before the text. */
#define fail_within(error, ...) (error_prefix(error, __VA_ARGS__), false)

void error_set(struct error *error, bool permanent, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void error_prefix(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
