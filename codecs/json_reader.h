/* A strict reader of JSON (RFC 8259, in UTF-8). It never allocates, and it leaves numbers as text,
 * which no general parser does. */
#pragma once

#include "base/error.h"
#include "engine/event.h"

enum {
    JSON_DEPTH_MAX = 256, /* arrays and objects within each other; this bounds recursion */
};

#define JSON_TOO_DEEP "nested more than 256 levels deep"

/* An error reads "not JSON: ...", and gives the cause and the place. */
bool json_check(struct slice text, struct error *error);

/* Checks the text of an object and counts its members. A JSON null counts as an empty object. */
bool json_count_object(struct slice text, size_t *count, struct error *error);
/* Splits a text that json_count_object has accepted, unescaping it in place. A member that is no
 * string keeps its JSON text, as HEADER_JSON. */
void json_read_object(char *text, size_t size, struct header *members);
