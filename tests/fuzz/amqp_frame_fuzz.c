/* AMQP frames: one that is accepted is written back the same, and less of it asks for more. */
#include "io/rabbitmq/frame.h"
#include "tests/fuzz/fuzz.h"

enum {
    FRAME_BYTES_MAX = 256,
};

void fuzz(struct slice input)
{
    struct frame frame;
    for (ssize_t size; (size = frame_parse(input, FRAME_BYTES_MAX, &frame)) > 0;) {
        invariant((size_t)size <= input.size && size <= FRAME_BYTES_MAX);
        struct buffer again = {0};
        frame_append(&again, frame);
        invariant(slice_equal(buffer_slice(&again), (struct slice){input.data, size}));
        buffer_free(&again);
        for (ssize_t part = 0; part < size; part++)
            invariant(frame_parse((struct slice){input.data, part}, FRAME_BYTES_MAX, &frame) == 0);
        input = (struct slice){input.data + size, input.size - size};
    }
}
