#include "codecs/json.h"

#include <stdlib.h>

enum {
    SHORT_TEXT_BYTES = 512,
};

static const char hex_digits[] = "0123456789abcdef";

/* What follows the backslash, for each byte that needs one. */
static char escape_of(unsigned char byte)
{
    if (byte < 0x20)
        return "uuuuuuuubtnufruuuuuuuuuuuuuuuuuu"[byte];
    return byte == '"' || byte == '\\' ? (char)byte : 0;
}

/* The number of bytes at the start that need no escape. */
static inline size_t plain_size(const char *text, size_t size)
{
    size_t i = 0;
    for (; size - i >= 8; i += 8) {
        uint64_t stops = json_escaped_bytes(load_le64(text + i));
        if (stops)
            return i + __builtin_ctzll(stops) / 8;
    }
    while (i < size && !escape_of(text[i]))
        i++;
    return i;
}

size_t json_string_room(struct slice text)
{
    if (text.size <= SHORT_TEXT_BYTES)
        return 2 + 6 * text.size;
    size_t size = 2 + text.size;
    for (size_t i = 0; (i += plain_size(text.data + i, text.size - i)) < text.size; i++)
        size += escape_of(text.data[i]) == 'u' ? 5 : 1;
    return size;
}

char *json_put_string(char *out, struct slice text)
{
    *out++ = '"';
    for (size_t i = 0; i < text.size; i++) {
        size_t size = plain_size(text.data + i, text.size - i);
        out = mempcpy(out, text.data + i, size);
        if ((i += size) == text.size)
            break;
        unsigned char byte = text.data[i];
        char escape = escape_of(byte);
        *out++ = '\\';
        *out++ = escape;
        if (escape == 'u')
            out = mempcpy(out, (char[]){'0', '0', hex_digits[byte >> 4], hex_digits[byte & 15]}, 4);
    }
    *out++ = '"';
    return out;
}

static char *put_code_unit(char *out, uint32_t unit)
{
    static const char digits[] = "0123456789ABCDEF";
    return mempcpy(out,
                   (char[]){'\\', 'u', digits[unit >> 12], digits[unit >> 8 & 15],
                            digits[unit >> 4 & 15], digits[unit & 15]},
                   6);
}

char *json_put_code_point(char *out, uint32_t code)
{
    if (code > 0xffff)
        out = put_code_unit(out, 0xd800 + ((code - 0x10000) >> 10));
    return put_code_unit(out, code > 0xffff ? 0xdc00 + (code & 0x3ff) : code);
}

static size_t string_size(struct slice text)
{
    const char *end = text.data + text.size;
    for (const char *quote = text.data; (quote = memchr(quote + 1, '"', end - quote - 1));) {
        const char *before = quote - 1;
        while (*before == '\\')
            before--;
        if ((quote - before) % 2) /* an even number of backslashes escape only each other */
            return quote + 1 - text.data;
    }
    return 0;
}

size_t json_value_size(struct slice text)
{
    size_t depth = 0;
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        bool closes = byte == '}' || byte == ']';
        if (depth == 0 && (closes || byte == ','))
            return i;
        if (byte == '"') {
            size_t size = string_size((struct slice){text.data + i, text.size - i});
            if (size == 0)
                return 0;
            i += size - 1;
        }
        depth += (byte == '{' || byte == '[') - closes;
        if (depth == 0 && (closes || byte == '"'))
            return i + 1;
    }
    return 0;
}

static inline bool skip(struct slice *rest, struct slice expected)
{
    if (rest->size < expected.size || memcmp(rest->data, expected.data, expected.size) != 0)
        return false;
    *rest = (struct slice){rest->data + expected.size, rest->size - expected.size};
    return true;
}

static bool take_value(struct slice *rest, struct slice *value)
{
    *value = (struct slice){rest->data, json_value_size(*rest)};
    *rest = (struct slice){rest->data + value->size, rest->size - value->size};
    return value->size;
}

/* Takes `{"name": value` or `, "name": value`, still in their JSON form. */
static bool take_member(struct slice *rest, bool first, struct header *member)
{
    return skip(rest, first ? SLICE("{") : SLICE(", ")) && take_value(rest, &member->name) &&
           member->name.data[0] == '"' && skip(rest, SLICE(": ")) &&
           take_value(rest, &member->value);
}

ptrdiff_t json_count_members(struct slice object)
{
    if (slice_equal(object, SLICE("{}")) || slice_equal(object, SLICE("null")))
        return 0;
    struct header member;
    for (ptrdiff_t count = 1; take_member(&object, count == 1, &member); count++)
        if (slice_equal(object, SLICE("}")))
            return count;
    return -1;
}

static struct slice unescape(struct slice quoted)
{
    static const char letters[] = "btnfr";
    char *start = (char *)quoted.data + 1;
    char *end = start + quoted.size - 2;
    char *out = memchr(start, '\\', end - start);
    if (!out)
        return (struct slice){start, end - start};
    for (const char *in = out; in < end; in++) {
        char byte = *in;
        if (byte == '\\') {
            byte = *++in;
            const char *letter = memchr(letters, byte, sizeof letters - 1);
            if (letter) {
                byte = "\b\t\n\f\r"[letter - letters];
            } else if (byte == 'u' && end - in > 4) {
                byte = (char)strtol((char[]){in[3], in[4], '\0'}, NULL, 16);
                in += 4;
            }
        }
        *out++ = byte;
    }
    return (struct slice){start, out - start};
}

void json_split_members(char *object, size_t size, struct header *members)
{
    struct slice rest = {object, size};
    struct header member;
    for (size_t i = 0; take_member(&rest, i == 0, &member); i++) {
        bool text = member.value.data[0] == '"';
        members[i] = (struct header){
            .name = unescape(member.name),
            .value = text ? unescape(member.value) : member.value,
            .type = text ? HEADER_TEXT : HEADER_JSON,
        };
    }
}
