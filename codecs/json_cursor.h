/* The steps of the JSON reader, for code that converts a text in one pass:
 *
 *     struct json_token token = json_next_value(cursor);
 *     if (token.kind == JSON_ARRAY)
 *         for (size_t i = 0; json_next_element(cursor, i); i++)
 *             ... json_next_value(cursor) ...
 *
 * After a fault every loop ends and every value is null, so only json_finish needs checking. */
#pragma once

#include "codecs/json.h"
#include "codecs/json_reader.h"

struct json_cursor {
    const char *start;
    const char *at;
    const char *end;
    int depth;
    const char *fault; /* the first one */
    size_t fault_offset;
};

enum json_kind {
    JSON_NULL,
    JSON_FALSE,
    JSON_TRUE,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ESCAPED_STRING, /* needs json_unescape */
    JSON_ARRAY,
    JSON_OBJECT,
};

struct json_token {
    enum json_kind kind;
    struct slice text; /* of a number, or between a string's quotes */
};

static inline struct json_cursor json_begin(struct slice text)
{
    const char *start = text.data ? text.data : "";
    return (struct json_cursor){.start = start, .at = start, .end = start + text.size};
}

/* Fails if there was a fault, or if more than white space is left. */
bool json_finish(struct json_cursor *cursor, struct error *error);
void json_skip_value(struct json_cursor *cursor);
/* Writes at most the size of the token's text, which `out` may point to. Returns the end. */
char *json_unescape(char *out, struct slice text);

/* The slow parts of the steps below. */
void json_fault(struct json_cursor *cursor, const char *fault) __attribute__((cold));
enum json_kind json_scan_string(struct json_cursor *cursor);
enum json_kind json_scan_scalar(struct json_cursor *cursor);

/* Skips white space, and returns the next byte, or 0 at the end. */
static inline char json_peek(struct json_cursor *cursor)
{
    for (; cursor->at < cursor->end; cursor->at++) {
        char byte = *cursor->at;
        if (byte > ' ' || (byte != ' ' && byte != '\n' && byte != '\t' && byte != '\r'))
            return byte;
    }
    return 0;
}

/* Skips ASCII that stands for itself in a string, but maybe not in the last seven bytes. */
static inline const char *json_skip_plain(const char *at, const char *end)
{
    for (; end - at >= 8; at += 8) {
        uint64_t stops = json_unusual_bytes(load_le64(at));
        if (stops)
            return at + __builtin_ctzll(stops) / 8;
    }
    return at;
}

/* The cursor is at the opening quote. */
static inline struct json_token json_take_string(struct json_cursor *cursor)
{
    const char *start = cursor->at + 1;
    enum json_kind kind = JSON_STRING;
    cursor->at = json_skip_plain(start, cursor->end);
    if (cursor->at == cursor->end || *cursor->at != '"')
        kind = json_scan_string(cursor);
    if (kind == JSON_NULL)
        return (struct json_token){kind, {start, 0}};
    return (struct json_token){kind, {start, cursor->at++ - start}};
}

/* Takes a whole scalar, or an opening bracket. */
static inline __attribute__((always_inline)) struct json_token
json_next_value(struct json_cursor *cursor)
{
    char byte = json_peek(cursor);
    const char *start = cursor->at;
    if (byte == '"')
        return json_take_string(cursor);
    if (byte != '{' && byte != '[') {
        enum json_kind kind = json_scan_scalar(cursor);
        return (struct json_token){kind, {start, cursor->at - start}};
    }
    if (++cursor->depth > JSON_DEPTH_MAX)
        json_fault(cursor, JSON_TOO_DEEP);
    else
        cursor->at++;
    return (struct json_token){byte == '{' ? JSON_OBJECT : JSON_ARRAY, {start, 1}};
}

static inline bool json_next_item(struct json_cursor *cursor, size_t index, char closing)
{
    char byte = json_peek(cursor);
    if (byte == closing) {
        cursor->at++;
        cursor->depth--;
        return false;
    }
    if (index == 0)
        return !cursor->fault;
    if (byte == ',') {
        cursor->at++;
        return true;
    }
    json_fault(cursor, closing == ']' ? "expected , or ]" : "expected , or }");
    return false;
}

/* Each returns false after the last. Otherwise the caller must take a value. */
static inline bool json_next_element(struct json_cursor *cursor, size_t index)
{
    return json_next_item(cursor, index, ']');
}

static inline __attribute__((always_inline)) bool
json_next_member(struct json_cursor *cursor, size_t index, struct json_token *name)
{
    if (!json_next_item(cursor, index, '}'))
        return false;
    if (json_peek(cursor) != '"') {
        json_fault(cursor, "expected a name in double quotes");
        return false;
    }
    *name = json_take_string(cursor);
    if (json_peek(cursor) != ':') {
        json_fault(cursor, "expected a colon");
        return false;
    }
    cursor->at++;
    return true;
}
