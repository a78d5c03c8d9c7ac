/* The properties of a dead letter that came from RabbitMQ and goes back there. */
#pragma once

#include "base/buffer.h"
#include "engine/message.h"

/* Appends them as they were received, byte for byte, with the headers that say why it failed. It
 * becomes persistent, and what would expire it, copy it or have it refused moves to headers. */
void letter_append_properties(struct buffer *out, const struct message *letter);
