#include "base/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/units.h"

void log_flatten(char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++) {
        if (*in != ' ' && !iscntrl((unsigned char)*in))
            *out++ = *in;
        else if (out > text && out[-1] != ' ')
            *out++ = ' ';
    }
    out[out > text && out[-1] == ' ' ? -1 : 0] = '\0';
}

void log_write(const struct log *log, const char *level, const char *format, ...)
{
    char message[LOG_LINE_BYTES_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log_flatten(message);
    if (log->write) {
        log->write(log, level, message);
        return;
    }

    struct timespec now;
    struct tm parts;
    char time[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(time, sizeof time, "%FT%T", gmtime_r(&now.tv_sec, &parts));

    /* A terminal may be showing a progress line. */
    const char *erase = isatty(STDERR_FILENO) ? "\r\033[K" : "";
    fprintf(stderr, "%s%s.%03ldZ %s %s%s%s\n", erase, time, now.tv_nsec / 1000000, level,
            log->subject ? log->subject : "", log->subject ? ": " : "", message);
}

bool log_limit_allows(struct log_limit *limit, int64_t now_us, int64_t interval_us)
{
    if (now_us < limit->quiet_until_us)
        return false;
    limit->quiet_until_us = now_us + interval_us;
    return true;
}
