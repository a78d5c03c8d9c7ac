/* What every benchmark client needs. They are short-lived, so any failure ends the process. */
#pragma once

#include <stddef.h>
#include <stdint.h>

_Noreturn void tool_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory. */
void *tool_allocate(size_t count, size_t size);

/* A command-line argument that must be a whole number, zero or more. */
int64_t tool_number(const char *argument);

/* Prints a consumer's figures as JSON: its rate, and the process's CPU time. */
void tool_report_rate(int64_t events, int64_t duration_us);

int64_t tool_now_us(void);
void tool_sleep_until(int64_t time_us);
