/* The in-memory outbox, inbox and queue in running relays, through the public functions. */
#include "tests/unit/test.h"

#include <pthread.h>
#include <sched.h>

#include "base/buffer.h"
#include "base/public.h"
#include "base/units.h"

#define BYTES(literal) ((struct baton_bytes){literal, sizeof(literal) - 1})

/* Notes what a handler is given, or what is logged. */
struct notes {
    pthread_mutex_t lock;
    struct buffer text;
    const char *refused; /* a payload */
};

#define NOTES                                                                                      \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER                                                          \
    }

static enum baton_verdict note_payload(void *context, const struct baton_delivery *delivery,
                                       struct baton_error *reason)
{
    struct notes *notes = context;
    struct slice payload = public_slice(delivery->event.payload);
    if (notes->refused && slice_equal(payload, slice_of(notes->refused))) {
        strcpy(reason->text, "not this one");
        return BATON_REJECTED;
    }
    pthread_mutex_lock(&notes->lock);
    buffer_append(&notes->text, payload);
    pthread_mutex_unlock(&notes->lock);
    return BATON_HANDLED;
}

static void note_field(struct buffer *text, struct baton_bytes field)
{
    buffer_append(text, field.data ? public_slice(field) : SLICE("null"));
    buffer_append(text, SLICE("|"));
}

static enum baton_verdict note_all(void *context, const struct baton_delivery *delivery,
                                   struct baton_error *reason)
{
    (void)reason;
    struct buffer *text = &((struct notes *)context)->text;
    const struct baton_event *event = &delivery->event;
    const struct baton_bytes fields[] = {event->id, event->topic, event->key, event->type,
                                         event->payload};
    for (size_t i = 0; i < count_of(fields); i++)
        note_field(text, fields[i]);
    for (size_t i = 0; i < event->header_count; i++) {
        note_field(text, event->headers[i].name);
        note_field(text, event->headers[i].value);
    }
    buffer_format(text, "%lld;", (long long)event->time_us);
    return BATON_HANDLED;
}

static void note_line(void *context, const char *level, const char *line)
{
    struct notes *notes = context;
    pthread_mutex_lock(&notes->lock);
    buffer_format(&notes->text, "%s: %s\n", level, line);
    pthread_mutex_unlock(&notes->lock);
}

static void ignore_line(void *context, const char *level, const char *line)
{
    (void)context, (void)level, (void)line;
}

/* These two empty the notes. */
static void assert_noted(struct notes *notes, const char *expected)
{
    char *text = buffer_take_text(&notes->text);
    assert_string_equal(text, expected);
    free(text);
}

static void assert_noted_among(struct notes *notes, const char *part)
{
    char *text = buffer_take_text(&notes->text);
    assert_contains(text, part);
    free(text);
}

static struct baton_builder *new_builder(void)
{
    struct baton_builder *builder = baton_builder_new();
    baton_set(baton_process(builder), "threads", "2");
    baton_on_log(builder, ignore_line, NULL);
    return builder;
}

static struct baton_settings *from_outbox(struct baton_builder *builder, const char *name,
                                          struct baton_outbox *outbox)
{
    struct baton_settings *pipeline = baton_pipeline(builder, name);
    baton_use_outbox(pipeline, outbox);
    return pipeline;
}

static struct baton_settings *from_queue(struct baton_builder *builder, const char *name,
                                         struct baton_queue *queue)
{
    struct baton_settings *pipeline = baton_pipeline(builder, name);
    baton_use_queue(pipeline, "from", queue);
    return pipeline;
}

static struct baton *start(struct baton_builder *builder, enum baton_mode mode)
{
    struct baton_error error;
    struct baton *baton = baton_start(builder, mode, &error);
    if (!baton)
        fail_msg("%s", error.text);
    return baton;
}

static struct baton_status drain(struct baton_builder *builder)
{
    struct baton *baton = start(builder, BATON_DRAIN);
    baton_wait(baton, BATON_FOREVER, NULL);
    struct baton_status status = baton_get_status(baton);
    assert_true(baton_free(baton));
    return status;
}

static struct baton_status drain_to(struct baton_outbox *outbox, struct notes *notes)
{
    struct baton_builder *builder = new_builder();
    baton_handle(from_outbox(builder, "p", outbox), NULL, 0, note_payload, notes);
    return drain(builder);
}

/* An event of one key for each letter, which is its id and its payload. */
static void add_letters(struct baton_outbox *outbox, const char *letters)
{
    for (; *letters; letters++) {
        struct baton_event event = {
            .id = {letters, 1}, .topic = BYTES("t"), .key = BYTES("k"), .payload = {letters, 1}};
        assert_true(baton_outbox_add(outbox, &event, 1, NULL));
    }
}

TEST(an_event_passes_outbox_and_queue_unchanged)
{
    struct baton_outbox *outbox = baton_outbox_new(NULL, NULL);
    struct baton_queue *queue = baton_queue_new(false, NULL, NULL);
    const struct baton_header headers[] = {{BYTES("h"), BYTES("1")}, {BYTES("h"), {0}}};
    const struct baton_event events[] = {
        {BYTES("i"), BYTES("t"), BYTES("k"), BYTES("y"), BYTES("p"), headers, 2, 7},
        {.id = BYTES("j"), .topic = BYTES("t"), .key = BYTES("k"), .type = BYTES(""), .time_us = 8},
    };
    assert_true(baton_outbox_add(outbox, events, 2, NULL));
    struct notes notes = NOTES;
    struct baton_builder *builder = new_builder();
    baton_handle(from_queue(builder, "second", queue), NULL, 0, note_all, &notes);
    baton_use_queue(from_outbox(builder, "first", outbox), "to", queue);
    assert_int_equal(drain(builder).state, BATON_DRAINED);
    assert_noted(&notes, "i|t|k|y|p|h|1|h|null|7;j|t|k||null|8;");
    assert_int_equal(baton_outbox_status(outbox).dispatched, 2);
    assert_int_equal(baton_queue_status(queue).bytes, 0);
    baton_queue_free(queue);
    baton_outbox_free(outbox);
}

TEST(missing_ids_and_times_are_filled_in)
{
    struct baton_queue *queue = baton_queue_new(false, NULL, NULL);
    const struct baton_event event = {.topic = BYTES("t"), .key = BYTES("k")};
    assert_true(baton_queue_add(queue, (struct baton_event[]){event, event}, 2, NULL));
    struct notes notes = NOTES;
    struct baton_builder *builder = new_builder();
    baton_handle(from_queue(builder, "p", queue), NULL, 0, note_all, &notes);
    drain(builder);
    char *text = buffer_take_text(&notes.text);
    const char *second = strchr(text, ';') + 1;
    assert_int_equal(strspn(text, "0123456789abcdef-"), 36);
    assert_memory_not_equal(text, second, 36);
    assert_null(strstr(text, "|0;"));
    free(text);
    baton_queue_free(queue);
}

TEST(a_batch_with_a_bad_event_is_refused_whole)
{
    struct baton_outbox *outbox = baton_outbox_new(NULL, NULL);
    const struct {
        struct baton_event event;
        const char *cause;
    } cases[] = {
        {{.payload = BYTES("p")}, "event 2 of 2: it has no topic"},
        {{.topic = BYTES("t"), .header_count = 1}, "no headers"},
        {{.topic = BYTES("t"), .time_us = INT64_MAX}, "time_us"},
        {{.topic = BYTES("t"), .payload = {"p", SIZE_MAX}}, "larger than 1 GiB"},
        {{.topic = BYTES("t"), .payload = {"p", 300 * MIB}}, "can never fit"},
    };
    for (size_t i = 0; i < count_of(cases); i++) {
        struct baton_event events[] = {{.topic = BYTES("t")}, cases[i].event};
        struct baton_error error;
        assert_false(baton_outbox_add(outbox, events, 2, &error));
        assert_contains(error.text, cases[i].cause);
    }
    assert_int_equal(baton_outbox_status(outbox).pending, 0);
    baton_outbox_free(outbox);
}

TEST(a_full_outbox_says_why)
{
    for (int64_t wait_us = 0; wait_us <= MILLISECOND; wait_us += MILLISECOND) {
        struct baton_box_options options = baton_box_defaults();
        options.memory_cap = 256 * KIB;
        options.wait_us = wait_us;
        struct baton_outbox *outbox = baton_outbox_new(&options, NULL);
        struct baton_error error;
        size_t added = 0;
        while (baton_outbox_add(outbox, &(struct baton_event){.topic = BYTES("t")}, 1, &error))
            added++;
        assert_contains(error.text, "memory cap of 262144 bytes");
        assert_contains(error.text, "no relay reads it");
        struct notes notes = NOTES;
        assert_int_equal(drain_to(outbox, &notes).delivered, added);
        assert_noted(&notes, "");
        baton_outbox_free(outbox);
    }
}

TEST(nothing_is_lost_when_a_sink_fails_for_good)
{
    struct baton_outbox *outbox = baton_outbox_new(NULL, NULL);
    add_letters(outbox, "abcde");
    struct notes notes = NOTES;
    notes.refused = "c";
    assert_int_equal(drain_to(outbox, &notes).state, BATON_BROKEN);
    assert_noted(&notes, "ab");
    assert_int_equal(baton_outbox_status(outbox).pending, 3);
    notes.refused = NULL;
    assert_int_equal(drain_to(outbox, &notes).state, BATON_DRAINED);
    assert_noted(&notes, "cde");
    baton_outbox_free(outbox);
}

TEST(a_missing_id_is_logged_and_the_others_are_dispatched)
{
    struct notes log = NOTES, notes = NOTES;
    struct baton_box_options options = baton_box_defaults();
    options.entry_limit = 4;
    options.log = note_line;
    options.log_context = &log;
    struct baton_outbox *outbox = baton_outbox_new(&options, NULL);
    add_letters(outbox, "abcd");
    drain_to(outbox, &notes);
    add_letters(outbox, "e");
    const struct baton_bytes ids[] = {BYTES("a"), BYTES("d"), BYTES("e"), BYTES("d")};
    assert_int_equal(baton_outbox_dispatch(outbox, ids, 4), 3);
    assert_noted(&log, "error: cannot dispatch message id a, which is not in the in-memory outbox; "
                       "most likely it was dispatched before and then expired or was compacted "
                       "away (raise time_to_live_us or entry_limit), or else it was never added\n");
    drain_to(outbox, &notes);
    assert_noted(&notes, "abcded");
    baton_outbox_free(outbox);
}

TEST(an_inbox_outlasts_its_relay_but_lets_a_dispatch_by_id_pass)
{
    struct baton_outbox *outbox = baton_outbox_new(NULL, NULL);
    struct baton_inbox *inbox = baton_inbox_new(NULL, NULL);
    struct notes notes = NOTES;
    for (int round = 0; round < 2; round++) {
        if (round)
            baton_outbox_dispatch(outbox, &BYTES("a"), 1);
        add_letters(outbox, round ? "bc" : "aba");
        struct baton_builder *builder = new_builder();
        struct baton_settings *pipeline = from_outbox(builder, "p", outbox);
        baton_use_inbox(pipeline, inbox);
        baton_handle(pipeline, NULL, 0, note_payload, &notes);
        assert_int_equal(drain(builder).duplicates, 1);
    }
    assert_noted(&notes, "abac");
    assert_true(baton_inbox_contains(inbox, "p", BYTES("c")));
    assert_int_equal(baton_outbox_status(outbox).pending, 0);
    baton_inbox_free(inbox);
    baton_outbox_free(outbox);
}

TEST(the_dedup_map_sets_the_inbox)
{
    struct baton_outbox *outbox = baton_outbox_new(NULL, NULL);
    struct notes notes = NOTES;
    struct baton_builder *builder = new_builder();
    struct baton_settings *pipeline = from_outbox(builder, "p", outbox);
    baton_set(baton_section(pipeline, "dedup"), "entry_limit", "4");
    baton_set(baton_section(pipeline, "dedup"), "fraction_kept", "0.25");
    baton_handle(pipeline, NULL, 0, note_payload, &notes);
    struct baton *baton = start(builder, BATON_RUN);
    for (const char *letter = "abcdaedc"; *letter; letter++) {
        add_letters(outbox, (char[]){*letter, '\0'});
        while (baton_outbox_status(outbox).pending)
            sched_yield();
    }
    assert_true(baton_free(baton));
    assert_noted(&notes, "abcdec");
    baton_outbox_free(outbox);
}

TEST(isolated_handlers_each_get_every_entry)
{
    struct baton_outbox *outbox = baton_outbox_new(NULL, NULL);
    add_letters(outbox, "abc");
    struct notes good = NOTES, bad = NOTES;
    for (int round = 0; round < 2; round++) {
        bad.refused = round ? NULL : "b";
        struct baton_builder *builder = new_builder();
        struct baton_settings *pipeline = from_outbox(builder, "p", outbox);
        baton_set(baton_handle(pipeline, NULL, 0, note_payload, &good), "name", "good");
        baton_set(baton_handle(pipeline, NULL, 0, note_payload, &bad), "name", "bad");
        drain(builder);
        assert_int_equal(baton_outbox_status(outbox).pending, round ? 0 : 2);
    }
    assert_noted(&good, "abc");
    assert_noted(&bad, "abc");
    assert_true(baton_outbox_unsubscribe(outbox, "default.bad", NULL));
    baton_outbox_free(outbox);
}

TEST(a_queue_gives_each_event_to_one_pipeline_unless_it_broadcasts)
{
    for (int broadcast = 0; broadcast < 2; broadcast++) {
        struct baton_outbox *outbox = baton_outbox_new(NULL, NULL);
        struct baton_queue *queue = baton_queue_new(broadcast, NULL, NULL);
        add_letters(outbox, "aaa");
        struct notes notes = NOTES;
        struct baton_builder *builder = new_builder();
        baton_set(baton_defaults(builder), "dedup", "none");
        baton_handle(from_queue(builder, "x", queue), NULL, 0, note_payload, &notes);
        baton_use_queue(from_outbox(builder, "feed", outbox), "to", queue);
        baton_handle(from_queue(builder, "y", queue), NULL, 0, note_payload, &notes);
        assert_int_equal(drain(builder).state, BATON_DRAINED);
        assert_noted(&notes, broadcast ? "aaaaaa" : "aaa");
        assert_int_equal(baton_queue_status(queue).pending, 0);
        baton_queue_free(queue);
        baton_outbox_free(outbox);
    }
}

TEST(a_queue_takes_dead_letters_with_their_reason)
{
    struct baton_outbox *outbox = baton_outbox_new(NULL, NULL);
    struct baton_queue *queue = baton_queue_new(false, NULL, NULL);
    add_letters(outbox, "abc");
    struct notes notes = NOTES, letters = NOTES;
    notes.refused = "b";
    struct baton_builder *builder = new_builder();
    struct baton_settings *pipeline = from_outbox(builder, "p", outbox);
    baton_use_queue(pipeline, "dead_letters", queue);
    baton_handle(pipeline, NULL, 0, note_payload, &notes);
    baton_handle(from_queue(builder, "dead", queue), NULL, 0, note_all, &letters);
    assert_int_equal(drain(builder).dead_letters, 1);
    assert_noted(&notes, "ac");
    assert_noted_among(&letters, "b|t|k|null|b|baton-dead-reason|handler function: not this one|");
    assert_int_equal(baton_outbox_status(outbox).pending, 0);
    baton_queue_free(queue);
    baton_outbox_free(outbox);
}

TEST(an_event_too_large_for_a_queue_stays_in_the_outbox)
{
    struct baton_box_options options = baton_box_defaults();
    options.memory_cap = 256 * KIB;
    struct baton_queue *queue = baton_queue_new(false, &options, NULL);
    struct baton_outbox *outbox = baton_outbox_new(NULL, NULL);
    char *payload = allocate(MIB);
    add_letters(outbox, "a");
    baton_outbox_add(outbox, &(struct baton_event){.topic = BYTES("t"), .payload = {payload, MIB}},
                     1, NULL);
    struct notes log = NOTES;
    struct baton_builder *builder = new_builder();
    baton_on_log(builder, note_line, &log);
    baton_use_queue(from_outbox(builder, "p", outbox), "to", queue);
    assert_int_equal(drain(builder).state, BATON_BROKEN);
    assert_noted_among(&log, "larger than the in-memory queue's memory cap");
    assert_int_equal(baton_outbox_status(outbox).pending, 1);
    assert_int_equal(baton_queue_status(queue).pending, 1);
    free(payload);
    baton_queue_free(queue);
    baton_outbox_free(outbox);
}

TEST(mistaken_settings_are_named)
{
    const struct {
        const char *section, *name, *value, *cause;
    } cases[] = {
        {NULL, "from", "memory:queue", "baton_queue_new"},
        {NULL, "dead_letters", "memory:queue", "baton_queue_new"},
        {NULL, "subscription", "", "expected a name"},
        {"dedup", "entry_limit", "0", "or -1 for no compaction"},
        {"dedup", "entry_limit", "2k", "expected a number"},
        {"dedup", "fraction_kept", "1.5", "from 0 to 1"},
        {"dedup", "fraction_kept", "-0.5", "from 0 to 1"},
        {"dedup", "fraction_kept", "50%", "expected a number"},
        {"dedup", "time_to_live", "0s", "from 1ms"},
    };
    struct baton_outbox *outbox = baton_outbox_new(NULL, NULL);
    for (size_t i = 0; i < count_of(cases); i++) {
        struct baton_builder *builder = new_builder();
        struct baton_settings *settings = from_outbox(builder, "p", outbox);
        baton_handle(settings, NULL, 0, note_payload, NULL);
        if (cases[i].section)
            settings = baton_section(settings, cases[i].section);
        baton_set(settings, cases[i].name, cases[i].value);
        struct baton_error error;
        assert_null(baton_start(builder, BATON_RUN, &error));
        assert_contains(error.text, cases[i].cause);
    }
    assert_false(baton_outbox_unsubscribe(outbox, "default", NULL));
    baton_outbox_free(outbox);
}

enum {
    WRITERS = 3,
    EVENTS_EACH = 30000,
    BATCH_MAX = 50,
};

/* Each writer has a key, and counts upwards. */
struct lane {
    struct baton_outbox *outbox;
    pthread_t thread;
    char key;
    int32_t handled;
    bool faulty;
};

static void *write_lane(void *argument)
{
    struct lane *lane = argument;
    unsigned seed = (unsigned char)lane->key;
    int32_t numbers[BATCH_MAX];
    struct baton_event events[BATCH_MAX];
    for (int32_t next = 0; next < EVENTS_EACH;) {
        size_t count = 0, wanted = 1 + random_below(&seed, BATCH_MAX);
        for (; count < wanted && next < EVENTS_EACH; count++) {
            numbers[count] = next++;
            events[count] = (struct baton_event){.topic = BYTES("t"),
                                                 .key = {&lane->key, 1},
                                                 .payload = {(char *)&numbers[count], sizeof next}};
        }
        invariant(baton_outbox_add(lane->outbox, events, count, NULL));
    }
    return NULL;
}

static enum baton_verdict follow_lane(void *context, const struct baton_delivery *delivery,
                                      struct baton_error *reason)
{
    (void)reason;
    struct lane *lane = (struct lane *)context + *delivery->event.key.data;
    lane->faulty |= memcmp(delivery->event.payload.data, &lane->handled, sizeof lane->handled) != 0;
    lane->handled++;
    return BATON_HANDLED;
}

TEST(blocked_writers_and_restarted_relays_lose_and_repeat_nothing)
{
    struct baton_box_options options = baton_box_defaults();
    options.memory_cap = 256 * KIB;
    options.wait_us = -1;
    struct baton_outbox *outbox = baton_outbox_new(&options, NULL);
    struct baton_queue *queue = baton_queue_new(false, &options, NULL);
    struct lane lanes[WRITERS];
    for (int i = 0; i < WRITERS; i++) {
        lanes[i] = (struct lane){.outbox = outbox, .key = (char)i};
        assert_int_equal(pthread_create(&lanes[i].thread, NULL, write_lane, &lanes[i]), 0);
    }
    struct baton_builder *builder = new_builder();
    baton_handle(from_queue(builder, "second", queue), NULL, 0, follow_lane, lanes);
    struct baton *second = start(builder, BATON_RUN);
    for (int64_t left = (int64_t)WRITERS * EVENTS_EACH; left > 0;) {
        builder = new_builder();
        baton_use_queue(from_outbox(builder, "first", outbox), "to", queue);
        struct baton *first = start(builder, BATON_RUN);
        while (baton_get_status(first).delivered < MIN(left, 5000))
            sched_yield();
        baton_stop(first);
        assert_true(baton_wait(first, BATON_FOREVER, NULL));
        left -= baton_get_status(first).delivered;
        assert_true(baton_free(first));
    }
    while (baton_queue_status(queue).pending)
        sched_yield();
    assert_true(baton_free(second));
    for (int i = 0; i < WRITERS; i++) {
        pthread_join(lanes[i].thread, NULL);
        assert_false(lanes[i].faulty);
        assert_int_equal(lanes[i].handled, EVENTS_EACH);
    }
    assert_int_equal(baton_outbox_status(outbox).pending, 0);
    baton_queue_free(queue);
    baton_outbox_free(outbox);
}

RUN_TESTS(cmocka_unit_test(an_event_passes_outbox_and_queue_unchanged),
          cmocka_unit_test(missing_ids_and_times_are_filled_in),
          cmocka_unit_test(a_batch_with_a_bad_event_is_refused_whole),
          cmocka_unit_test(a_full_outbox_says_why),
          cmocka_unit_test(nothing_is_lost_when_a_sink_fails_for_good),
          cmocka_unit_test(a_missing_id_is_logged_and_the_others_are_dispatched),
          cmocka_unit_test(an_inbox_outlasts_its_relay_but_lets_a_dispatch_by_id_pass),
          cmocka_unit_test(the_dedup_map_sets_the_inbox),
          cmocka_unit_test(isolated_handlers_each_get_every_entry),
          cmocka_unit_test(a_queue_gives_each_event_to_one_pipeline_unless_it_broadcasts),
          cmocka_unit_test(a_queue_takes_dead_letters_with_their_reason),
          cmocka_unit_test(an_event_too_large_for_a_queue_stays_in_the_outbox),
          cmocka_unit_test(mistaken_settings_are_named),
          cmocka_unit_test(blocked_writers_and_restarted_relays_lose_and_repeat_nothing))
