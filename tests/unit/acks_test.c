#include "tests/unit/test.h"

#include "base/bytes.h"
#include "io/rabbitmq/acks.h"
#include "io/rabbitmq/frame.h"

/* "..2" acknowledges all up to 2. */
static void assert_flushes(struct acks *acks, const char *expected)
{
    struct buffer out = {0}, text = {0};
    acks_flush(acks, &out, 1);
    struct slice rest = buffer_slice(&out);
    struct frame frame;
    for (ssize_t size; (size = frame_parse(rest, SIZE_MAX, &frame)) > 0;) {
        assert_int_equal(load_be32(frame.payload.data), AMQP_BASIC_ACK_METHOD);
        buffer_format(&text, "%s%s%d", text.size ? " " : "", frame.payload.data[12] ? ".." : "",
                      (int)load_be64(frame.payload.data + 4));
        rest = slice_skip(rest, size);
    }
    char *actual = buffer_take_text(&text);
    assert_string_equal(actual, expected);
    free(actual);
    buffer_free(&out);
}

TEST(no_batch_passes_an_unsettled_delivery)
{
    struct acks acks = {0};
    for (uint64_t tag = 1; tag <= 8; tag++)
        acks_expect(&acks, tag);
    assert_flushes(&acks, "");
    acks_settle(&acks, 5);
    acks_settle(&acks, 2);
    acks_settle(&acks, 4);
    acks_settle(&acks, 1);
    assert_flushes(&acks, "..2 4 5");
    acks_settle(&acks, 8);
    assert_flushes(&acks, "8");
    acks_settle(&acks, 6);
    acks_settle(&acks, 3);
    assert_flushes(&acks, "..6");
    acks_settle(&acks, 7);
    assert_flushes(&acks, "..7");
    assert_flushes(&acks, "");
    acks_clear(&acks);
}

RUN_TESTS(cmocka_unit_test(no_batch_passes_an_unsettled_delivery))
