#include "tests/unit/test.h"

#include "base/map.h"

TEST(agrees_with_an_array_under_random_changes)
{
    enum {
        HASHES = 300
    };
    /* Few distinct low bits make long runs, which wrap around the table's end. */
    uint64_t hashes[HASHES];
    unsigned seed = 1;
    for (size_t i = 0; i < HASHES; i++)
        hashes[i] = (uint64_t)i << 32 | (0xffff - random_below(&seed, 40));
    void *model[HASHES] = {0};
    size_t count = 0;
    struct map map = {0};
    for (size_t step = 0; step < 20000; step++) {
        size_t i = random_below(&seed, HASHES);
        count -= model[i] != NULL;
        model[i] = random_below(&seed, 2) ? &hashes[step % HASHES] : NULL;
        count += model[i] != NULL;
        if (model[i])
            map_put(&map, hashes[i], model[i]);
        else
            map_remove(&map, hashes[i]);
        size_t probe = random_below(&seed, HASHES);
        assert_ptr_equal(map_get(&map, hashes[probe]), model[probe]);
        assert_int_equal(map.count, count);
    }
    map_free(&map);
}

RUN_TESTS(cmocka_unit_test(agrees_with_an_array_under_random_changes))
