#include "tests/unit/test.h"

#include "base/buffer.h"
#include "base/bytes.h"
#include "codecs/json_reader.h"
#include "io/postgres/owner.h"
#include "io/postgres/position.h"
#include "io/postgres/row.h"
#include "io/postgres/session.h"

#define NULL_FIELD "\xff\xff\xff\xff"

static const char row_bytes[] = "\0\x09"
                                "\0\0\0\x08"
                                "\0\0\0\x01\0\0\0\x02"
                                "\0\0\0\x10"
                                "\x00\x11\x22\x33\x44\x55\x66\x77\x88\x99\xaa\xbb\xcc\xdd\xee\xff"
                                "\0\0\0\x06"
                                "orders"
                                "\0\0\0\0" NULL_FIELD "\0\0\0\x0b"
                                "\x01{\"a\": \"b\"}" NULL_FIELD "\0\0\0\x02"
                                "hi"
                                "\0\0\0\x08"
                                "\0\0\0\0\0\0\0\x07";

TEST(a_row_becomes_an_event_that_owns_its_bytes)
{
    char *received = memcpy(allocate(sizeof row_bytes), row_bytes, sizeof row_bytes);
    struct outbox_row row;
    assert_true(outbox_row_parse(&row, (struct slice){received, sizeof row_bytes - 1}));
    void *memory = allocate(outbox_row_size(&row));
    struct event event = {0};
    outbox_row_to_event(&row, memory, &event);
    free(received);
    assert_int_equal(event.id, 0x100000002);
    assert_slice(event.message_id, "00112233-4455-6677-8899-aabbccddeeff");
    assert_slice(event.topic, "orders");
    assert_slice(event.key, "");
    assert_slice(event.type, NULL);
    assert_slice(event.payload, "hi");
    assert_int_equal(event.time_us, POSTGRES_EPOCH_US + 7);
    assert_int_equal(event.header_count, 1);
    assert_slice(event.headers[0].value, "b");
    free(memory);
}

TEST(a_row_of_the_wrong_length_is_refused)
{
    for (size_t size = 0; size <= sizeof row_bytes; size++) {
        char *exact = memcpy(allocate(size), row_bytes, size);
        struct outbox_row row;
        assert_int_equal(outbox_row_parse(&row, (struct slice){exact, size}),
                         size == sizeof row_bytes - 1);
        free(exact);
    }
}

/* Returns the event's memory, or null. */
static void *read_parked(const char *headers, const char *fault, struct event *event)
{
    const char *fields[PARKED_COLUMN_COUNT] = {
        [COLUMN_ID] = "8 bytes.",   [COLUMN_MESSAGE_ID] = "any text", [COLUMN_TOPIC] = "orders",
        [COLUMN_HEADERS] = headers, [COLUMN_ORIGIN] = "42",           [COLUMN_FAULT] = fault};
    struct buffer bytes = {0};
    buffer_commit(&bytes, store_be16(buffer_reserve(&bytes, 2), PARKED_COLUMN_COUNT));
    for (size_t i = 0; i < PARKED_COLUMN_COUNT; i++) {
        buffer_commit(&bytes, store_be32(buffer_reserve(&bytes, 4),
                                         fields[i] ? strlen(fields[i]) : UINT32_MAX));
        buffer_append(&bytes, slice_of(fields[i] ? fields[i] : ""));
    }
    struct outbox_row row;
    void *memory =
        parked_row_parse(&row, buffer_slice(&bytes)) ? allocate(outbox_row_size(&row)) : NULL;
    if (memory)
        outbox_row_to_event(&row, memory, event);
    buffer_free(&bytes);
    return memory;
}

TEST(a_parked_row_keeps_its_origin_and_takes_headers_in_any_spelling)
{
    struct event event = {0};
    void *memory = read_parked("{ \"a\":\"\\u20ac\",\n\"a\":1.0}", "no sense", &event);
    assert_slice(event.message_id, "any text");
    assert_slice(event.origin->name, "42");
    assert_string_equal(event.origin->fault, "no sense");
    assert_int_equal(event.header_count, 2);
    assert_slice(event.headers[0].value, "€");
    assert_slice(event.headers[1].value, "1.0");
    assert_int_equal(event.headers[1].type, HEADER_JSON);
    free(memory);
    assert_null(read_parked("[]", NULL, &event));
}

TEST(parked_headers_may_be_deeper_than_the_strict_reader_allows)
{
    struct buffer headers = {0};
    buffer_format(&headers, "{\"a\": ");
    for (int i = 0; i < 2 * JSON_DEPTH_MAX; i++)
        buffer_format(&headers, i < JSON_DEPTH_MAX ? "[" : "]");
    buffer_format(&headers, "}");
    struct event event = {0};
    void *memory = read_parked(headers.data, NULL, &event);
    assert_null(event.origin->fault);
    assert_int_equal(event.headers[0].value.size, 2 * JSON_DEPTH_MAX);
    free(memory);
    buffer_free(&headers);
}

TEST(positions_read_back_as_written)
{
    const char *texts[] = {
        "{\"version\": 1, \"from\": \"1:1:\", \"from_hi\": 0}",
        "{\"version\": 1, \"from\": \"5:9:5,7\", \"from_hi\": 4, \"to\": \"9:9:\", \"to_hi\": "
        "9000000000, \"last_id\": 6}",
    };
    struct position position = {0};
    struct error error;
    for (size_t i = 0; i < count_of(texts); i++) {
        assert_true(position_parse(&position, texts[i], &error));
        char *text = position_format(&position);
        assert_string_equal(text, texts[i]);
        free(text);
    }
    assert_false(
        position_parse(&position, "{\"version\": 2, \"from\": \"1:1:\", \"from_hi\": 0}", &error));
    assert_false(position_parse(&position, "{\"version\": 1, \"from_hi\": 0}", &error));
    position_free(&position);
}

TEST(names_and_values_stay_text_in_sql)
{
    struct table table;
    struct error error;
    assert_true(table_parse(&table, "App.\"It's \"\"x\"\"\\\"", &error));
    assert_string_equal(table.display, "app.\"It's \"\"x\"\"\\\"");
    struct buffer sql = {0};
    sql_append(&sql, ":\"outbox_0\" :'table' $1::text $2 $$", &table, SQL_VALUES("a'$2", NULL));
    assert_slice(buffer_slice(&sql),
                 "\"app\".\"It's \"\"x\"\"\\_0\" E'It''s \"x\"\\\\' 'a''$2'::text NULL $$");
    buffer_free(&sql);

    const char *bad[] = {
        "",         "a.",
        "a.b.c",    "a b",
        "a;b",      "\"a",
        "\"a\"b",   "\"$$\"",
        "\"a\nb\"", "a123456789a123456789a123456789a123456789a123456789a123456789a123"};
    for (size_t i = 0; i < count_of(bad); i++)
        assert_false(table_parse(&table, bad[i], &error));
}

TEST(a_mistyped_url_never_gives_a_label_with_its_password)
{
    const char *urls[] = {"postgres://me:/secret=@db/shop", "postgres://me:12/secret@db/shop",
                          "postgres://me:x@secret@db/shop", "postgres://db/shop&password=secret",
                          "postgres://db&password=secret",  "postgres://me:secret%zz@db/shop"};
    struct error error;
    for (size_t i = 0; i < count_of(urls); i++) {
        assert_null(session_label(urls[i], &error));
        assert_null(strstr(error.text, "secret"));
    }
    char *label = session_label("postgres://a:1,b:2/shop?user=me@corp&password=secret", &error);
    assert_string_equal(label, "postgres://a:1,b:2/shop");
    free(label);
}

TEST(only_an_ended_process_of_this_machine_counts_as_dead)
{
    char *own = owner_name();
    assert_false(owner_is_dead(own, own));
    int host = (int)(strrchr(own, ':') - own);
    char *ended = text_format("%.*s:2000000000%s", host, own, strrchr(own, ' '));
    char *elsewhere = text_format("%.*s:2000000000 another-kernel/1", host, own);
    assert_true(owner_is_dead(ended, own));
    assert_false(owner_is_dead(elsewhere, own));
    free(own);
    free(ended);
    free(elsewhere);
}

RUN_TESTS(cmocka_unit_test(a_row_becomes_an_event_that_owns_its_bytes),
          cmocka_unit_test(a_row_of_the_wrong_length_is_refused),
          cmocka_unit_test(a_parked_row_keeps_its_origin_and_takes_headers_in_any_spelling),
          cmocka_unit_test(parked_headers_may_be_deeper_than_the_strict_reader_allows),
          cmocka_unit_test(positions_read_back_as_written),
          cmocka_unit_test(names_and_values_stay_text_in_sql),
          cmocka_unit_test(a_mistyped_url_never_gives_a_label_with_its_password),
          cmocka_unit_test(only_an_ended_process_of_this_machine_counts_as_dead))
