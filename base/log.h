/* One line per message, on stderr, from any thread. Never pass a payload or a secret. */
#pragma once

#include "base/units.h"
#include <stdbool.h>

enum {
    LOG_LINE_BYTES_MAX = 1536,
};

struct log {
    /* What the lines are about, such as "pipeline orders". May be null. */
    const char *subject;
    /* Takes the lines instead of stderr. May be null. */
    void (*write)(const struct log *log, const char *level, const char *message);
    void *context;
};

#define log_info(log, ...) log_write(log, "info", __VA_ARGS__)
#define log_warning(log, ...) log_write(log, "warning", __VA_ARGS__)
#define log_error(log, ...) log_write(log, "error", __VA_ARGS__)

void log_write(const struct log *log, const char *level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Makes text fit for one line, in place: each run of spaces and control characters becomes one
 * space. Servers send several lines, and a key must not be able to forge one. */
void log_flatten(char *text);

/* Keeps a lasting problem from flooding the log. Zero it to let the next message through. */
struct log_limit {
    int64_t quiet_until_us;
};

#define LOG_REPEAT_US (30 * SECOND)

bool log_limit_allows(struct log_limit *limit, int64_t now_us, int64_t interval_us);
