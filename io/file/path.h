/* The path in a file: URL, for the sink and the source. */
#pragma once

#include <string.h>

#include "base/url.h"

/* It stays null for a URL of another scheme, which names a standard stream. */
static inline bool path_of_url(const struct setting *url, const char **path, struct error *error)
{
    if (!url_has_scheme(url->value, "file"))
        return true;
    const char *colon = strchrnul(url->value, ':');
    *path = *colon ? colon + 1 : colon;
    if (strncmp(*path, "//", 2) == 0)
        *path += 2;
    return **path || setting_fail(url, error, "name the file, as in file:events.jsonl");
}
