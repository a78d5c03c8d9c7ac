#include "tests/unit/test.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "io/memory/ids.h"

enum {
    ID_BYTES = 64,
};

/* Of many lengths, and such that some begin with others. */
static struct slice id_of(char text[ID_BYTES], size_t number)
{
    return (struct slice){text, snprintf(text, ID_BYTES, "%0*zu", (int)(number % 40), number)};
}

#define ID(number) id_of((char[ID_BYTES]){0}, number)

TEST(compaction_keeps_the_newest_half)
{
    struct baton_box_options options = baton_box_defaults();
    struct ids ids;
    ids_init(&ids, &options, 0);
    for (size_t i = 0; i < 2048; i++)
        assert_true(ids_add(&ids, ID(i), 0));
    assert_false(ids_add(&ids, ID(0), 0));
    assert_true(ids_add(&ids, ID(2048), 0));
    for (size_t i = 0; i < 2100; i++)
        assert_int_equal(ids_contain(&ids, ID(i), 0), i >= 1024 && i <= 2048);
    ids_free(&ids);
}

TEST(expiry_runs_without_compaction_and_gives_memory_back)
{
    struct baton_box_options options = baton_box_defaults();
    options.entry_limit = -1;
    struct ids ids;
    ids_init(&ids, &options, 0);
    for (size_t i = 0; i < 10000; i++)
        ids_add(&ids, ID(i), i < 9990 ? 5 * MINUTE : 5 * MINUTE + 1);
    assert_true(ids_contain(&ids, ID(0), 10 * MINUTE - 1));
    assert_false(ids_contain(&ids, ID(9989), 10 * MINUTE));
    assert_true(ids_contain(&ids, ID(9990), 20 * MINUTE - 1));
    assert_int_equal(ids_count(&ids), 10);
    assert_true(ids.capacity <= 128);
    assert_false(ids_contain(&ids, ID(9999), 20 * MINUTE));
    ids_free(&ids);
}

static void count_line(void *context, const char *level, const char *message)
{
    assert_string_equal(level, "warning");
    assert_non_null(strstr(message, "subscriber a is at its memory cap"));
    ++*(int *)context;
}

static struct baton_bytes bytes_of(struct slice slice)
{
    return (struct baton_bytes){slice.data, slice.size};
}

TEST(the_cap_removes_the_oldest_and_says_so)
{
    int lines = 0;
    struct baton_box_options options = baton_box_defaults();
    options.entry_limit = -1;
    options.memory_cap = 256 * KIB;
    options.log = count_line;
    options.log_context = &lines;
    struct baton_inbox *inbox = baton_inbox_new(&options, NULL);
    for (size_t i = 0; i < 20000; i++)
        baton_inbox_add(inbox, "a", bytes_of(ID(i)));
    assert_false(baton_inbox_contains(inbox, "a", bytes_of(ID(15000))));
    assert_true(baton_inbox_contains(inbox, "a", bytes_of(ID(19000))));
    assert_int_equal(lines, 1);
    baton_inbox_free(inbox);
}

TEST(subscribers_do_not_share_ids)
{
    struct baton_inbox *inbox = baton_inbox_new(NULL, NULL);
    assert_true(baton_inbox_add(inbox, "a", (struct baton_bytes){"bc", 2}));
    assert_false(baton_inbox_contains(inbox, "ab", (struct baton_bytes){"c", 1}));
    assert_true(baton_inbox_add(inbox, "b", (struct baton_bytes){"bc", 2}));
    for (size_t i = 0; i < 5000; i++)
        baton_inbox_add(inbox, "b", bytes_of(ID(i)));
    assert_true(baton_inbox_contains(inbox, "a", (struct baton_bytes){"bc", 2}));
    assert_false(baton_inbox_contains(inbox, "a", (struct baton_bytes){"bc", 3}));
    baton_inbox_free(inbox);
}

#define ASSERT_REFUSED(field, value, words)                                                        \
    do {                                                                                           \
        struct baton_box_options options = baton_box_defaults();                                   \
        struct baton_error error;                                                                  \
        options.field = value;                                                                     \
        assert_null(baton_inbox_new(&options, &error));                                            \
        assert_non_null(strstr(error.text, words));                                                \
    } while (0)

TEST(bad_options_are_named)
{
    ASSERT_REFUSED(entry_limit, 0, "entry_limit");
    ASSERT_REFUSED(entry_limit, -2, "entry_limit");
    ASSERT_REFUSED(fraction_kept, 50, "fraction_kept");
    ASSERT_REFUSED(fraction_kept, NAN, "fraction_kept");
    ASSERT_REFUSED(time_to_live_us, 0, "time to live");
    ASSERT_REFUSED(scan_interval_us, INT64_MAX, "scan interval");
    ASSERT_REFUSED(memory_cap, 1000, "memory_cap");
    ASSERT_REFUSED(wait_us, -2, "wait_us");
}

enum {
    STEPS = 4000,
};

struct model {
    struct {
        size_t id;
        int64_t written_us;
    } entries[STEPS];
    size_t first;
    size_t end;
    int64_t next_scan_us;
};

static bool model_contains(struct model *model, const struct baton_box_options *options, size_t id,
                           int64_t now_us)
{
    if (now_us >= model->next_scan_us) {
        model->next_scan_us = now_us + options->scan_interval_us;
        while (model->first < model->end &&
               model->entries[model->first].written_us + options->time_to_live_us <= now_us)
            model->first++;
    }
    for (size_t i = model->first; i < model->end; i++)
        if (model->entries[i].id == id)
            return true;
    return false;
}

static void compare_with_a_list(unsigned seed)
{
    struct baton_box_options options = baton_box_defaults();
    int64_t limit = random_below(&seed, 4) ? 1 + (int64_t)random_below(&seed, 300) : -1;
    int64_t quarters = random_below(&seed, 5);
    options.entry_limit = limit;
    options.fraction_kept = (double)quarters / 4;
    options.time_to_live_us = 1 + random_below(&seed, 3000);
    options.scan_interval_us = 1 + random_below(&seed, 3000);
    struct model *model = allocate(sizeof *model);
    model->next_scan_us = options.scan_interval_us;
    struct ids ids;
    ids_init(&ids, &options, 0);
    int64_t now_us = 0;
    for (size_t step = 0; step < STEPS; step++) {
        now_us += random_below(&seed, random_below(&seed, 500) ? 3 : 5000);
        size_t id = random_below(&seed, 1000);
        bool expected = model_contains(model, &options, id, now_us);
        assert_int_equal(ids_contain(&ids, ID(id), now_us), expected);
        assert_int_equal(ids_add(&ids, ID(id), now_us), !expected);
        if (!expected) {
            if ((int64_t)(model->end - model->first) == limit)
                model->first = model->end - MIN(limit * quarters / 4, limit - 1);
            model->entries[model->end].id = id;
            model->entries[model->end++].written_us = now_us;
        }
        assert_int_equal(ids_count(&ids), model->end - model->first);
    }
    ids_free(&ids);
    free(model);
}

TEST(agrees_with_a_list_under_random_use)
{
    for (unsigned seed = 1; seed <= 60; seed++)
        compare_with_a_list(seed);
}

struct race {
    struct baton_inbox *inbox;
    atomic_int won;
};

static void *add_all(void *argument)
{
    struct race *race = argument;
    for (size_t i = 0; i < 2000; i++)
        race->won += baton_inbox_add(race->inbox, "a", bytes_of(ID(i)));
    return NULL;
}

TEST(one_thread_wins_each_id)
{
    struct race race = {.inbox = baton_inbox_new(NULL, NULL)};
    pthread_t threads[4];
    for (size_t i = 0; i < count_of(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, add_all, &race), 0);
    for (size_t i = 0; i < count_of(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(race.won, 2000);
    baton_inbox_free(race.inbox);
}

RUN_TESTS(cmocka_unit_test(compaction_keeps_the_newest_half),
          cmocka_unit_test(expiry_runs_without_compaction_and_gives_memory_back),
          cmocka_unit_test(the_cap_removes_the_oldest_and_says_so),
          cmocka_unit_test(subscribers_do_not_share_ids), cmocka_unit_test(bad_options_are_named),
          cmocka_unit_test(agrees_with_a_list_under_random_use),
          cmocka_unit_test(one_thread_wins_each_id))
