/* The handler sink on real threads, behind a source that makes up numbered events. */
#include "tests/unit/test.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/bare_store.h"
#include "include/baton.h"
#include "lib/relay.h"
#include "lib/yaml_settings.h"

enum {
    EVENTS_MAX = 50000,
    KEYS_MAX = 1000,
    CALLBACKS = 3,
    PATIENCE_MS = 60000,
};

struct rig;
typedef enum baton_verdict behaviour(struct rig *rig, size_t callback, int64_t number,
                                     unsigned attempt);

struct rig {
    const char *settings; /* of the pipeline; callbacks are called 0, 1 and 2 */
    int64_t count;
    int64_t keys; /* event n has key n % keys; with 0, none has a key */
    behaviour *behave;
    int64_t rewind_at; /* once, before this event; 0 for never */

    struct config config;
    struct baton *relay;
    struct reader *reader;
    bool reading;
    int64_t next;
    struct task rewind_task;
    struct binding {
        struct rig *rig;
        size_t callback;
    } bindings[CALLBACKS];

    /* Not atomic, so that TSan reports it if one key's calls overlap. */
    int64_t after[KEYS_MAX];
    unsigned calls[CALLBACKS][EVENTS_MAX];
    atomic_int disorder;
    atomic_int running;
    atomic_bool crowded;
    atomic_long settled;
    atomic_bool released;
};

static struct rig *rig_of(const struct reader *reader)
{
    return reader_config(reader)->source.url->object;
}

static void *source_open(struct reader *reader)
{
    rig_of(reader)->reader = reader;
    return rig_of(reader);
}

static void source_resume(void *source)
{
    static const char *const types[] = {"Insert", "update", "DELETE", "other"};
    struct rig *rig = source;
    while (rig->reading && rig->next < rig->count) {
        if (rig->next && rig->next == rig->rewind_at) {
            core_post(reader_core(rig->reader), &rig->rewind_task);
            return;
        }
        struct event *event =
            reader_room(rig->reader, 1, 0, 0) ? reader_add(rig->reader, 2 * sizeof(int64_t)) : NULL;
        if (!event)
            return;
        int64_t *words = event_bytes(event);
        event->id = words[0] = rig->next++;
        words[1] = rig->keys ? event->id % rig->keys : 0;
        event->payload = (struct slice){(char *)words, sizeof *words};
        if (rig->keys)
            event->key = (struct slice){(char *)&words[1], sizeof *words};
        event->topic = event->id % 8 < 4 ? SLICE("shop.Order") : SLICE("shop.Customer");
        event->type = slice_of(types[event->id % 4]);
        reader_submit(rig->reader, event);
    }
    if (rig->reading)
        reader_end(rig->reader);
}

static void source_start(void *source, const struct claim *claim)
{
    (void)claim;
    struct rig *rig = source;
    rig->reading = true;
    rig->next = 0;
    source_resume(rig);
}

static void source_halt(void *source)
{
    ((struct rig *)source)->reading = false;
}

static void source_settled(void *source, struct event *event)
{
    (void)event;
    ((struct rig *)source)->settled++;
}

static void rewind_source(struct task *task)
{
    struct rig *rig = container_of(task, struct rig, rewind_task);
    rig->rewind_at = 0;
    reader_rewind(rig->reader);
}

static const struct source_mode numbers = {
    .open = source_open,
    .start = source_start,
    .resume = source_resume,
    .halt = source_halt,
    .settled = source_settled,
    .close = source_halt,
};

static enum baton_verdict on_event(void *context, const struct baton_delivery *delivery,
                                   struct baton_error *reason)
{
    const struct binding *binding = context;
    struct rig *rig = binding->rig;
    int64_t number;
    memcpy(&number, delivery->event.payload.data, sizeof number);
    if (rig->keys) {
        int64_t *after = &rig->after[number % rig->keys];
        if (number < *after)
            rig->disorder++;
        *after = number;
    }
    rig->calls[binding->callback][number]++;
    enum baton_verdict verdict =
        rig->behave ? rig->behave(rig, binding->callback, number, delivery->attempt)
                    : BATON_HANDLED;
    if (verdict != BATON_HANDLED)
        snprintf(reason->text, sizeof reason->text, "not %" PRId64, number);
    return verdict;
}

static void bind_callbacks(struct rig *rig, struct setting *handlers)
{
    setting_for_each (handler, handlers) {
        struct setting *callback = setting_find(handler, "callback");
        size_t index = *callback->value - '0';
        struct setting *context = setting_add(handler, SETTING_VALUE, "context", "");
        rig->bindings[index] = (struct binding){rig, index};
        callback->object = (void *)on_event;
        context->object = &rig->bindings[index];
    }
}

static void start(struct rig *rig, const char *stop_timeout)
{
    struct error error;
    struct setting *root = setting_add(NULL, SETTING_MAP, NULL, "test");
    char *text = text_format("{threads: 2, stop_timeout: %s, "
                             "pipelines: [{from: 'postgres:///replaced', buffer: 256KiB, %s}]}",
                             stop_timeout, rig->settings);
    assert_true(yaml_parse_settings(root, slice_of(text), &error));
    free(text);
    struct setting *pipeline = setting_find(root, "pipelines")->first;
    setting_find(pipeline, "from")->object = rig;
    bind_callbacks(rig, setting_find(pipeline, "handlers"));
    if (!config_read(&rig->config, root, CONFIG_NEEDS_SINKS, &error))
        fail_msg("%s", error.text);
    rig->config.pipelines->source.mode = &numbers;
    rig->config.pipelines->source.store = &bare_store;
    rig->config.pipelines->on_failure = FAILURE_SKIP;
    rig->rewind_task.run = rewind_source;
    rig->relay = relay_start(&rig->config, BATON_DRAIN, &(struct observers){0}, &error);
    assert_non_null(rig->relay);
}

static struct baton_status finish(struct rig *rig)
{
    assert_true(baton_wait(rig->relay, PATIENCE_MS, NULL));
    struct baton_status status = baton_get_status(rig->relay);
    assert_true(baton_free(rig->relay));
    config_free(&rig->config);
    assert_int_equal(status.state, BATON_DRAINED);
    return status;
}

static struct baton_status drain(struct rig *rig)
{
    start(rig, "10m");
    struct baton_status status = finish(rig);
    assert_int_equal(rig->disorder, 0);
    assert_int_equal(rig->settled, rig->count);
    return status;
}

#define AWAIT(condition)                                                                           \
    for (int waited_ms = 0; !(condition) && waited_ms < PATIENCE_MS; waited_ms++)                  \
    usleep(1000)

TEST(each_event_is_handled_once_and_in_order_whatever_the_keys)
{
    const int64_t keys[] = {0, 1, 7, KEYS_MAX};
    for (size_t i = 0; i < count_of(keys); i++) {
        struct rig rig = {"handlers: [{callback: 0}]", EVENTS_MAX, .keys = keys[i]};
        assert_int_equal(drain(&rig).delivered, rig.count);
        for (int64_t number = 0; number < rig.count; number++)
            assert_int_equal(rig.calls[0][number], 1);
    }
}

TEST(handlers_take_their_entity_and_changes)
{
    struct rig rig = {"handlers: [{callback: 0, entity: shop.Order, on: [insert, delete]},"
                      "{callback: 1, entity: '*.Order', on: update}, {callback: 2, on: insert}]",
                      800, .keys = 3};
    struct baton_status status = drain(&rig);
    const unsigned wanted[CALLBACKS][8] = {{1, 0, 1}, {0, 1}, {1, 0, 0, 0, 1}};
    for (size_t callback = 0; callback < CALLBACKS; callback++)
        for (int64_t number = 0; number < rig.count; number++)
            assert_int_equal(rig.calls[callback][number], wanted[callback][number % 8]);
    assert_int_equal(status.delivered, 400);
    assert_int_equal(status.skipped, 400);
}

static enum baton_verdict stumble(struct rig *rig, size_t callback, int64_t number,
                                  unsigned attempt)
{
    if (attempt != rig->calls[callback][number])
        rig->disorder++;
    return callback && number % 97 == 0 && attempt < 3 ? BATON_FAILED : BATON_HANDLED;
}

TEST(a_retry_resumes_at_the_handler_that_failed_and_each_has_its_attempts)
{
    struct rig rig = {"retry_delay: 0s, handlers: [{callback: 0}, {callback: 1}, {callback: 2}]",
                      10000, .keys = 5, stumble};
    assert_int_equal(drain(&rig).delivered, rig.count);
    for (int64_t number = 0; number < rig.count; number++)
        for (size_t callback = 0; callback < CALLBACKS; callback++)
            assert_int_equal(rig.calls[callback][number], callback && number % 97 == 0 ? 3 : 1);
}

static enum baton_verdict fail_always(struct rig *rig, size_t callback, int64_t number,
                                      unsigned attempt)
{
    (void)rig, (void)callback, (void)number, (void)attempt;
    return BATON_FAILED;
}

TEST(attempts_come_from_the_handler_or_else_the_entity_or_else_the_pipeline)
{
    struct rig rig = {
        "retry_attempts: 2, retry_delay: 0s, entities: {shop.Order: {retry_attempts: 4}},"
        "handlers: [{callback: 0, on: insert, retry_attempts: 6}, {callback: 1}]",
        8, .keys = 1, fail_always};
    assert_int_equal(drain(&rig).skipped, rig.count);
    const unsigned wanted[2][8] = {{6, 0, 0, 0, 6}, {0, 4, 4, 4, 0, 2, 2, 2}};
    assert_memory_equal(rig.calls[0], wanted[0], sizeof wanted[0]);
    assert_memory_equal(rig.calls[1], wanted[1], sizeof wanted[1]);
}

static enum baton_verdict reject_or_be_down(struct rig *rig, size_t callback, int64_t number,
                                            unsigned attempt)
{
    if (attempt != 1)
        rig->disorder++;
    if (number == 500)
        return BATON_REJECTED;
    return number == 600 && rig->calls[callback][number] < 4 ? BATON_UNAVAILABLE : BATON_HANDLED;
}

TEST(a_rejection_is_final_and_an_outage_uses_no_attempt)
{
    struct rig rig = {"handlers: [{callback: 0}]", 1000, .keys = 1, reject_or_be_down};
    assert_int_equal(drain(&rig).skipped, 1);
    assert_int_equal(rig.calls[0][500], 1);
    assert_int_equal(rig.calls[0][600], 4);
}

static enum baton_verdict fail_first_event(struct rig *rig, size_t callback, int64_t number,
                                           unsigned attempt)
{
    (void)rig, (void)callback;
    return number == 0 && attempt < 3 ? BATON_FAILED : BATON_HANDLED;
}

TEST(a_full_buffer_does_not_cut_retries_short)
{
    struct rig rig = {"retry_delay: 400ms, handlers: [{callback: 0}]", 5000, .keys = 1,
                      fail_first_event};
    assert_int_equal(drain(&rig).delivered, rig.count);
}

/* Late enough for trips to have grown large. */
enum {
    STUCK_EVENT = 4800,
};

static enum baton_verdict get_stuck(struct rig *rig, size_t callback, int64_t number,
                                    unsigned attempt)
{
    (void)callback, (void)attempt;
    if (number == STUCK_EVENT)
        AWAIT(rig->released);
    return BATON_HANDLED;
}

TEST(a_slow_event_holds_up_no_other_key)
{
    struct rig rig = {"concurrency: 2, handlers: [{callback: 0}]", STUCK_EVENT + 100, .keys = 0,
                      get_stuck};
    start(&rig, "10m");
    AWAIT(rig.settled == rig.count - 1);
    assert_int_equal(rig.settled, rig.count - 1);
    rig.released = true;
    assert_int_equal(finish(&rig).delivered, rig.count);
}

static enum baton_verdict dawdle(struct rig *rig, size_t callback, int64_t number, unsigned attempt)
{
    (void)rig, (void)callback;
    if (number % 1009 == 0)
        usleep(15000);
    return number % 701 == 0 && attempt == 1 ? BATON_FAILED : BATON_HANDLED;
}

TEST(recalls_and_failures_repeat_nothing_else)
{
    struct rig rig = {"retry_delay: 0s, handlers: [{callback: 0}]", 20000, .keys = 13, dawdle};
    assert_int_equal(drain(&rig).delivered, rig.count);
    for (int64_t number = 0; number < rig.count; number++)
        assert_int_equal(rig.calls[0][number], number % 701 ? 1 : 2);
}

TEST(a_rewind_loses_nothing)
{
    struct rig rig = {"retry_delay: 0s, handlers: [{callback: 0}]", 8000, .keys = 3, dawdle,
                      .rewind_at = 5100};
    start(&rig, "10m");
    finish(&rig);
    assert_int_equal(rig.disorder, rig.keys);
    for (int64_t number = 0; number < rig.count; number++)
        assert_in_range(rig.calls[0][number], number < 4000 ? 2 : 1, 4);
}

static enum baton_verdict crowd(struct rig *rig, size_t callback, int64_t number, unsigned attempt)
{
    (void)callback, (void)number, (void)attempt;
    int running = ++rig->running;
    if (running > 3)
        rig->disorder++;
    if (running == 3)
        rig->crowded = true;
    AWAIT(rig->crowded);
    usleep(200);
    rig->running--;
    return BATON_HANDLED;
}

TEST(keys_run_in_parallel_up_to_the_concurrency)
{
    struct rig rig = {"concurrency: 3, handlers: [{callback: 0}]", 200, .keys = 10, crowd};
    drain(&rig);
    assert_true(rig.crowded);
}

static enum baton_verdict hang(struct rig *rig, size_t callback, int64_t number, unsigned attempt)
{
    (void)callback, (void)number, (void)attempt;
    rig->running++;
    for (;;)
        pause();
    return BATON_HANDLED;
}

TEST(a_stop_leaves_a_stuck_handler_what_it_reads)
{
    static struct rig rig = {"handlers: [{callback: 0}]", 10, .keys = 1, hang};
    start(&rig, "100ms");
    AWAIT(rig.running);
    assert_false(baton_free(rig.relay));
    assert_int_equal(rig.settled, 0);
}

RUN_TESTS(cmocka_unit_test(each_event_is_handled_once_and_in_order_whatever_the_keys),
          cmocka_unit_test(handlers_take_their_entity_and_changes),
          cmocka_unit_test(a_retry_resumes_at_the_handler_that_failed_and_each_has_its_attempts),
          cmocka_unit_test(attempts_come_from_the_handler_or_else_the_entity_or_else_the_pipeline),
          cmocka_unit_test(a_rejection_is_final_and_an_outage_uses_no_attempt),
          cmocka_unit_test(a_full_buffer_does_not_cut_retries_short),
          cmocka_unit_test(a_slow_event_holds_up_no_other_key),
          cmocka_unit_test(recalls_and_failures_repeat_nothing_else),
          cmocka_unit_test(a_rewind_loses_nothing),
          cmocka_unit_test(keys_run_in_parallel_up_to_the_concurrency),
          cmocka_unit_test(a_stop_leaves_a_stuck_handler_what_it_reads))
