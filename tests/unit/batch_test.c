#include "tests/unit/test.h"

#include "engine/batch.h"

TEST(an_empty_pool_refuses_until_a_batch_returns)
{
    struct batch_pool pool = {.bytes_max = 2 * BATCH_BYTES, .arena_count = 1};
    struct batch *first = batch_take(&pool, 10);
    assert_non_null(batch_take(&pool, 10));
    assert_null(batch_take(&pool, 10));
    batch_release(&pool, first);
    assert_ptr_equal(batch_take(&pool, 10), first);
    batch_pool_free(&pool);
}

TEST(an_oversized_event_has_the_pool_to_itself)
{
    struct batch_pool pool = {.bytes_max = 2 * BATCH_BYTES, .arena_count = 1};
    struct batch *small = batch_take(&pool, 10);
    assert_null(batch_take(&pool, MIB));
    batch_release(&pool, small);
    struct batch *large = batch_take(&pool, MIB);
    assert_int_equal(pool.bytes_kept, 0);
    memset(event_bytes(batch_add(large, MIB)), 1, MIB);
    assert_null(batch_add(large, 0));
    assert_null(batch_take(&pool, 10));
    batch_release(&pool, large);
    assert_null(pool.made);
}

RUN_TESTS(cmocka_unit_test(an_empty_pool_refuses_until_a_batch_returns),
          cmocka_unit_test(an_oversized_event_has_the_pool_to_itself))
