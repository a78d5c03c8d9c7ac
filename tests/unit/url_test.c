#include "tests/unit/test.h"

#include "base/url.h"

TEST(splits_and_decodes_every_part)
{
    struct url url;
    struct error error;
    assert_true(url_parse(&url, "amqp://me:p%40ss:w@rd@one:1,[::1],two/%2Fv?a=x%20y&&b=", &error));
    assert_string_equal(url.user, "me");
    assert_string_equal(url.password, "p@ss:w@rd");
    assert_string_equal(url.path, "/v");
    assert_int_equal(url.parameter_count, 2);
    assert_string_equal(url.parameters[0].value, "x y");
    assert_string_equal(url.parameters[1].name, "b");
    assert_string_equal(url.parameters[1].value, "");
    char *hosts = url_format_hosts(&url, 9);
    assert_string_equal(hosts, "one:1,[::1]:9,two:9");
    free(hosts);
    url_free(&url);
}

TEST(errors_name_the_cause_and_never_the_password)
{
    const char *cases[][2] = {
        {"amqp:secret", "://"},
        {"amqp://me:secret", "port"},
        {"amqp://me:secret@host:0", "port"},
        {"amqp://me:12/secret@host", "percent-encode"},
        {"amqp://me:12?secret@host?a=b", "percent-encode"},
        {"amqp://me:secret%zz@host", "percent escape"},
        {"amqp://me:secret%00@host", "percent escape"},
        {"amqp://me:secret@", "host name"},
        {"amqp://me:secret@[::1", "IPv6"},
        {"kafka://host/topic&sasl.password=secret", "start with ?"},
        {"kafka://host&sasl.password=secret", "host name"},
        {"kafka://host?a=b?sasl.password=secret", "second ?"},
    };
    for (size_t i = 0; i < count_of(cases); i++) {
        struct url url;
        struct error error;
        assert_false(url_parse(&url, cases[i][0], &error));
        assert_contains(error.text, cases[i][1]);
        assert_null(strstr(error.text, "secret"));
        url_free(&url);
    }
}

RUN_TESTS(cmocka_unit_test(splits_and_decodes_every_part),
          cmocka_unit_test(errors_name_the_cause_and_never_the_password))
