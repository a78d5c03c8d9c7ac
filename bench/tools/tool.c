#include "tool.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void tool_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    /* Library threads may still run, so exit handlers must not. */
    _Exit(1);
}

void *tool_allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        tool_fail("out of memory");
    return memory;
}

int64_t tool_number(const char *argument)
{
    char *end;
    long long number = strtoll(argument, &end, 10);
    if (end == argument || *end || number < 0)
        tool_fail("expected a number, got \"%s\"", argument);
    return number;
}

void tool_report_rate(int64_t events, int64_t duration_us)
{
    if (duration_us <= 0)
        tool_fail("there were too few events to time");
    printf("{\"events_per_s\":%f,\"cpu_s\":%f}\n", (double)events * 1e6 / (double)duration_us,
           (double)clock() / CLOCKS_PER_SEC);
}

int64_t tool_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void tool_sleep_until(int64_t time_us)
{
    struct timespec until = {.tv_sec = time_us / 1000000, .tv_nsec = time_us % 1000000 * 1000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}
