#include "base/reference.h"

#include <errno.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/units.h"

#define FILE_BYTES_MAX (256 * KIB)

static bool append_file(struct buffer *out, const char *path, struct error *error)
{
    struct buffer file = {0};
    bool ok = buffer_read_file(&file, path, FILE_BYTES_MAX) ||
              fail(error, "cannot read %s: %s", path, strerror(errno));
    if (ok && memchr(file.data, '\0', file.size))
        ok = fail(error, "%s is not UTF-8 text; save it as UTF-8", path);
    if (ok) {
        /* Editors add a byte-order mark and line ends, which are no part of a secret. */
        if (file.size >= 3 && memcmp(file.data, "\xEF\xBB\xBF", 3) == 0)
            buffer_consume(&file, 3);
        while (file.size && strchr("\r\n", file.data[file.size - 1]))
            file.size--;
        buffer_append(out, buffer_slice(&file));
    }
    buffer_free(&file);
    return ok;
}

static bool append_reference(struct buffer *out, const char *name, struct error *error)
{
    if (strncmp(name, "file:", 5) == 0)
        return append_file(out, name + 5, error);
    const char *value = getenv(name);
    if (!value)
        return fail(error, "environment variable %s is not set; set it, or write $${ for ${", name);
    buffer_append(out, slice_of(value));
    return true;
}

static bool expand(struct buffer *out, const char *text, struct error *error)
{
    while (*text) {
        if (strncmp(text, "${", 2) != 0) {
            bool escape = strncmp(text, "$${", 3) == 0;
            buffer_append(out, (struct slice){text + escape, 1 + escape});
            text += escape ? 3 : 1;
            continue;
        }
        const char *end = strchr(text, '}');
        if (!end)
            return fail(error, "a ${ has no closing }; write $${ for a literal ${");
        char *name = slice_copy((struct slice){text + 2, end - text - 2});
        bool ok = append_reference(out, name, error);
        free(name);
        if (!ok)
            return false;
        text = end + 1;
    }
    return true;
}

char *reference_expand(const char *text, struct error *error)
{
    struct buffer out = {0};
    if (expand(&out, text, error))
        return buffer_take_text(&out);
    buffer_free(&out);
    return NULL;
}
