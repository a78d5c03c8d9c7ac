#include "tests/unit/test.h"

#include "engine/ledger.h"

TEST(the_safe_position_follows_the_settled_prefix)
{
    enum {
        BATCHES = 12
    };
    for (unsigned seed = 0; seed < 500; seed++) {
        unsigned random = seed;
        struct ledger ledger = {0};
        struct ledger_entry entries[BATCHES];
        bool settled[BATCHES + 1] = {0};
        for (int i = 0; i < BATCHES; i++) {
            ledger_add(&ledger, &entries[i]);
            ledger_mark(&ledger, text_format("%d", i + 1));
        }
        for (int prefix = 0; prefix < BATCHES;) {
            size_t i = random_below(&random, BATCHES);
            if (!settled[i])
                ledger_settle(&ledger, &entries[i]);
            settled[i] = true;
            while (settled[prefix])
                prefix++;
            assert_int_equal(ledger.safe_position ? strtol(ledger.safe_position, NULL, 10) : 0,
                             prefix);
        }
        assert_null(ledger.last);
        ledger_clear(&ledger);
    }
}

TEST(a_position_without_a_batch_waits_for_what_is_in_flight)
{
    struct ledger ledger = {0};
    struct ledger_entry entry;
    ledger_mark(&ledger, text_copy("idle"));
    ledger_add(&ledger, &entry);
    ledger_mark(&ledger, text_copy("after the batch"));
    ledger_mark(&ledger, text_copy("after an empty window"));
    assert_string_equal(ledger.safe_position, "idle");
    ledger_settle(&ledger, &entry);
    assert_string_equal(ledger.safe_position, "after an empty window");
    ledger_clear(&ledger);
}

RUN_TESTS(cmocka_unit_test(the_safe_position_follows_the_settled_prefix),
          cmocka_unit_test(a_position_without_a_batch_waits_for_what_is_in_flight))
