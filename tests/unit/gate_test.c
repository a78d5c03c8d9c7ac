#include "tests/unit/test.h"

#include "engine/gate.h"

static struct event events[8];

/* One event for each letter, which is its key. A dash has none. */
static void enter(struct gate *gate, const char *keys)
{
    struct chain chain = {0};
    for (size_t i = 0; keys[i]; i++) {
        events[i] = (struct event){.key_hash = (uint64_t)keys[i]};
        if (keys[i] != '-')
            events[i].routed_key = (struct slice){&keys[i], 1};
        chain_push(&chain, &events[i]);
    }
    gate_enter(gate, chain);
}

static void assert_passes(struct gate *gate, const char *expected)
{
    char passed[count_of(events) + 1] = "";
    size_t count = 0;
    for (struct event *event; (event = gate_pass(gate));)
        passed[count++] = (char)('0' + (event - events));
    assert_string_equal(passed, expected);
}

TEST(an_exclusive_gate_passes_one_event_of_a_key_at_a_time)
{
    struct gate gate = {.exclusive = true};
    enter(&gate, "aab--a");
    assert_passes(&gate, "0234");
    gate_put_back(&gate, &events[0]);
    assert_passes(&gate, "0");
    gate_leave(&gate, &events[0]);
    assert_passes(&gate, "1");
    gate_leave(&gate, &events[1]);
    assert_passes(&gate, "5");
    gate_leave(&gate, &events[5]);
    gate_leave(&gate, &events[2]);
    assert_int_equal(gate.current.count, 0);
    gate_free(&gate);
}

TEST(an_open_gate_restores_the_order_of_what_comes_back)
{
    struct gate gate = {0};
    enter(&gate, "aaaaaaa");
    for (size_t i = 0; i < 6; i++)
        assert_ptr_equal(gate_pass(&gate), &events[i]);
    for (const char *index = "41532"; *index; index++)
        gate_put_back(&gate, &events[*index - '0']);
    assert_passes(&gate, "123456");
    gate_free(&gate);
}

TEST(an_open_gate_keeps_a_key_behind_an_event_that_blocks_it)
{
    struct gate gate = {0};
    enter(&gate, "aaba-");
    assert_true(gate_block(&gate, gate_pass(&gate)));
    assert_passes(&gate, "24");
    gate_put_back(&gate, &events[0]);
    assert_passes(&gate, "0");
    gate_leave(&gate, &events[0]);
    assert_passes(&gate, "13");
    gate_free(&gate);
}

TEST(a_rejected_event_waits_for_the_earlier_ones_of_its_key)
{
    struct gate gate = {0};
    enter(&gate, "aaabab");
    events[2].outcome = OUTCOME_REJECTED;
    assert_passes(&gate, "0135");
    gate_leave(&gate, &events[0]);
    gate_put_back(&gate, &events[1]);
    assert_passes(&gate, "1");
    gate_leave(&gate, &events[1]);
    assert_passes(&gate, "24");
    gate_free(&gate);
}

RUN_TESTS(cmocka_unit_test(a_rejected_event_waits_for_the_earlier_ones_of_its_key),
          cmocka_unit_test(an_exclusive_gate_passes_one_event_of_a_key_at_a_time),
          cmocka_unit_test(an_open_gate_restores_the_order_of_what_comes_back),
          cmocka_unit_test(an_open_gate_keeps_a_key_behind_an_event_that_blocks_it))
