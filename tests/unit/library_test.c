/* The builder and the plug-ins, as a program sees them. */
#include "include/baton.h"

#include <ctype.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/public.h"
#include "base/units.h"
#include "tests/unit/test.h"

#define TEXT(literal) ((struct baton_bytes){literal, sizeof(literal) - 1})
#define EVENT(id_, topic_, key_, payload_)                                                         \
    {                                                                                              \
        .id = TEXT(id_), .topic = TEXT(topic_), .key = TEXT(key_), .payload = TEXT(payload_)       \
    }

enum {
    PATIENCE_MS = 30000,
};

/* An outbox of a program's own. */
struct shelf {
    const struct baton_event *events;
    size_t count;
    size_t fetched;
    size_t settled;
    int outages;
};

static bool fetch(void *context, struct baton_event *events, size_t *count,
                  struct baton_error *error)
{
    struct shelf *shelf = context;
    if (shelf->outages-- > 0)
        return public_fail(error, "the shelf is locked");
    *count = MIN(*count, shelf->count - shelf->fetched);
    for (size_t i = 0; i < *count; i++)
        events[i] = shelf->events[shelf->fetched++];
    return true;
}

static bool settle(void *context, const struct baton_bytes *ids, size_t count,
                   struct baton_error *error)
{
    (void)ids, (void)error;
    ((struct shelf *)context)->settled += count;
    return true;
}

/* A broker of its own, which notes "topic key routing-key payload [header values];". */
struct tape {
    struct buffer text;
    const char *refuses; /* a payload */
    int outages;
    bool took_signals;
};

static void publish(void *context, struct baton_message *messages, size_t count,
                    struct baton_error *reason)
{
    struct tape *tape = context;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    tape->took_signals |= !sigismember(&blocked, SIGTERM) || !sigismember(&blocked, SIGPIPE);
    public_fail(reason, "the tape is jammed");
    if (tape->outages-- > 0)
        return;
    for (struct baton_message *message = messages; message < messages + count; message++) {
        const struct baton_event *event = &message->event;
        bool refused =
            tape->refuses && slice_equal(public_slice(event->payload), slice_of(tape->refuses));
        message->verdict = refused ? BATON_FAILED : BATON_HANDLED;
        if (refused)
            continue;
        buffer_format(&tape->text, "%.*s %.*s %.*s %.*s", SLICE_SHOWN(event->topic),
                      SLICE_SHOWN(event->key), SLICE_SHOWN(message->routing_key),
                      SLICE_SHOWN(event->payload));
        for (size_t i = 0; i < event->header_count; i++)
            buffer_format(&tape->text, " [%.*s]", SLICE_SHOWN(event->headers[i].value));
        buffer_format(&tape->text, ";");
    }
}

static void assert_tape(struct tape *tape, const char *expected)
{
    assert_string_equal(tape->text.data ? tape->text.data : "", expected);
    assert_false(tape->took_signals);
    buffer_free(&tape->text);
}

static struct {
    pthread_mutex_t lock;
    char text[16384];
} logged = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void keep_line(void *context, const char *level, const char *line)
{
    (void)context;
    pthread_mutex_lock(&logged.lock);
    size_t size = strlen(logged.text);
    snprintf(logged.text + size, sizeof logged.text - size, "%s %s\n", level, line);
    pthread_mutex_unlock(&logged.lock);
}

static struct baton_builder *begin(struct shelf *shelf, struct tape *tape,
                                   struct baton_settings **pipeline)
{
    struct baton_builder *builder = baton_builder_new();
    logged.text[0] = '\0';
    baton_on_log(builder, keep_line, NULL);
    *pipeline = baton_pipeline(builder, "shop");
    if (shelf)
        baton_use_source(*pipeline, (struct baton_source){fetch, settle, shelf});
    if (tape)
        baton_use_publisher(*pipeline, "to", (struct baton_publisher){publish, tape});
    return builder;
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
    struct baton_error error;
    struct baton *baton = start(builder, BATON_DRAIN);
    if (!baton_wait(baton, PATIENCE_MS, &error))
        fail_msg("%s", error.text);
    struct baton_status status = baton_get_status(baton);
    assert_int_equal(status.state, BATON_DRAINED);
    assert_true(baton_free(baton));
    return status;
}

static void assert_refused(struct baton_builder *builder, const char *cause)
{
    struct baton_error error;
    assert_null(baton_start(builder, BATON_RUN, &error));
    assert_contains(error.text, cause);
    assert_null(strstr(error.text, "hunter2"));
}

TEST(a_key_keeps_its_order_through_outages)
{
    struct baton_event events[] = {EVENT("1", "t", "k", "a"), EVENT("2", "t", "k", "b"),
                                   EVENT("3", "t", "k", "c")};
    struct shelf shelf = {events, count_of(events), .outages = 2};
    struct tape tape = {.outages = 2};
    struct baton_settings *pipeline;
    assert_int_equal(drain(begin(&shelf, &tape, &pipeline)).delivered, 3);
    assert_tape(&tape, "t k t a;t k t b;t k t c;");
    assert_int_equal(shelf.settled, 3);
    assert_contains(logged.text, "warning pipeline shop: the program's source failed: the shelf");
    assert_contains(logged.text, "the program's publisher failed: the tape is jammed");
}

TEST(a_backlog_larger_than_the_buffer_is_delivered)
{
    enum {
        COUNT = 5000
    };
    static const char payload[2000];
    static struct baton_event events[COUNT];
    static int ids[COUNT];
    for (int i = 0; i < COUNT; i++) {
        ids[i] = i;
        events[i] = (struct baton_event){.id = {(char *)&ids[i], sizeof ids[i]},
                                         .topic = TEXT("t"),
                                         .key = {(char *)&ids[i], 1},
                                         .payload = {payload, sizeof payload}};
    }
    struct shelf shelf = {.events = events, .count = COUNT};
    struct tape tape = {0};
    struct baton_settings *pipeline;
    struct baton_builder *builder = begin(&shelf, &tape, &pipeline);
    baton_set(baton_defaults(builder), "buffer", "256KiB");
    assert_int_equal(drain(builder).delivered, COUNT);
    assert_int_equal(shelf.settled, COUNT);
    buffer_free(&tape.text);
}

static struct baton_bytes label(void *context, const struct baton_event *event, char *room)
{
    if (!event->payload.size)
        return (struct baton_bytes){0};
    int size = snprintf(room, BATON_ROOM_BYTES, "%s%.*s", (char *)context, SLICE_SHOWN(event->key));
    return (struct baton_bytes){room, size};
}

static bool shout(void *context, struct baton_bytes input, struct baton_output *output,
                  struct baton_error *error)
{
    (void)context;
    for (size_t i = 0; i < input.size; i++) {
        if (!isalpha((unsigned char)input.data[i]))
            return public_fail(error, "it is no word");
        baton_write(output, &(char){(char)toupper((unsigned char)input.data[i])}, 1);
    }
    return true;
}

static bool shorten(void *context, struct baton_bytes input, struct baton_output *output,
                    struct baton_error *error)
{
    (void)context, (void)error;
    return baton_write(output, input.data, MIN(input.size, 2));
}

TEST(an_entity_overrides_its_pipeline_which_overrides_the_defaults)
{
    struct baton_event events[] = {EVENT("1", "orders", "k", "one"),
                                   EVENT("2", "Orders", "k", "{}"), EVENT("3", "mail", "k", "six")};
    struct shelf shelf = {.events = events, .count = count_of(events)};
    struct tape common = {0}, own = {0}, mail = {0};
    struct baton_settings *pipeline;
    struct baton_builder *builder = begin(&shelf, &common, &pipeline);
    baton_set(baton_defaults(builder), "compressor", "gzip");
    baton_use_serializer(baton_defaults(builder), (struct baton_coder){"loud", .encode = shout});
    baton_use_compressor(pipeline, (struct baton_coder){"short", .encode = shorten});
    baton_use_selector(baton_section(pipeline, "to"), "key", label, "key-");

    struct baton_settings *entity = baton_entity(pipeline, "Orders");
    baton_set(entity, "serializer", "json");
    baton_set(entity, "compressor", "none");
    baton_use_selector(baton_section(entity, "to"), "routing_key", label, "route-");
    baton_use_publisher(entity, "to", (struct baton_publisher){publish, &own});
    baton_use_publisher(baton_entity(pipeline, "mail"), "to",
                        (struct baton_publisher){publish, &mail});
    assert_int_equal(drain(builder).delivered, 3);
    assert_tape(&common, "orders key-k orders ON [loud] [short];");
    assert_tape(&own, "Orders key-k route-k {} [application/json];");
    assert_tape(&mail, "mail key-k mail SI [loud] [short];");
}

static bool repeat(void *context, struct baton_bytes input, struct baton_output *output,
                   struct baton_error *error)
{
    (void)context, (void)error;
    baton_write(output, input.data, input.size);
    while (*input.data == '!' && baton_write(output, input.data, input.size))
        continue;
    return baton_write(output, input.data, input.size);
}

TEST(coders_decode_what_bears_their_names_within_the_size_limit)
{
    char path[] = "/tmp/baton-library-XXXXXX";
    int fd = mkstemp(path);
    const char *payloads[] = {"ab", "!", "cd"}, *types[] = {"loud", "loud", "other"};
    for (size_t i = 0; i < count_of(payloads); i++)
        dprintf(fd,
                "{\"topic\":\"t\",\"key\":\"k\",\"payload\":\"%s\",\"headers\":"
                "{\"content-type\":\"%s\",\"content-encoding\":\"half\"}}\n",
                payloads[i], types[i]);
    close(fd);
    struct tape tape = {0};
    struct baton_settings *pipeline;
    struct baton_builder *builder = begin(NULL, &tape, &pipeline);
    char *url = text_format("file:%s", path);
    baton_set(pipeline, "from", url);
    free(url);
    baton_set(pipeline, "on_failure", "skip");
    struct baton_settings *decode = baton_section(pipeline, "decode");
    baton_set(decode, "max_size", "1KiB");
    baton_use_serializer(decode, (struct baton_coder){"loud", .decode = shout});
    baton_use_compressor(decode, (struct baton_coder){"half", .decode = repeat});
    assert_int_equal(drain(builder).skipped, 1);
    unlink(path);
    assert_tape(&tape, "t k t ABAB;t k t cdcd [other];");
    assert_contains(logged.text, "half makes more than 1024 bytes of its body");
}

struct reports {
    int64_t delivered[2];
    int ends;
};

static void report(void *context, const char *pipeline, const struct baton_status *status)
{
    struct reports *reports = context;
    reports->delivered[strcmp(pipeline, "shop.audit") == 0] = status->delivered;
    reports->ends += status->state == BATON_DRAINED;
}

TEST(an_entity_with_its_own_outbox_inherits_the_rest_and_has_its_own_metrics)
{
    struct baton_event events[] = {EVENT("1", "t", "k", "a"), EVENT("2", "audit", "k", "b"),
                                   EVENT("3", "audit", "k", "c")};
    struct shelf common = {.events = events, .count = 1}, own = {.events = events + 1, .count = 2};
    struct tape first = {0}, second = {0};
    struct baton_settings *pipeline;
    struct baton_builder *builder = begin(&common, &first, &pipeline);
    baton_use_serializer(pipeline, (struct baton_coder){.encode = shout});
    struct baton_settings *entity = baton_entity(pipeline, "audit");
    baton_use_source(entity, (struct baton_source){fetch, settle, &own});
    baton_use_publisher(entity, "to", (struct baton_publisher){publish, &second});
    struct reports reports = {0};
    baton_on_metrics(builder, PATIENCE_MS, report, &reports);
    assert_int_equal(drain(builder).delivered, 3);
    assert_tape(&first, "t k t A;");
    assert_tape(&second, "audit k audit B;audit k audit C;");
    assert_int_equal(reports.delivered[0], 1);
    assert_int_equal(reports.delivered[1], 2);
    assert_int_equal(reports.ends, 2);
}

TEST(what_a_plug_in_refuses_is_a_dead_letter_with_its_reason)
{
    struct baton_event events[] = {EVENT("1", "t", "k", "a"), EVENT("2", "t", "k", "42"),
                                   EVENT("3", "t", "k", ""), EVENT("4", "t", "k", "b")};
    struct shelf shelf = {.events = events, .count = count_of(events)};
    struct tape tape = {.refuses = "A"}, dead = {0};
    struct baton_settings *pipeline;
    struct baton_builder *builder = begin(&shelf, &tape, &pipeline);
    baton_set(pipeline, "retry_delay", "1ms");
    baton_use_serializer(pipeline, (struct baton_coder){.name = "loud", .encode = shout});
    baton_use_selector(baton_section(pipeline, "to"), "topic", label, "to-");
    baton_use_publisher(pipeline, "dead_letters", (struct baton_publisher){publish, &dead});
    assert_int_equal(drain(builder).dead_letters, 3);
    assert_tape(&tape, "to-k k t B [loud];");
    assert_contains(dead.text.data, "t k t a [the tape is jammed]");
    assert_contains(dead.text.data, "t k t 42 [loud cannot encode its body: it is no word]");
    assert_contains(dead.text.data, "[the program's selector gave it no destination]");
    assert_int_equal(shelf.settled, 4);
    buffer_free(&dead.text);
}

TEST(a_failure_that_has_nowhere_to_go_breaks_the_pipeline_and_settles_nothing)
{
    struct baton_event events[] = {EVENT("1", "t", "k", "a"), EVENT("", "t", "k", "b")};
    const char *causes[] = {"the tape is jammed", "an event without an id"};
    for (size_t i = 0; i < count_of(events); i++) {
        struct shelf shelf = {.events = &events[i], .count = 1};
        struct tape tape = {.refuses = "a"};
        struct baton_settings *pipeline;
        struct baton_builder *builder = begin(&shelf, &tape, &pipeline);
        baton_set(pipeline, "retry_attempts", "1");
        struct baton *baton = start(builder, BATON_RUN);
        struct baton_error error;
        assert_false(baton_wait(baton, BATON_FOREVER, &error));
        assert_contains(error.text, causes[i]);
        assert_int_equal(baton_get_status(baton).state, BATON_BROKEN);
        assert_true(baton_free(baton));
        assert_int_equal(shelf.settled, 0);
    }
}

/* Its ids are single digits. */
struct memo {
    bool seen[10];
    int outages;
};

static bool check(void *context, const char *subscriber, const struct baton_bytes *ids, bool *seen,
                  size_t count, struct baton_error *error)
{
    struct memo *memo = context;
    if (memo->outages-- > 0)
        return public_fail(error, "no memo for %s", subscriber);
    for (size_t i = 0; i < count; i++)
        seen[i] = memo->seen[*ids[i].data - '0'];
    return true;
}

static bool remember(void *context, const char *subscriber, const struct baton_bytes *ids,
                     size_t count, struct baton_error *error)
{
    (void)subscriber, (void)error;
    for (size_t i = 0; i < count; i++)
        ((struct memo *)context)->seen[*ids[i].data - '0'] = true;
    return true;
}

TEST(a_store_is_waited_for_and_remembers_only_what_was_handled)
{
    struct baton_event events[] = {EVENT("1", "t", "k", "a"), EVENT("2", "t", "k", "b"),
                                   EVENT("2", "t", "k", "b"), EVENT("3", "t", "k", "c")};
    struct shelf shelf = {.events = events, .count = count_of(events)};
    struct tape tape = {.refuses = "c"};
    struct memo memo = {.seen[1] = true, .outages = 2};
    struct baton_settings *pipeline;
    struct baton_builder *builder = begin(&shelf, &tape, &pipeline);
    baton_use_store(pipeline, (struct baton_store){check, remember, &memo});
    baton_set(pipeline, "on_failure", "skip");
    baton_set(pipeline, "retry_attempts", "1");
    struct baton_status status = drain(builder);
    assert_int_equal(status.duplicates, 2);
    assert_int_equal(status.skipped, 1);
    assert_tape(&tape, "t k t b;");
    assert_true(memo.seen[2] && !memo.seen[3]);
    assert_contains(logged.text, "deduplication store failed: no memo for shop");
}

static enum baton_verdict tally(void *context, const struct baton_delivery *delivery,
                                struct baton_error *reason)
{
    (void)delivery, (void)reason;
    atomic_fetch_add((atomic_int *)context, 1);
    return BATON_HANDLED;
}

TEST(handlers_get_the_entities_and_changes_that_they_ask_for)
{
    struct baton_event events[] = {EVENT("1", "orders", "k", ""), EVENT("2", "orders", "k", ""),
                                   EVENT("3", "mail", "k", "")};
    struct baton_header header = {TEXT("change_type"), TEXT("Delete")};
    events[1].headers = &header;
    events[1].header_count = 1;
    struct shelf shelf = {.events = events, .count = count_of(events)};
    struct baton_settings *pipeline;
    struct baton_builder *builder = begin(&shelf, NULL, &pipeline);
    atomic_int all = 0, orders = 0, ends = 0;
    baton_handle(pipeline, NULL, 0, tally, &all);
    baton_handle(pipeline, "orders", 0, tally, &orders);
    baton_handle(pipeline, "orders", BATON_UPDATE | BATON_DELETE, tally, &ends);
    drain(builder);
    assert_int_equal(all, 3);
    assert_int_equal(orders, 2);
    assert_int_equal(ends, 1);
}

TEST(each_pipeline_without_a_source_reads_all_of_the_default_outbox)
{
    struct baton_settings *pipeline;
    struct baton_builder *builder = begin(NULL, NULL, &pipeline);
    atomic_int first = 0, second = 0;
    baton_handle(pipeline, NULL, 0, tally, &first);
    baton_handle(baton_pipeline(builder, "audit"), NULL, 0, tally, &second);
    struct baton *baton = start(builder, BATON_RUN);
    struct baton_event events[] = {EVENT("1", "t", "k", "a"), EVENT("1", "t", "k", "a"),
                                   EVENT("2", "t", "k", "b")};
    struct baton_outbox *outbox = baton_default_outbox(baton);
    assert_true(baton_outbox_add(outbox, events, count_of(events), NULL));
    for (int waited_ms = 0; baton_outbox_status(outbox).pending; poll(NULL, 0, 1))
        assert_true(waited_ms++ < PATIENCE_MS);
    assert_int_equal(baton_get_status(baton).duplicates, 2);
    assert_true(baton_free(baton));
    assert_int_equal(first, 2);
    assert_int_equal(second, 2);
}

TEST(events_left_in_the_default_outbox_are_reported)
{
    struct baton_settings *pipeline;
    struct baton_builder *builder = begin(NULL, NULL, &pipeline);
    atomic_int handled = 0;
    baton_handle(pipeline, NULL, 0, tally, &handled);
    struct baton *baton = start(builder, BATON_DRAIN);
    assert_true(baton_wait(baton, PATIENCE_MS, NULL));
    struct baton_event events[] = {EVENT("1", "t", "k", "a"), EVENT("2", "t", "k", "b")};
    assert_true(baton_outbox_add(baton_default_outbox(baton), events, count_of(events), NULL));
    assert_true(baton_free(baton));
    assert_contains(logged.text, "warning 2 events in the default outbox were not dispatched");
}

TEST(it_runs_until_it_is_stopped)
{
    struct shelf shelf = {0};
    struct tape tape = {0};
    struct baton_settings *pipeline;
    struct baton *baton = start(begin(&shelf, &tape, &pipeline), BATON_RUN);
    struct baton_error error;
    assert_true(baton_wait_ready(baton, PATIENCE_MS, &error));
    assert_int_equal(baton_get_status(baton).state, BATON_RUNNING);
    assert_false(baton_wait(baton, 1, &error));
    assert_string_equal(error.text, "pipeline shop is still running after 1 ms");
    struct pollfd end = {.fd = baton_ended_fd(baton), .events = POLLIN};
    assert_int_equal(poll(&end, 1, 0), 0);
    baton_stop(baton);
    assert_int_equal(poll(&end, 1, PATIENCE_MS), 1);
    assert_int_equal(baton_get_status(baton).state, BATON_STOPPED);
    assert_true(baton_free(baton));
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    assert_false(sigismember(&blocked, SIGTERM));
}

TEST(a_loaded_file_can_be_amended)
{
    char path[] = "/tmp/baton-library-XXXXXX";
    int fd = mkstemp(path);
    dprintf(fd, "pipelines:\n  name: shop\n  serializer: json\n  to: {key: 'x{key}'}\n");
    close(fd);
    struct baton_error error;
    struct baton_builder *builder = baton_builder_load(path, &error);
    unlink(path);
    assert_non_null(builder);
    struct shelf shelf = {.events = &(struct baton_event)EVENT("1", "t", "k", "a"), .count = 1};
    struct tape tape = {0};
    struct baton_settings *pipeline = baton_pipeline(builder, "shop");
    baton_set(pipeline, "Serializer", "raw");
    baton_use_source(pipeline, (struct baton_source){fetch, settle, &shelf});
    baton_use_publisher(pipeline, "to", (struct baton_publisher){publish, &tape});
    baton_on_log(builder, keep_line, NULL);
    drain(builder);
    assert_tape(&tape, "t xk t a;");
    assert_null(baton_builder_load(path, &error));
    assert_contains(error.text, "cannot read");
}

TEST(mistakes_are_reported_at_the_start)
{
    static const struct {
        const char *entity, *name, *value, *cause;
    } cases[] = {
        {NULL, "shardz", "2", "pipeline shop: shardz: unknown setting"},
        {NULL, "shards", "many", "pipeline shop: shards: expected a whole number"},
        {NULL, "shards", NULL, "shards: its value is a null pointer"},
        {NULL, "shards", "${BATON_NEVER_SET}", "BATON_NEVER_SET is not set"},
        {NULL, "postgres://app:hunter2@db", "from", "unknown setting"},
        {NULL, "to", "plugin", "to: its functions are missing"},
        {NULL, "entities", "orders", "expected lines of topic: settings"},
        {"orders", "shards", "2", "orders: shards: an entity takes to, serializer and compressor"},
        {"orders", "compressor", "zip", "orders: compressor: expected none|"},
    };
    struct shelf shelf = {0};
    struct tape tape = {0};
    struct baton_settings *pipeline;
    for (size_t i = 0; i < count_of(cases); i++) {
        struct baton_builder *builder = begin(&shelf, &tape, &pipeline);
        baton_set(cases[i].entity ? baton_entity(pipeline, cases[i].entity) : pipeline,
                  cases[i].name, cases[i].value);
        assert_refused(builder, cases[i].cause);
    }
    assert_refused(baton_builder_new(), "pipelines");
    assert_refused(begin(&shelf, NULL, &pipeline), "the sink is missing");
    assert_null(baton_start(NULL, BATON_RUN, NULL));
    baton_builder_free(begin(&shelf, &tape, &pipeline));
}

RUN_TESTS(
    cmocka_unit_test(a_key_keeps_its_order_through_outages),
    cmocka_unit_test(a_backlog_larger_than_the_buffer_is_delivered),
    cmocka_unit_test(an_entity_overrides_its_pipeline_which_overrides_the_defaults),
    cmocka_unit_test(an_entity_with_its_own_outbox_inherits_the_rest_and_has_its_own_metrics),
    cmocka_unit_test(what_a_plug_in_refuses_is_a_dead_letter_with_its_reason),
    cmocka_unit_test(a_failure_that_has_nowhere_to_go_breaks_the_pipeline_and_settles_nothing),
    cmocka_unit_test(coders_decode_what_bears_their_names_within_the_size_limit),
    cmocka_unit_test(a_store_is_waited_for_and_remembers_only_what_was_handled),
    cmocka_unit_test(handlers_get_the_entities_and_changes_that_they_ask_for),
    cmocka_unit_test(each_pipeline_without_a_source_reads_all_of_the_default_outbox),
    cmocka_unit_test(events_left_in_the_default_outbox_are_reported),
    cmocka_unit_test(it_runs_until_it_is_stopped), cmocka_unit_test(a_loaded_file_can_be_amended),
    cmocka_unit_test(mistakes_are_reported_at_the_start))
