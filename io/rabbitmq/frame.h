/* AMQP 0-9-1 frames. rabbitmq-c encodes and decodes what is inside them; its own connection code
 * blocks, so baton moves the frames itself. */
#pragma once

#include <amqp.h>
#include <amqp_framing.h>

#include "base/buffer.h"
#include "base/error.h"
#include "engine/arena.h"
#include "engine/message.h"

enum {
    FRAME_OVERHEAD_BYTES = 8, /* type, channel and size before the payload, and an end mark after */
    SHORT_TEXT_BYTES_MAX = 255,
    CONTENT_HEADER_BYTES = 12, /* class, weight and body size, before the properties */
    CHANNEL_COUNT = 3,         /* two to publish on, and the last to declare on */
};

struct frame {
    uint8_t type;
    uint16_t channel;
    struct slice payload;
};

/* Returns the size of the frame at the start of the input: 0 if more is needed, -1 if it is none.
 */
ssize_t frame_parse(struct slice input, size_t frame_bytes_max, struct frame *frame);

void frame_append(struct buffer *out, struct frame frame);
/* `extra_bytes` is the size of any long strings among the method's fields. */
void frame_append_method(struct buffer *out, uint16_t channel, amqp_method_number_t method,
                         void *fields, size_t extra_bytes);

/* Sets event->encoded to the event's publish and content header frames. */
bool frame_encode_publish(struct event *event, struct arena *arena, struct error *error);
/* The size of the second of those frames. */
size_t frame_header_size(const struct event *event);
/* Appends those frames and the body's. */
void frame_append_message(struct buffer *out, const struct event *event, uint16_t channel,
                          size_t frame_bytes_max);

static inline amqp_bytes_t bytes_of(struct slice slice)
{
    return (amqp_bytes_t){slice.size, slice.data ? (void *)slice.data : ""};
}

static inline struct slice slice_of_bytes(amqp_bytes_t bytes)
{
    return (struct slice){bytes.bytes ? bytes.bytes : "", bytes.len};
}

static inline amqp_table_entry_t text_entry(struct slice name, struct slice value)
{
    return (amqp_table_entry_t){bytes_of(name),
                                {.kind = AMQP_FIELD_KIND_UTF8, .value.bytes = bytes_of(value)}};
}
