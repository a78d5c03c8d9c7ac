#include "codecs/json_reader.h"

#include "codecs/hex.h"
#include "codecs/json_cursor.h"
#include "codecs/number.h"

#define CUT_SHORT "it is cut short"

enum {
    CODE_ESCAPE_BYTES = 6, /* \u0041 */
};

/* What each letter after a backslash stands for. */
static const uint8_t escaped[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                     ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};

void json_fault(struct json_cursor *cursor, const char *fault)
{
    if (!cursor->fault) {
        cursor->fault = cursor->at < cursor->end ? fault : CUT_SHORT;
        cursor->fault_offset = cursor->at - cursor->start;
    }
    cursor->at = cursor->end;
}

static enum json_kind fault_at(struct json_cursor *cursor, const char *at, const char *fault)
{
    cursor->at = at;
    json_fault(cursor, fault);
    return JSON_NULL;
}

/* Negative unless it is \u and four hex digits. */
static inline int32_t code_unit_at(const char *at, const char *end)
{
    if (end - at < CODE_ESCAPE_BYTES || at[0] != '\\' || at[1] != 'u')
        return -1;
    int high = hex_byte(at + 2), low = hex_byte(at + 4);
    return (high | low) < 0 ? -1 : high << 8 | low;
}

/* Returns the size of the escape, or 0 if it is malformed or a lone surrogate. */
static inline size_t read_escape(const char *at, const char *end, uint32_t *code)
{
    if (end - at >= 2 && (*code = escaped[(uint8_t)at[1]]))
        return 2;
    int32_t first = code_unit_at(at, end);
    *code = first;
    if (first < 0xd800 || first > 0xdfff)
        return first < 0 ? 0 : CODE_ESCAPE_BYTES;
    int32_t second = code_unit_at(at + CODE_ESCAPE_BYTES, end);
    if (first >= 0xdc00 || second < 0xdc00 || second > 0xdfff)
        return 0;
    *code = 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff));
    return 2 * CODE_ESCAPE_BYTES;
}

/* A string that never closes was cut, maybe within a character or an escape. */
static enum json_kind string_fault(struct json_cursor *cursor, const char *at, const char *fault)
{
    return fault_at(cursor, memchr(at, '"', cursor->end - at) ? at : cursor->end, fault);
}

/* Goes on to the closing quote. */
enum json_kind json_scan_string(struct json_cursor *cursor)
{
    enum json_kind kind = JSON_STRING;
    const char *at = cursor->at, *end = cursor->end;
    while (at < end && *at != '"') {
        uint32_t code;
        size_t size;
        if (*at & 0x80) {
            if (!(size = utf8_read(at, end, &code)))
                return string_fault(cursor, at, "invalid UTF-8");
            at += size;
        } else if (*at == '\\') {
            if (!(size = read_escape(at, end, &code)))
                return string_fault(
                    cursor, at, code_unit_at(at, end) < 0 ? "a bad escape" : "a lone surrogate");
            kind = JSON_ESCAPED_STRING;
            at += size;
        } else if (*at < ' ') {
            return fault_at(cursor, at, "a control character that is not escaped");
        } else {
            at = json_skip_plain(at + 1, end);
        }
    }
    cursor->at = at;
    return at < end ? kind : fault_at(cursor, at, CUT_SHORT);
}

char *json_unescape(char *out, struct slice text)
{
    for (const char *at = text.data, *end = at + text.size; at < end;) {
        if (*at == '\\') {
            uint32_t code;
            at += read_escape(at, end, &code);
            out = utf8_put(out, code);
        } else if (end - at >= 8 && !json_escaped_bytes(load_le64(at))) {
            out = store_le64(out, load_le64(at));
            at += 8;
        } else {
            do
                *out++ = *at++;
            while (at < end && *at != '\\');
        }
    }
    return out;
}

static inline bool take_byte(const char **at, const char *end, char byte)
{
    bool found = *at < end && **at == byte;
    *at += found;
    return found;
}

static inline bool take_digits(const char **at, const char *end)
{
    const char *start = *at;
    while (end - *at >= 8) {
        int count = number_leading_digits(load_le64(*at));
        *at += count;
        if (count < 8)
            return *at > start;
    }
    while (*at < end && (unsigned)(**at - '0') <= 9)
        ++*at;
    return *at > start;
}

static enum json_kind scan_number(struct json_cursor *cursor)
{
    const char *at = cursor->at, *end = cursor->end;
    bool negative = take_byte(&at, end, '-');
    if (!take_byte(&at, end, '0') && !take_digits(&at, end))
        return fault_at(cursor, at, negative ? "expected a digit" : "expected a value");
    if (take_byte(&at, end, '.') && !take_digits(&at, end))
        return fault_at(cursor, at, "expected a digit");
    if (at < end && (*at | 0x20) == 'e') {
        at++;
        if (!take_byte(&at, end, '-'))
            take_byte(&at, end, '+');
        if (!take_digits(&at, end))
            return fault_at(cursor, at, "expected a digit");
    }
    cursor->at = at;
    return JSON_NUMBER;
}

static inline enum json_kind scan_word(struct json_cursor *cursor, struct slice word,
                                       enum json_kind kind)
{
    size_t left = cursor->end - cursor->at;
    if (left < word.size && memcmp(cursor->at, word.data, left) == 0)
        return fault_at(cursor, cursor->end, CUT_SHORT);
    if (left < word.size || memcmp(cursor->at, word.data, word.size) != 0)
        return fault_at(cursor, cursor->at, "expected a value");
    cursor->at += word.size;
    return kind;
}

enum json_kind json_scan_scalar(struct json_cursor *cursor)
{
    switch (cursor->at < cursor->end ? *cursor->at : 0) {
    case 'n':
        return scan_word(cursor, SLICE("null"), JSON_NULL);
    case 'f':
        return scan_word(cursor, SLICE("false"), JSON_FALSE);
    case 't':
        return scan_word(cursor, SLICE("true"), JSON_TRUE);
    default:
        return scan_number(cursor);
    }
}

static void skip_contents(struct json_cursor *cursor, enum json_kind kind)
{
    struct json_token name;
    for (size_t i = 0;
         kind == JSON_OBJECT ? json_next_member(cursor, i, &name) : json_next_element(cursor, i);
         i++) {
        enum json_kind inner = json_next_value(cursor).kind;
        if (inner >= JSON_ARRAY)
            skip_contents(cursor, inner);
    }
}

void json_skip_value(struct json_cursor *cursor)
{
    enum json_kind kind = json_next_value(cursor).kind;
    if (kind >= JSON_ARRAY)
        skip_contents(cursor, kind);
}

bool json_finish(struct json_cursor *cursor, struct error *error)
{
    json_peek(cursor);
    if (cursor->at < cursor->end)
        json_fault(cursor, "more text after the value");
    if (!cursor->fault)
        return true;
    if (cursor->start == cursor->end)
        return fail(error, "not JSON: it is empty");
    return fail(error, "not JSON: %s at offset %zu", cursor->fault, cursor->fault_offset);
}

bool json_check(struct slice text, struct error *error)
{
    struct json_cursor cursor = json_begin(text);
    json_skip_value(&cursor);
    return json_finish(&cursor, error);
}

bool json_count_object(struct slice text, size_t *count, struct error *error)
{
    struct json_cursor cursor = json_begin(text);
    struct json_token name;
    enum json_kind kind = json_next_value(&cursor).kind;
    if (kind != JSON_OBJECT && kind != JSON_NULL)
        return json_check(text, error) && fail(error, "not a JSON object");
    for (*count = 0; kind == JSON_OBJECT && json_next_member(&cursor, *count, &name); ++*count)
        json_skip_value(&cursor);
    return json_finish(&cursor, error);
}

static struct slice unescape_in_place(struct json_token string)
{
    char *start = (char *)string.text.data;
    if (string.kind == JSON_ESCAPED_STRING)
        string.text.size = json_unescape(start, string.text) - start;
    return string.text;
}

void json_read_object(char *text, size_t size, struct header *members)
{
    struct json_cursor cursor = json_begin((struct slice){text, size});
    struct json_token name;
    if (json_next_value(&cursor).kind != JSON_OBJECT)
        return;
    for (size_t i = 0; json_next_member(&cursor, i, &name); i++) {
        struct json_token value = json_next_value(&cursor);
        bool string = value.kind == JSON_STRING || value.kind == JSON_ESCAPED_STRING;
        if (value.kind >= JSON_ARRAY) {
            skip_contents(&cursor, value.kind);
            value.text.size = cursor.at - value.text.data;
        }
        members[i] = (struct header){
            .name = unescape_in_place(name),
            .value = unescape_in_place(value),
            .type = string ? HEADER_TEXT : HEADER_JSON,
        };
    }
}
