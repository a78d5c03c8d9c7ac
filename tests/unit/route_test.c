#include "tests/unit/test.h"

#include "engine/route.h"

static struct header headers[] = {{{"region", 6}, {"EU", 2}, HEADER_TEXT}};

static struct event sample(const char *key)
{
    return (struct event){
        .topic = SLICE("orders"),
        .key = slice_of(key),
        .message_id = SLICE("m1"),
        .headers = headers,
        .header_count = 1,
    };
}

static bool apply(const char *destination, const char *key, struct event *event,
                  struct arena *arena, struct error *error)
{
    struct route route = {.destination = template_parse(destination, error),
                          .key = template_parse(key, error)};
    bool ok = route_apply(&route, event, arena, error);
    /* The result may point into the template. */
    char *copy = slice_copy(event->destination);
    event->destination = slice_of(copy ? arena_copy_text(arena, copy) : NULL);
    free(copy);
    route_free(&route);
    return ok;
}

TEST(templates_render_fields_and_filters)
{
    const char *cases[][2] = {
        {"fixed", "fixed"},
        {"", ""},
        {"{topic}.{id}", "orders.m1"},
        {"{key|before(:)}", "acme"},
        {"{key|after(:)}", "order::7"},
        {"{key|after(::)}", "7"},
        {"{key|before(/)}", "acme:order::7"},
        {"{ KEY | after(:) | before(:) }", "order"},
        {"{header.region|lower}-{type|lower|or(None)}", "eu-None"},
        {"{header.other|or()}{{{topic}}}", "{orders}"},
        {"{key|before(})}", "acme:order::7"},
    };
    for (size_t i = 0; i < count_of(cases); i++) {
        struct event event = sample("acme:order::7");
        struct arena arena = {0};
        struct error error;
        assert_true(apply(cases[i][0], "{key}", &event, &arena, &error));
        assert_slice(event.destination, cases[i][1]);
        arena_clear(&arena);
    }
}

TEST(bad_templates_name_the_mistake)
{
    const char *cases[][2] = {
        {"{topik}", "unknown field \"topik\""},
        {"{header.}", "unknown field"},
        {"{key", "no closing"},
        {"key}", "no opening"},
        {"{key|upper}", "unknown filter"},
        {"{key|before}", "parentheses"},
        {"{key|before()}", "parentheses"},
        {"{key|before(:", "parentheses"},
        {"{", "unknown field"},
    };
    for (size_t i = 0; i < count_of(cases); i++) {
        struct error error;
        assert_null(template_parse(cases[i][0], &error));
        assert_contains(error.text, cases[i][1]);
    }
}

TEST(the_hash_follows_the_rendered_key)
{
    struct event events[] = {sample("acme:1"), sample("acme:2"), sample("other:1"), sample(""),
                             sample(NULL)};
    struct arena arena = {0};
    struct error error;
    for (size_t i = 0; i < count_of(events); i++)
        assert_true(apply("{topic}", "{key|before(:)}", &events[i], &arena, &error));
    assert_int_equal(events[0].key_hash, events[1].key_hash);
    assert_int_not_equal(events[0].key_hash, events[2].key_hash);
    assert_slice(events[3].routed_key, "");
    assert_slice(events[4].routed_key, NULL);
    arena_clear(&arena);
}

TEST(a_missing_field_is_an_error_and_never_a_silent_null_key)
{
    struct event event = sample("k");
    struct arena arena = {0};
    struct error error;
    assert_false(apply("{topic}", "{header.tenant}", &event, &arena, &error));
    assert_contains(error.text, "no header.tenant");
    event = sample(NULL);
    assert_false(apply("{key}", "{key}", &event, &arena, &error));
    assert_contains(error.text, "no key");
    arena_clear(&arena);
}

TEST(patterns_match_whole_topics)
{
    const char *patterns[] = {"orders.*", "*.audit.*s", "a?[b]"};
    struct route route = {.patterns = patterns, .pattern_count = count_of(patterns)};
    const char *matching[] = {"orders.", "orders.eu.new", "x.audit.s.audit.logs", "a?[b]"};
    const char *others[] = {"orders", "my.orders.eu", "x.audit.log", "axb", ""};
    for (size_t i = 0; i < count_of(matching); i++)
        assert_true(route_matches(&route, slice_of(matching[i])));
    for (size_t i = 0; i < count_of(others); i++)
        assert_false(route_matches(&route, slice_of(others[i])));
}

RUN_TESTS(cmocka_unit_test(templates_render_fields_and_filters),
          cmocka_unit_test(bad_templates_name_the_mistake),
          cmocka_unit_test(the_hash_follows_the_rendered_key),
          cmocka_unit_test(a_missing_field_is_an_error_and_never_a_silent_null_key),
          cmocka_unit_test(patterns_match_whole_topics))
