/* Each run converts a set of different messages, so that the branch predictor cannot learn one. */
#include "base/units.h"
#include "bench/micro/harness.h"
#include "codecs/json_writer.h"
#include "codecs/raytree_forms.h"
#include "codecs/raytree_record.h"

#define SET_BYTES (512 * KIB)

struct set {
    struct slice *messages;
    size_t count;
    size_t bytes;
};

struct work {
    struct micro_conversion conversion;
    struct set input;
    struct buffer room;
    /* One of these three. */
    serializer_function *function;
    struct raytree_writer *writer;
    struct raytree_reader *reader;
};

typedef void generator(struct buffer *out, unsigned *seed);

static const char *word(unsigned *seed)
{
    static const char *const words[] = {"red", "widget",        "a",   "shipping",
                                        "of",  "international", "box", "customer",
                                        "the", "warehouse",     "blue"};
    return words[rand_r(seed) % count_of(words)];
}

static void add_order(struct buffer *out, unsigned *seed, int lines)
{
    buffer_format(out,
                  "{\"id\": %d, \"customer\": \"%s@example.com\", \"paid\": %s, \"coupon\": null, "
                  "\"placed_at\": \"2026-01-02T03:04:%02d.123Z\", \"lines\": [",
                  rand_r(seed), word(seed), rand_r(seed) % 2 ? "true" : "false", rand_r(seed) % 60);
    for (int i = 0; i < lines; i++)
        buffer_format(
            out,
            "%s{\"sku\": \"AB-%d\", \"name\": \"%s %s\", \"quantity\": %d, \"price\": %d.%02d}",
            i ? ", " : "", rand_r(seed) % 20000, word(seed), word(seed), rand_r(seed) % 20,
            rand_r(seed) % 300, rand_r(seed) % 100);
    buffer_append(out, SLICE("]}"));
}

static void small_order(struct buffer *out, unsigned *seed)
{
    add_order(out, seed, 1 + rand_r(seed) % 3);
}

static void large_order(struct buffer *out, unsigned *seed)
{
    add_order(out, seed, 1000);
}

static void prose(struct buffer *out, unsigned *seed)
{
    static const char *const others[] = {"\\n", "\\\"", "brûlée", "Привет", "日本語", "\\u00e9"};
    buffer_append(out, SLICE("{\"text\": \""));
    for (int i = 0; i < 600; i++)
        buffer_format(out, "%s ",
                      rand_r(seed) % 5 ? word(seed) : others[rand_r(seed) % count_of(others)]);
    buffer_append(out, SLICE("\"}"));
}

/* Of 15 to 17 digits, as a program prints them. */
static void add_doubles(struct buffer *out, unsigned *seed, double scale)
{
    json_open(out, '[');
    for (int i = 0; i < 200; i++)
        json_append_binary(out, (rand_r(seed) * 2.0 / RAND_MAX - 1) * scale, false, true);
    json_close(out, ']');
    json_end(out);
}

static void coordinates(struct buffer *out, unsigned *seed)
{
    add_doubles(out, seed, 90);
}

/* These are scaled by wide powers of ten. */
static void tiny_doubles(struct buffer *out, unsigned *seed)
{
    add_doubles(out, seed, 1e-20);
}

static const struct {
    const char *column, *name, *type;
} properties[] = {
    {"state_id", "Id", "integer"},
    {"state_sku", "Sku", "text"},
    {"state_unit_price", "UnitPrice", "numeric"},
    {"state_score", "Score", "double"},
    {"state_is_paid", "IsPaid", "boolean"},
    {"state_customer_id", "CustomerId", "uuid"},
    {"state_placed_at", "PlacedAt", "timestamptz"},
    {"state_sizes", "Sizes", "integer[]"},
    {"state_note", "Note", "text"},
};

static void add_row(struct buffer *out, unsigned *seed, int words)
{
    struct column columns[RAYTREE_FIELD_COUNT + count_of(properties)] = {0};
    memcpy(columns, raytree_fields, sizeof raytree_fields);
    for (size_t i = 0; i < count_of(properties); i++) {
        slice_put(columns[RAYTREE_FIELD_COUNT + i].name, slice_of(properties[i].column));
        invariant(
            raytree_type_parse(slice_of(properties[i].type), &columns[RAYTREE_FIELD_COUNT + i]));
    }
    struct buffer row = {0};
    int id = rand_r(seed) % 2000000;
    buffer_format(
        &row, "%d|Shop.Order|%d|%s|2026-01-02 03:04:05.%06d+00|1|%08x-e5f6-4789-8abc-def0%08x|f|",
        rand_r(seed), id, id % 2 ? "Insert" : "Update", rand_r(seed) % 1000000, rand_r(seed),
        rand_r(seed));
    buffer_format(&row,
                  "%d|AB-%d|%d.%02d|%d.%d|%c|%08x-8b86-4011-b42d-00c04fc964ff|2026-01-01 "
                  "18:30:%02d+00|{%d,%d}|",
                  id, id % 20000, id % 300, id % 100, id % 97, 1 + id % 9, "tf"[id / 2 % 2],
                  rand_r(seed), id % 60, id % 50, id % 500);
    for (int i = 0; i < words; i++)
        buffer_format(&row, "%s ", word(seed));
    char *text = buffer_take_text(&row), *rest = text;
    struct slice values[count_of(columns)];
    for (size_t i = 0; i < count_of(values); i++)
        values[i] = slice_of(strsep(&rest, "|"));
    struct error error;
    struct raytree_shape *shape = raytree_shape_make(columns, count_of(columns), "state_", &error);
    buffer_commit(out, raytree_record_put(buffer_reserve(out, raytree_record_size(shape, values)),
                                          shape, values));
    raytree_shape_free(shape);
    free(text);
}

static void small_row(struct buffer *out, unsigned *seed)
{
    add_row(out, seed, 3);
}

static void large_row(struct buffer *out, unsigned *seed)
{
    add_row(out, seed, 2000);
}

static void add_message(struct set *set, struct slice message)
{
    set->messages = reallocate(set->messages, (set->count + 1) * sizeof *set->messages);
    set->messages[set->count++] = (struct slice){slice_copy(message), message.size};
    set->bytes += message.size;
}

static struct set generate(generator *make)
{
    struct set set = {0};
    struct buffer message = {0};
    for (unsigned seed = 1; set.bytes < SET_BYTES; message.size = 0) {
        make(&message, &seed);
        add_message(&set, buffer_slice(&message));
    }
    buffer_free(&message);
    return set;
}

static struct slice convert(struct work *work, struct slice input)
{
    struct slice result;
    struct error error;
    invariant(work->function ? work->function(input, &work->room, &result, &error)
              : work->writer ? raytree_write(work->writer, input, &work->room, &result, &error)
                             : raytree_read(work->reader, input, &work->room, &result, &error));
    return result;
}

static void run(const struct micro_conversion *conversion)
{
    struct work *work = container_of(conversion, struct work, conversion);
    for (size_t i = 0; i < work->input.count; i++)
        micro_keep(convert(work, work->input.messages[i]).data);
}

static void add_work(struct work work, char *name, size_t json_bytes, size_t wire_bytes)
{
    work.conversion = (struct micro_conversion){run, json_bytes, wire_bytes};
    struct work *kept = memcpy(allocate(sizeof work), &work, sizeof work);
    micro_add_conversion(name, &kept->conversion);
    free(name);
}

/* Returns the size of the bodies, which also stands in for that of the JSON if that is 0. */
static size_t add_both(struct work encoder, struct work decoder, const char *form, const char *set,
                       size_t json_bytes)
{
    for (size_t i = 0; i < encoder.input.count; i++)
        add_message(&decoder.input, convert(&encoder, encoder.input.messages[i]));
    size_t wire_bytes = decoder.input.bytes;
    json_bytes = json_bytes ? json_bytes : wire_bytes;
    add_work(encoder, text_format("serializers/%s/encode/%s", form, set), json_bytes, wire_bytes);
    add_work(decoder, text_format("serializers/%s/decode/%s", form, set), json_bytes, wire_bytes);
    return wire_bytes;
}

static void add_generic(const char *name, generator *make)
{
    struct set set = generate(make);
    for (int kind = SERIALIZER_JSON; kind < SERIALIZER_COUNT; kind++)
        add_both((struct work){.function = serializers[kind].encode, .input = set},
                 (struct work){.function = serializers[kind].decode}, serializers[kind].name, name,
                 set.bytes);
}

static void add_raytree(const char *name, generator *make)
{
    static const struct {
        const char *name;
        enum serializer_kind kind;
        enum raytree_generation generation;
    } forms[] = {
        {"raytree_json", SERIALIZER_JSON, RAYTREE_NEW},
        {"raytree_msgpack", SERIALIZER_MSGPACK, RAYTREE_NEW},
        {"raytree_msgpack_old", SERIALIZER_MSGPACK, RAYTREE_OLD},
        {"raytree_protobuf", SERIALIZER_PROTOBUF, RAYTREE_NEW},
    };
    struct error error;
    struct setting *types = setting_add(NULL, SETTING_MAP, "types", "");
    struct setting *type_name = setting_add(NULL, SETTING_VALUE, "type_name", "");
    invariant(setting_assign(
        type_name, "RayTree.Core.Models.EntityChange`1[[Shop.Order, Shop]], RayTree.Core", &error));
    for (size_t i = 0; i < count_of(properties); i++)
        invariant(setting_assign(setting_add(types, SETTING_VALUE, properties[i].name, ""),
                                 properties[i].type, &error));
    struct set set = generate(make);
    for (size_t i = 0, json_bytes = 0; i < count_of(forms); i++) {
        struct raytree_options *options = allocate(sizeof *options);
        *options = (struct raytree_options){
            .generation = forms[i].generation, .type_name = type_name, .types = types};
        size_t bytes =
            add_both((struct work){.writer = raytree_writer_make(options, forms[i].kind, NULL),
                                   .input = set},
                     (struct work){.reader = raytree_reader_make(options, forms[i].kind)},
                     forms[i].name, name, json_bytes);
        json_bytes = i ? json_bytes : bytes;
    }
}

/* The work lasts as long as the program. */
void add_serializer_micros(void)
{
    add_generic("small", small_order);
    add_generic("large", large_order);
    add_generic("prose", prose);
    add_generic("doubles", coordinates);
    add_generic("tiny_doubles", tiny_doubles);
    add_raytree("small", small_row);
    add_raytree("large", large_row);
}
