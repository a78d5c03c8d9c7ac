/* A message's properties and header table, read in place. rabbitmq-c's decoder allocates for every
 * table, and loses the types' exact encoding, which a dead letter must keep. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

/* In their order on the wire. */
enum property {
    PROPERTY_CONTENT_TYPE,
    PROPERTY_CONTENT_ENCODING,
    PROPERTY_HEADERS,
    PROPERTY_DELIVERY_MODE,
    PROPERTY_PRIORITY,
    PROPERTY_CORRELATION_ID,
    PROPERTY_REPLY_TO,
    PROPERTY_EXPIRATION,
    PROPERTY_MESSAGE_ID,
    PROPERTY_TIMESTAMP,
    PROPERTY_TYPE,
    PROPERTY_USER_ID,
    PROPERTY_APP_ID,
    PROPERTY_CLUSTER_ID,
    PROPERTY_COUNT,
};

struct properties {
    struct slice values[PROPERTY_COUNT]; /* without their sizes; null if absent */
};

/* An entry of a table, or an element of an array. */
struct field {
    struct slice name;
    char kind;
    struct slice value; /* without its size */
};

/* Takes what follows the body's size in a content header. It does not look into the table. */
bool properties_split(struct slice encoded, struct properties *properties);
void properties_append(struct buffer *out, const struct properties *properties);

/* Each takes one from the front. It fails at the end, and at what is malformed, which stays. */
bool table_next(struct slice *rest, struct field *field);
bool array_next(struct slice *rest, struct field *field);
void table_append(struct buffer *out, struct field field);
