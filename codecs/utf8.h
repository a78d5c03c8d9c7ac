/* UTF-8, inline and eight bytes at a time: a call per character would bound the serializers. */
#pragma once

#include "base/bytes.h"
#include "base/slice.h"

/* Reads the character at a byte that is not ASCII, and returns its size. That is 0 for what is cut
 * short, overlong, a surrogate or past U+10FFFF. */
static inline size_t utf8_read(const char *at, const char *end, uint32_t *code)
{
    const uint8_t *bytes = (const uint8_t *)at;
    if (bytes[0] < 0xc2 || end - at < 2 || (bytes[1] & 0xc0) != 0x80)
        return 0;
    *code = (bytes[0] & 0x1fU) << 6 | (bytes[1] & 0x3f);
    if (bytes[0] < 0xe0)
        return 2;
    if (end - at < 3 || (bytes[2] & 0xc0) != 0x80)
        return 0;
    *code = (*code << 6 | (bytes[2] & 0x3f)) & 0xffff;
    if (bytes[0] < 0xf0)
        return *code >= 0x800 && (*code & 0xf800) != 0xd800 ? 3 : 0;
    if (bytes[0] > 0xf4 || end - at < 4 || (bytes[3] & 0xc0) != 0x80)
        return 0;
    *code = *code << 6 | (bytes[3] & 0x3f);
    return *code >= 0x10000 && *code <= 0x10ffff ? 4 : 0;
}

static inline bool utf8_is_valid(struct slice text)
{
    uint32_t code;
    for (size_t i = 0, size; i < text.size; i += size) {
        if (text.data[i] & 0x80)
            size = utf8_read(text.data + i, text.data + text.size, &code);
        else if (text.size >= 8) {
            size_t start = text.size - i >= 8 ? i : text.size - 8;
            uint64_t high = (load_le64(text.data + start) & EACH_BYTE(0x80)) >> 8 * (i - start);
            size = high ? __builtin_ctzll(high) / 8 : 8;
        } else
            size = 1;
        if (size == 0)
            return false;
    }
    return true;
}

static inline char *utf8_put(char *out, uint32_t code)
{
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)("\0\xc0\xe0\xf0"[following] | code >> 6 * following);
    while (following--)
        *out++ = (char)(0x80 | (code >> 6 * following & 0x3f));
    return out;
}
