#include "tests/unit/test.h"

#include "io/memory/journal.h"

enum {
    ENTRIES_MAX = 6000,
};

/* Each record's time is its number, and its payload is that many bytes of the number's low byte. */
struct numbered {
    struct supply supply;
    size_t first;
    size_t payload_size;
};

static size_t measure(const struct supply *supply, size_t index)
{
    (void)index;
    return record_size(0, ((const struct numbered *)supply)->payload_size);
}

static void write_numbered(const struct supply *supply, size_t index, struct record *record)
{
    const struct numbered *numbered = (const struct numbered *)supply;
    memset(record->sizes, 0, sizeof record->sizes);
    record->time_us = (int64_t)(numbered->first + index);
    record->sizes[RECORD_PAYLOAD] = numbered->payload_size;
    memset(record_text(record), (char)record->time_us, numbered->payload_size);
}

static enum addition add(struct journal *journal, size_t first, size_t count, size_t payload_size,
                         int64_t now_us)
{
    struct numbered numbered = {
        {count, count * record_size(0, payload_size), measure, write_numbered},
        first,
        payload_size};
    return journal_try_add(journal, &numbered.supply, NULL, now_us);
}

struct rig {
    struct journal *journal;
    struct subscription *subscription;
    struct record *records[ENTRIES_MAX];
};

static struct rig *open_rig(enum box_kind kind, int64_t entry_limit, int64_t memory_cap)
{
    struct baton_box_options options = baton_box_defaults();
    options.entry_limit = entry_limit;
    options.memory_cap = memory_cap;
    struct rig *rig = allocate(sizeof *rig);
    rig->journal = journal_new(kind, &options, 0, NULL);
    rig->subscription = journal_subscribe(rig->journal, "a");
    assert_true(journal_take(rig->journal, rig->subscription, NULL));
    return rig;
}

static void close_rig(struct rig *rig)
{
    journal_free(rig->journal);
    free(rig);
}

static size_t read_all(struct rig *rig)
{
    return journal_read(rig->journal, rig->subscription, rig->records, ENTRIES_MAX, NULL,
                        &(bool){0});
}

static void settle(struct rig *rig, size_t first, size_t end, int64_t now_us)
{
    journal_settle(rig->journal, rig->subscription, rig->records + first, end - first, now_us);
}

#define assert_counts(journal, now_us, pending_count, dispatched_count)                            \
    do {                                                                                           \
        struct baton_box_status status = journal_status(journal, now_us);                          \
        assert_int_equal(status.pending, pending_count);                                           \
        assert_int_equal(status.dispatched, dispatched_count);                                     \
    } while (0)

static bool note_kept(void *context, const struct record *record, bool dispatched)
{
    ((char *)context)[record->time_us] = dispatched ? 'd' : 'p';
    return true;
}

TEST(pending_entries_stay_however_old_or_many)
{
    struct rig *rig = open_rig(BOX_OUTBOX, 2048, GIB);
    for (size_t i = 0; i < 5000; i++)
        add(rig->journal, i, 1, 10, (int64_t)i * HOUR);
    assert_counts(rig->journal, 1000 * DAY, 5000, 0);
    assert_int_equal(read_all(rig), 5000);
    assert_counts(rig->journal, 2000 * DAY, 5000, 0);
    close_rig(rig);
}

TEST(compaction_takes_the_earliest_dispatched)
{
    struct rig *rig = open_rig(BOX_OUTBOX, 10, GIB);
    add(rig->journal, 0, 9, 10, 0);
    read_all(rig);
    settle(rig, 5, 9, 0);
    settle(rig, 1, 5, 0);
    assert_counts(rig->journal, 0, 1, 8);
    add(rig->journal, 9, 1, 10, 0);
    assert_counts(rig->journal, 0, 2, 3);
    char kept[] = "..........";
    journal_search(rig->journal, note_kept, kept);
    assert_string_equal(kept, "p.ddd....p");
    close_rig(rig);
}

TEST(expiry_counts_from_the_dispatch_and_waits_for_a_scan)
{
    struct rig *rig = open_rig(BOX_OUTBOX, -1, GIB);
    add(rig->journal, 0, 5000, 10, 0);
    read_all(rig);
    settle(rig, 1, 4990, MINUTE);
    settle(rig, 4990, 5000, 6 * MINUTE);
    assert_counts(rig->journal, 10 * MINUTE - 1, 1, 4999);
    /* A scan comes in steps, between which others get the lock. */
    assert_int_equal(journal_tidy(rig->journal, 10 * MINUTE), 0);
    assert_int_equal(journal_tidy(rig->journal, 10 * MINUTE), 10 * MINUTE);
    assert_counts(rig->journal, 10 * MINUTE, 1, 10);
    assert_counts(rig->journal, 20 * MINUTE, 1, 0);
    assert_int_equal(journal_status(rig->journal, 20 * MINUTE).bytes, CHUNK_BYTES);
    close_rig(rig);
}

TEST(adding_goes_on_during_a_scan)
{
    struct rig *rig = open_rig(BOX_OUTBOX, 2048, GIB);
    journal_give_up(rig->journal, rig->subscription);
    pthread_mutex_lock(&rig->journal->keep);
    assert_int_equal(add(rig->journal, 0, 5000, 100, DAY), ADDITION_MADE);
    pthread_mutex_unlock(&rig->journal->keep);
    assert_counts(rig->journal, DAY, 5000, 0);
    close_rig(rig);
}

TEST(at_the_cap_only_dispatched_entries_make_room)
{
    for (int64_t limit = -1; limit < 3000; limit += 2049) {
        struct rig *rig = open_rig(BOX_OUTBOX, limit, 256 * KIB);
        assert_int_equal(add(rig->journal, 0, 5, 60000, 0), ADDITION_TOO_LARGE);
        assert_int_equal(add(rig->journal, 0, 3, 60000, 0), ADDITION_MADE);
        assert_int_equal(add(rig->journal, 3, 2, 60000, DAY), ADDITION_NO_ROOM);
        assert_int_equal(read_all(rig), 3);
        settle(rig, 1, 2, DAY);
        if (limit < 0)
            assert_int_equal(add(rig->journal, 3, 2, 60000, DAY + MINUTE), ADDITION_NO_ROOM);
        int64_t now_us = limit < 0 ? DAY + 5 * MINUTE : DAY;
        assert_int_equal(add(rig->journal, 3, 2, 60000, now_us), ADDITION_MADE);
        assert_counts(rig->journal, now_us, 4, 0);
        close_rig(rig);
    }
}

TEST(an_unused_subscription_can_be_dropped)
{
    struct rig *rig = open_rig(BOX_QUEUE, 2048, GIB);
    struct subscription *unread = journal_subscribe(rig->journal, "unread");
    struct subscription *gone = journal_subscribe(rig->journal, "gone");
    assert_true(journal_take(rig->journal, gone, NULL));
    assert_false(journal_take(rig->journal, gone, NULL));
    journal_give_up(rig->journal, gone);
    add(rig->journal, 0, 3, 10, 0);
    read_all(rig);
    settle(rig, 0, 2, 0);
    struct baton_error error;
    assert_false(journal_unsubscribe(rig->journal, "gone", 0, &error));
    assert_contains(error.text, "a relay uses subscription gone");
    journal_release(rig->journal, unread, 0);
    journal_release(rig->journal, gone, 0);
    assert_counts(rig->journal, 0, 3, 0);
    assert_true(journal_unsubscribe(rig->journal, "gone", 0, &error));
    assert_counts(rig->journal, 0, 1, 0);
    assert_false(journal_unsubscribe(rig->journal, "unread", 0, &error));
    assert_contains(error.text, "has no subscription unread");
    close_rig(rig);
}

enum {
    READERS = 3,
};

struct model_reader {
    struct subscription *subscription;
    bool settled[ENTRIES_MAX];
    size_t next; /* it has read all before this that it is owed */
    struct record *held[ENTRIES_MAX];
    size_t held_count;
};

struct model {
    struct journal *journal;
    unsigned seed;
    int64_t now_us;
    size_t added;
    size_t reader_count;
    struct model_reader readers[READERS];
};

static void model_read(struct model *model, struct model_reader *reader)
{
    size_t wanted = 1 + random_below(&model->seed, 40);
    size_t count = journal_read(model->journal, reader->subscription,
                                reader->held + reader->held_count, wanted, NULL, &(bool){0});
    for (size_t i = 0; i < wanted; i++) {
        while (reader->next < model->added && reader->settled[reader->next])
            reader->next++;
        if (i == count) {
            assert_int_equal(reader->next, model->added);
            return;
        }
        assert_int_equal(reader->held[reader->held_count++]->time_us, reader->next++);
    }
}

static void model_settle(struct model *model, struct model_reader *reader)
{
    for (size_t left = random_below(&model->seed, 40); left && reader->held_count; left--) {
        size_t i = random_below(&model->seed, reader->held_count);
        struct record *record = reader->held[i];
        reader->held[i] = reader->held[--reader->held_count];
        size_t size = record->sizes[RECORD_PAYLOAD];
        assert_true(size == 0 || record_text(record)[size - 1] == (char)record->time_us);
        reader->settled[record->time_us] = true;
        journal_settle(model->journal, reader->subscription, &record, 1, model->now_us);
    }
}

static void model_check(struct model *model)
{
    const struct baton_box_options *options = &model->journal->box.options;
    struct baton_box_status status = journal_status(model->journal, model->now_us);
    char kept[ENTRIES_MAX] = {0};
    journal_search(model->journal, note_kept, kept);
    size_t pending = 0, dispatched = 0;
    for (size_t i = 0; i < model->added; i++) {
        bool owed = false;
        for (size_t j = 0; j < model->reader_count; j++)
            owed |= !model->readers[j].settled[i];
        assert_int_equal(kept[i] == 'p', owed);
        pending += owed;
        dispatched += kept[i] == 'd';
    }
    assert_int_equal(status.pending, pending);
    assert_int_equal(status.dispatched, dispatched);
    assert_true(status.bytes <= (size_t)options->memory_cap);
    assert_true(pending + dispatched || status.bytes == 0);
    assert_true(dispatched == 0 || (model->journal->box.kind == BOX_OUTBOX &&
                                    pending + dispatched < (size_t)options->entry_limit));
}

static void model_step(struct model *model)
{
    unsigned *seed = &model->seed;
    struct model_reader *reader = &model->readers[random_below(seed, model->reader_count)];
    size_t choice = random_below(seed, 100);
    model->now_us += (int64_t)random_below(seed, 10 * SECOND);
    if (choice < 20) {
        size_t count = random_below(seed, 20);
        size_t size = random_below(seed, random_below(seed, 20) ? 3000 : 100000);
        if (add(model->journal, model->added, count, size, model->now_us) == ADDITION_MADE)
            model->added += count;
    } else if (choice < 55) {
        model_read(model, reader);
    } else if (choice < 90) {
        model_settle(model, reader);
    } else if (choice < 93) {
        journal_give_up(model->journal, reader->subscription);
        assert_true(journal_take(model->journal, reader->subscription, NULL));
        reader->next = reader->held_count = 0;
    } else {
        model_check(model);
    }
}

TEST(each_subscription_gets_all_it_is_owed_under_random_use)
{
    for (unsigned seed = 1; seed <= 100; seed++) {
        struct model *model = allocate(sizeof *model);
        model->seed = seed;
        struct baton_box_options options = baton_box_defaults();
        options.entry_limit = seed % 5 ? 1 + (int64_t)random_below(&model->seed, 300) : -1;
        options.fraction_kept = (double)random_below(&model->seed, 5) / 4;
        options.memory_cap = 256 * KIB + (int64_t)random_below(&model->seed, 2 * MIB);
        model->journal = journal_new(seed % 4 ? BOX_OUTBOX : BOX_QUEUE, &options, 0, NULL);
        model->reader_count = 1 + seed % READERS;
        for (size_t i = 0; i < model->reader_count; i++) {
            model->readers[i].subscription = journal_subscribe(model->journal, &"abc"[i]);
            journal_take(model->journal, model->readers[i].subscription, NULL);
        }
        for (size_t step = 0; step < 1500 && model->added < ENTRIES_MAX - 100; step++)
            model_step(model);
        journal_free(model->journal);
        free(model);
    }
}

RUN_TESTS(cmocka_unit_test(pending_entries_stay_however_old_or_many),
          cmocka_unit_test(compaction_takes_the_earliest_dispatched),
          cmocka_unit_test(expiry_counts_from_the_dispatch_and_waits_for_a_scan),
          cmocka_unit_test(adding_goes_on_during_a_scan),
          cmocka_unit_test(at_the_cap_only_dispatched_entries_make_room),
          cmocka_unit_test(an_unused_subscription_can_be_dropped),
          cmocka_unit_test(each_subscription_gets_all_it_is_owed_under_random_use))
