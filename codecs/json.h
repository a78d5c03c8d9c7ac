/* The little JSON that lies on the path of every event. It works in place and never allocates, and
 * it leaves numbers as text, which no general parser does. */
#pragma once

#include <stddef.h>

#include "codecs/utf8.h"
#include "engine/event.h"

/* Of eight little-endian bytes, sets the high bit of the first that a string must escape, and maybe
 * of later ones. */
static inline uint64_t json_escaped_bytes(uint64_t word)
{
    uint64_t quotes = word ^ EACH_BYTE('"'), backslashes = word ^ EACH_BYTE('\\');
    return ((word - EACH_BYTE(' ')) | (quotes - EACH_BYTE(1)) | (backslashes - EACH_BYTE(1))) &
           ~word & EACH_BYTE(0x80);
}

/* The same, also for bytes that are not ASCII. */
static inline uint64_t json_unusual_bytes(uint64_t word)
{
    return json_escaped_bytes(word) | (word & EACH_BYTE(0x80));
}

/* Writes the text, which must be UTF-8, as a JSON string, and returns the end. */
char *json_put_string(char *out, struct slice text);

/* Writes one or two \u escapes, in upper case as .NET and Java do. */
char *json_put_code_point(char *out, uint32_t code);

/* At least the size that json_put_string writes, and for long texts exactly that. */
size_t json_string_room(struct slice text);

/* The size of the value at the start of the text, or 0 if it is cut short. It only balances quotes
 * and brackets, so it is no validator. */
size_t json_value_size(struct slice text);

/* These read an object as PostgreSQL prints jsonb, which escapes only what JSON requires.
 * A JSON null counts as an empty object. Unlike json_reader.h they take whatever a jsonb column can
 * hold: any depth, and in a SQL_ASCII database any bytes. */

/* Returns -1 if the text is no such object. */
ptrdiff_t json_count_members(struct slice object);
/* Unescapes in place an object that json_count_members has accepted. */
void json_split_members(char *object, size_t size, struct header *members);
