/* JSON values as the typed fields of an AMQP table, and back. */
#pragma once

#include <amqp.h>

#include "base/error.h"
#include "base/slice.h"
#include "engine/arena.h"
#include "io/rabbitmq/properties.h"

/* The field points into the text and the arena. An error reads "not JSON: ..." or the like. */
bool field_from_json(amqp_field_value_t *field, struct slice json, struct arena *arena,
                     struct error *error);

/* Bytes, and text that is not UTF-8, become base64, and a time its seconds. What JSON cannot hold,
 * or is nested too deeply, becomes null. */
void field_append_json(struct buffer *out, struct field field);

/* At least what the field takes on the wire. The worst case is a digit, which becomes five bytes.
 */
static inline size_t field_room(struct slice json)
{
    return 5 * json.size;
}
