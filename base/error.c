#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(struct error *error, bool permanent, const char *format, ...)
{
    /* Built aside, since an argument may be the old text. */
    struct error next = {.permanent = permanent};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next.text, sizeof next.text, format, arguments);
    va_end(arguments);
    *error = next;
}

void error_prefix(struct error *error, const char *format, ...)
{
    char context[sizeof error->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    bool misuse = error->misuse;
    error_set(error, error->permanent, "%s: %s", context, error->text);
    error->misuse = misuse;
}
