#include "tests/unit/bytes.h"

#include "base/units.h"
#include "codecs/json_cursor.h"
#include "codecs/raytree_forms.h"
#include "codecs/raytree_record.h"

enum {
    COLUMNS_MAX = 32,
};

#define OLD_TYPE_NAME(entity)                                                                      \
    "RayTree.Core.Models.EntityChange`1[[" entity ", Shop, Version=1.0.0.0, Culture=neutral, "     \
    "PublicKeyToken=null]], RayTree.Core, Version=1.0.0.0, Culture=neutral, PublicKeyToken=null"

/* The fields of a record, and what each form makes of them. */
#define FIELDS                                                                                     \
    "1:1 1:T 1:7 6:Insert 22:1970-01-01 00:00:00+00 1:1 36:00000000-0000-0000-0000-000000000000 "  \
    "1:f"
#define JSON_FIELDS                                                                                \
    "\"id\":1,\"entityType\":\"T\",\"entityId\":\"7\",\"changeType\":0,\"timestamp\":\"1970-01-"   \
    "01T00:00:00Z\",\"version\":1,\"correlationId\":\"00000000-0000-0000-0000-000000000000\","     \
    "\"published\":false"
#define PROTOBUF_FIELDS " 0801 120154 1a0137 2000 2a00 3001 3a00 4000"

static struct buffer record, input, body, json;
static struct setting *settings;
static struct raytree_options options;
static struct error error;

/* Takes "name=value" and "name.key=value", parted by semicolons. An empty key adds to a list. */
static bool configure(const char *text, enum serializer_kind kind)
{
    setting_free(settings);
    settings = setting_add(NULL, SETTING_MAP, NULL, "raytree");
    char *copy = text_copy(text);
    for (char *rest = copy, *value; (value = strsep(&rest, ";")) && *value;) {
        char *key = strsep(&value, "="), *name = strsep(&key, ".");
        struct setting *parent = key ? setting_find(settings, name) : settings;
        if (key && !parent)
            parent = setting_add(settings, *key ? SETTING_MAP : SETTING_LIST, name, name);
        assert_true(setting_assign(setting_add(parent, SETTING_VALUE, key ? key : name, name),
                                   value, &error));
    }
    free(copy);
    options = (struct raytree_options){0};
    option_set_defaults(raytree_option_table, &options);
    return option_read(raytree_option_table, settings, &options, &error) &&
           raytree_options_check(&options, kind, &error);
}

/* Each of these two returns the result, or the text of the error. */
static struct slice write_body(enum serializer_kind kind, const char *overrides,
                               struct slice payload)
{
    struct slice result;
    assert_true(configure(overrides, kind));
    struct raytree_writer *writer = raytree_writer_make(&options, kind, NULL);
    bool written = raytree_write(writer, payload, &body, &result, &error);
    raytree_writer_free(writer);
    return written ? result : slice_of(error.text);
}

static struct slice read_body(enum serializer_kind kind, const char *overrides, struct slice bytes)
{
    struct slice result;
    assert_true(configure(overrides, kind));
    struct raytree_reader *reader = raytree_reader_make(&options, kind);
    bool read = raytree_read(reader, bytes, &json, &result, &error);
    raytree_reader_free(reader);
    return read ? result : slice_of(error.text);
}

struct object {
    struct header members[COLUMNS_MAX];
    size_t count;
};

static struct object split(struct slice text)
{
    struct object object;
    assert_true(json_count_object(text, &object.count, &error));
    assert_in_range(object.count, 0, COLUMNS_MAX);
    json_read_object((char *)text.data, text.size, object.members);
    return object;
}

static struct slice member(const struct object *object, struct slice name)
{
    for (size_t i = 0; i < object->count; i++)
        if (slice_equal(object->members[i].name, name))
            return object->members[i].value;
    return (struct slice){0};
}

/* Finds the column in a CREATE TABLE statement. */
static struct column column_of(struct slice table, struct slice name)
{
    struct column column = {0};
    slice_put(column.name, name);
    char *statement = slice_copy(table), *pattern = text_format(", %s ", column.name);
    char *rest = strstr(statement, pattern);
    column.type = TYPE_BIGINT; /* the first */
    if (rest) {
        rest += strlen(pattern);
        rest[strcspn(rest, ",")] = '\0';
        if (!raytree_type_parse((struct slice){rest, strcspn(rest, " )")}, &column))
            column.type = TYPE_TEXT;
        column.nullable = !strstr(rest, "NOT NULL");
    }
    free(statement);
    free(pattern);
    return column;
}

static struct slice record_of_row(struct slice table, const struct object *row)
{
    struct column columns[COLUMNS_MAX];
    struct slice values[COLUMNS_MAX];
    for (size_t i = 0; i < row->count; i++) {
        columns[i] = column_of(table, row->members[i].name);
        values[i] = row->members[i].type == HEADER_TEXT ? row->members[i].value : (struct slice){0};
    }
    struct raytree_shape *shape = raytree_shape_make(columns, row->count, "state_", &error);
    assert_non_null(shape);
    size_t size = raytree_record_size(shape, values);
    record.size = 0;
    buffer_commit(&record, raytree_record_put(buffer_reserve(&record, size), shape, values));
    assert_int_equal(record.size, size);
    raytree_shape_free(shape);
    return buffer_slice(&record);
}

#define PRODUCT                                                                                    \
    "type_name=" OLD_TYPE_NAME(                                                                    \
        "Shop.Product") ";types.Id=integer;types.Name=text;types.Price=numeric"
#define ORDER                                                                                      \
    "type_name=" OLD_TYPE_NAME(                                                                    \
        "Shop.Order") ";types.Id=integer;types.OrderID=bigint;types.SKU=text;types.Quantity="      \
                      "smallint;types.UnitPrice=numeric;types.Weight=real;types.Score=double;"     \
                      "types.IsPaid=boolean;types.CustomerId=uuid;types.PlacedAt=timestamptz;"     \
                      "types.Note=text;types.Discount=integer;types.Sizes=integer[];types.Tags="   \
                      "text[];types.IPAddress=text"

/* Returns the number of bodies that it checked. */
static size_t check_vector(struct slice payload, const struct object *bodies, const char *entity)
{
    static const struct {
        const char *name, *overrides;
        enum serializer_kind kind;
    } forms[] = {
        {"json", "", SERIALIZER_JSON},
        {"msgpack", "", SERIALIZER_MSGPACK},
        {"msgpack_old", "generation=old;", SERIALIZER_MSGPACK},
        {"protobuf", "", SERIALIZER_PROTOBUF},
        {"protobuf_ordinal", "sort=ordinal;", SERIALIZER_PROTOBUF},
    };
    size_t checked = 0;
    for (size_t i = 0; i < count_of(forms); i++) {
        struct slice hex = member(bodies, slice_of(forms[i].name));
        if (!hex.data)
            continue;
        char *overrides = text_format("%s%s", forms[i].overrides, entity);
        struct slice bytes = write_body(forms[i].kind, overrides, payload);
        assert_hex(bytes, hex);

        char *expected = slice_copy(bytes_of_hex(&input, member(bodies, SLICE("json"))));
        input.size = 0;
        for (const char *at = expected; *at; at++) /* protobuf cannot tell empty from null */
            if (forms[i].kind == SERIALIZER_PROTOBUF && *at == '[' && at[1] == ']' && at++)
                buffer_append(&input, SLICE("null"));
            else
                buffer_append(&input, (struct slice){at, 1});
        *buffer_reserve(&input, 1) = '\0';
        assert_slice(read_body(forms[i].kind, overrides, bytes), input.data);
        free(expected);
        free(overrides);
        checked++;
    }
    return checked;
}

TEST(bodies_equal_those_of_the_dotnet_serializers)
{
    struct buffer file = {0};
    assert_true(buffer_read_file(&file, TEST_DATA "/raytree-vectors.json", MIB));
    struct object all = split(buffer_slice(&file)), tables = split(member(&all, SLICE("tables")));
    struct json_cursor cursor = json_begin(member(&all, SLICE("cases")));
    json_next_value(&cursor);
    size_t checked = 0;
    for (size_t i = 0; json_next_element(&cursor, i); i++) {
        const char *start = cursor.at;
        json_skip_value(&cursor);
        struct object vector = split((struct slice){start, cursor.at - start});
        struct object row = split(member(&vector, SLICE("row")));
        struct object bodies = split(member(&vector, SLICE("bodies")));
        struct slice table = member(&vector, SLICE("table"));
        checked += check_vector(record_of_row(member(&tables, table), &row), &bodies,
                                slice_equal(table, SLICE("order_outbox")) ? ORDER : PRODUCT);
    }
    assert_int_equal(checked, 39);
    buffer_free(&file);
}

/* A record whose state is one column, state_v. */
static struct slice record_of(const char *type, const char *value)
{
    record.size = 0;
    buffer_format(&record, "raytree/1 6:state_ 7:state_v %s\n" FIELDS " %zu:%s", type,
                  strlen(value), value);
    return buffer_slice(&record);
}

static void assert_state(struct slice text, const char *members)
{
    char *expected = text_format("{\"state\":{%s}," JSON_FIELDS "}", members);
    assert_slice(text, expected);
    free(expected);
}

TEST(every_form_reads_back_as_the_json_form)
{
    const char *cases[][3] = {
        {"text", "\"&'+<>`/\\\t\x01\x7f😀",
         "\"\\u0022\\u0026\\u0027\\u002B\\u003C\\u003E\\u0060/"
         "\\\\\\t\\u0001\\u007F\\uD83D\\uDE00\""},
        {"json", "{\"a\": 1}", "\"{\\u0022a\\u0022: 1}\""},
        {"bytea", "\\xfbff", "\"+/8=\""},
        {"bytea[]", "{\"\\\\x00\",\"\\\\x\"}", "[\"AA==\",\"\"]"},
        {"text[]", "{\"NULL\",\"\",\"a\\\\,\\\"}\",b}", "[\"NULL\",\"\",\"a\\\\,\\u0022}\",\"b\"]"},
        {"bigint[]", "[0:1]={-9223372036854775808,0}", "[-9223372036854775808,0]"},
        {"smallint", "-32768", "-32768"},
        {"boolean[]", "{t,f}", "[true,false]"},
        {"real[]", "{-0,1e-45,0.1}", "[-0,1E-45,0.1]"},
        {"double", "9.999999999999999e+22", "1E+23"},
        {"numeric", "-0.0000000000000000000000000001", "-0.0000000000000000000000000001"},
        {"numeric", "1.500000000000000000000000000000", "1.5000000000000000000000000000"},
        {"numeric", "79228162514264337593543950335.00", "79228162514264337593543950335"},
        {"timestamptz", "1969-12-31 23:59:59.5+01", "\"1969-12-31T22:59:59.5Z\""},
        {"timestamp", "2026-01-02 03:04:05", "\"2026-01-02T03:04:05\""},
        {"timestamp[]", "{-infinity,infinity}",
         "[\"0001-01-01T00:00:00\",\"9999-12-31T23:59:59.9999999\"]"},
    };
    for (size_t i = 0; i < count_of(cases); i++)
        for (int form = 0; form < 4; form++) {
            enum serializer_kind kind = form == 3 ? SERIALIZER_MSGPACK : SERIALIZER_JSON + form;
            char *overrides = text_format("generation=%s;type_name=T;types.V=%s",
                                          form == 3 ? "old" : "new", cases[i][0]);
            char *members = text_format("\"v\":%s", cases[i][2]);
            struct slice bytes = write_body(kind, overrides, record_of(cases[i][0], cases[i][1]));
            assert_state(read_body(kind, overrides, bytes), members);
            free(overrides);
            free(members);
        }
}

TEST(a_value_that_a_form_cannot_take_names_its_column)
{
    const struct {
        enum serializer_kind kind;
        const char *type, *value, *reason;
    } cases[] = {
        {SERIALIZER_JSON, "double", "NaN", "NaN or an infinity"},
        {SERIALIZER_JSON, "real[]", "{1,-Infinity}", "NaN or an infinity"},
        {SERIALIZER_PROTOBUF, "integer[]", "{1,NULL}", "a NULL element"},
        {SERIALIZER_JSON, "numeric", "79228162514264337593543950336", "a numeric that .NET's"},
        {SERIALIZER_MSGPACK, "numeric", "0.00000000000000000000000000001", "a numeric that .NET's"},
        {SERIALIZER_PROTOBUF, "numeric", "NaN", "a numeric that .NET's"},
        {SERIALIZER_MSGPACK, "integer[]", "{{1},{2}}", "an array of more than one dimension"},
        {SERIALIZER_JSON, "timestamptz", "10000-01-01 00:00:00+00", "a time outside the years"},
        {SERIALIZER_MSGPACK, "text", "\xff", "a string that is not UTF-8"},
        {SERIALIZER_JSON, "integer", "2147483648", "an integer too large"},
    };
    for (size_t i = 0; i < count_of(cases); i++) {
        assert_ptr_equal(
            write_body(cases[i].kind, "", record_of(cases[i].type, cases[i].value)).data,
            error.text);
        assert_contains(error.text, "column state_v holds ");
        assert_contains(error.text, cases[i].reason);
    }
    assert_hex(write_body(SERIALIZER_PROTOBUF, "", record_of("real", "Infinity")),
               SLICE("4a070a05 0d0000807f" PROTOBUF_FIELDS));
    assert_state(write_body(SERIALIZER_JSON, "", record_of("integer[]", "{NULL}")), "\"v\":[null]");

    record_of("text", "");
    *(char *)memmem(record.data, record.size, "Insert", 6) = 'i';
    assert_slice(write_body(SERIALIZER_JSON, "", buffer_slice(&record)),
                 "column change_type holds something other than Insert, Update or Delete");
    assert_slice(write_body(SERIALIZER_JSON, "", SLICE("{}")),
                 "its payload is not a row of a RayTree outbox");
}

/* Integer columns with these names, and the values 1, 2, 3... */
static struct slice record_with_columns(const char *names)
{
    size_t count = 0;
    record.size = 0;
    buffer_append(&record, SLICE("raytree/1 2:s_"));
    for (int size; (size = (int)strcspn(names, " ")); names += size + (names[size] == ' '), count++)
        buffer_format(&record, " %d:s_%.*s integer", size + 2, size, names);
    buffer_append(&record, SLICE("\n" FIELDS));
    for (size_t i = 1; i <= count; i++)
        buffer_format(&record, " 1:%zu", i);
    return buffer_slice(&record);
}

TEST(names_come_from_columns_unless_overridden)
{
    assert_state(write_body(SERIALIZER_JSON, "properties.s_qty=Quantity",
                            record_with_columns("u_r_l_value s_k_u2 a_b__c line_1 qty")),
                 "\"urlValue\":1,\"skU2\":2,\"aB_C\":3,\"line_1\":4,\"quantity\":5");
    assert_slice(write_body(SERIALIZER_JSON, "properties.s_b=A", record_with_columns("a b")),
                 "columns s_a and s_b are both property A; name them in raytree.properties");
}

TEST(field_numbers_follow_the_sort_and_the_overrides)
{
    /* IP, Idle, ID, Id, Aa, A2, A10, A_b */
    struct slice payload = record_with_columns("i_p idle i_d id aa a2 a10 x");
    assert_hex(write_body(SERIALIZER_PROTOBUF, "properties.s_x=A_b", payload),
               SLICE("4a120a10 0808 1007 1806 2005 2804 3003 3802 4001" PROTOBUF_FIELDS));
    assert_hex(write_body(SERIALIZER_PROTOBUF, "properties.s_x=A_b;sort=ordinal", payload),
               SLICE("4a120a10 0807 1006 1808 2005 2803 3001 3804 4002" PROTOBUF_FIELDS));
    payload = record_with_columns("a c d");
    assert_hex(write_body(SERIALIZER_PROTOBUF, "unmapped.=B", payload),
               SLICE("4a080a06 0801 1802 2003" PROTOBUF_FIELDS));
    struct slice bytes =
        write_body(SERIALIZER_PROTOBUF, "field_numbers.D=1;field_numbers.A=16", payload);
    assert_hex(bytes, SLICE("4a090a07 0803 1002 800101" PROTOBUF_FIELDS));
    assert_state(
        read_body(SERIALIZER_PROTOBUF, "types.A=integer;types.D=integer;field_numbers.A=16", bytes),
        "\"a\":1,\"d\":3");
}

static struct buffer warnings;

static void keep_warning(const struct log *log, const char *level, const char *message)
{
    (void)log;
    buffer_format(&warnings, "%s: %s\n", level, message);
}

TEST(a_writer_follows_a_changing_table_and_warns_of_unused_overrides)
{
    assert_true(configure("properties.s_b=Bee", SERIALIZER_RAW));
    struct log log = {.write = keep_warning};
    struct raytree_writer *writer = raytree_writer_make(&options, SERIALIZER_RAW, &log);
    struct slice result;
    for (int round = 0; round < 4; round++) {
        bool added = round == 0 || round == 3;
        assert_true(raytree_write(writer, record_with_columns(added ? "a b" : "a"), &body, &result,
                                  &error));
        assert_state(result, added ? "\"a\":1,\"bee\":2" : "\"a\":1");
    }
    raytree_writer_free(writer);
    assert_slice(buffer_slice(&warnings), "warning: properties: the event has no column s_b\n");
}

TEST(bad_overrides_are_refused)
{
    const char *cases[][2] = {
        {"generation=old", "needs raytree.type_name"},
        {"properties=A", "expected a map"},
        {"properties.a=X;properties.b=X", "X is also given to a"},
        {"field_numbers.A=0", "expected a field number"},
        {"field_numbers.A=536870912", "expected a field number"},
        {"field_numbers.A=2;field_numbers.B=2", "2 is also given to A"},
        {"types.A=int", "expected a type"},
        {"unmapped.A=B", "expected a list"},
        {"types.A=text;unmapped.=A", "property A has a column"},
    };
    for (size_t i = 0; i < count_of(cases); i++) {
        assert_false(configure(cases[i][0], SERIALIZER_MSGPACK));
        assert_contains(error.text, cases[i][1]);
        assert_true(error.misuse);
    }
}

TEST(a_table_that_does_not_fit_names_the_column)
{
    struct column columns[RAYTREE_FIELD_COUNT];
    memcpy(columns, raytree_fields, sizeof columns);
    assert_null(raytree_shape_make(columns, RAYTREE_FIELD_COUNT - 1, "state_", &error));
    assert_contains(error.text, "there is no column published");
    columns[RAYTREE_CORRELATION_ID].type = TYPE_TEXT;
    assert_null(raytree_shape_make(columns, RAYTREE_FIELD_COUNT, "state_", &error));
    assert_contains(error.text, "column correlation_id must be of type uuid");
}

static void assert_read(enum serializer_kind kind, const char *overrides, const char *hex,
                        const char *expected)
{
    assert_slice(read_body(kind, overrides, bytes_of_hex(&input, slice_of(hex))), expected);
}

TEST(a_reader_takes_what_dotnet_would)
{
    assert_state(read_body(SERIALIZER_MSGPACK, "",
                           write_body(SERIALIZER_MSGPACK, "", record_of("numeric", "1.50"))),
                 "\"v\":\"1.50\"");
    /* State first, with a nested object, then an unknown key. */
    assert_read(SERIALIZER_MSGPACK, "", "83 a55374617465 81a141 81a24f4b c3 a158 9101 a2496405",
                "{\"state\":{\"a\":{\"ok\":true}},\"id\":5}");
    /* Field 9 last, and a packed array that goes on after another field. */
    assert_read(SERIALIZER_PROTOBUF, "types.A=integer[];types.B=text",
                "0805 4a0a0a08 0a020102 1200 0803",
                "{\"state\":{\"a\":[1,2,3],\"b\":\"\"},\"id\":5}");
    assert_read(SERIALIZER_PROTOBUF, "", "4a00", "{\"state\":null}");
}

TEST(a_reader_says_what_is_wrong)
{
    assert_read(SERIALIZER_MSGPACK, "", "80", "not RayTree's msgpack: a map without State");
    assert_read(SERIALIZER_MSGPACK, "", "81a24964",
                "not RayTree's msgpack: it is cut short, at property Id");
    assert_read(SERIALIZER_PROTOBUF, "", "0805",
                "not RayTree's protobuf: a message without field 9");
    assert_read(SERIALIZER_PROTOBUF, "types.A=text", "4a040a020801",
                "not RayTree's protobuf: a field of the wrong wire type, at property A");
    assert_contains(
        read_body(SERIALIZER_PROTOBUF, "", bytes_of_hex(&input, SLICE("4a040a020801"))).data,
        "list them in raytree.types");
}

RUN_TESTS(cmocka_unit_test(bodies_equal_those_of_the_dotnet_serializers),
          cmocka_unit_test(every_form_reads_back_as_the_json_form),
          cmocka_unit_test(a_value_that_a_form_cannot_take_names_its_column),
          cmocka_unit_test(names_come_from_columns_unless_overridden),
          cmocka_unit_test(field_numbers_follow_the_sort_and_the_overrides),
          cmocka_unit_test(a_writer_follows_a_changing_table_and_warns_of_unused_overrides),
          cmocka_unit_test(bad_overrides_are_refused),
          cmocka_unit_test(a_table_that_does_not_fit_names_the_column),
          cmocka_unit_test(a_reader_takes_what_dotnet_would),
          cmocka_unit_test(a_reader_says_what_is_wrong))
