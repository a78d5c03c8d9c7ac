/* The header lines that describe an event to an endpoint.
 *
 * An event's bytes are percent-encoded, and its own headers get a prefix, so that no event can add
 * a line or choose a header that HTTP gives a meaning. */
#pragma once

#include "base/buffer.h"
#include "include/baton.h"

/* Appends lines as libcurl takes them, each ended by a NUL. */
void request_describe(struct buffer *lines, const struct baton_delivery *delivery);
/* Appends a line as it is. */
void request_add(struct buffer *lines, const char *name, struct slice value);

bool request_is_name(const char *text);
bool request_is_value(const char *text);
