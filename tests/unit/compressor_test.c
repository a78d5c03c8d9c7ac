#include "tests/unit/test.h"

#include "base/units.h"
#include "codecs/compressor.h"
#include "codecs/hex.h"

struct trial {
    struct compressor_context context;
    struct buffer payload, packed, unpacked;
    struct error error;
};

static void trial_free(struct trial *trial)
{
    compressor_context_free(&trial->context);
    buffer_free(&trial->payload);
    buffer_free(&trial->packed);
    buffer_free(&trial->unpacked);
}

/* Runs of random length, so that payloads range from noise to one repeated byte. */
static void fill(struct buffer *payload, unsigned *seed, size_t size)
{
    size_t run_max = (size_t)1 << random_below(seed, 14);
    char *bytes = buffer_reserve(payload, size);
    for (size_t done = 0, run; done < size; done += run) {
        run = 1 + random_below(seed, MIN(run_max, size - done));
        memset(bytes + done, (int)random_below(seed, 256), run);
    }
    payload->size = size;
}

static void pack(struct trial *trial, const struct compressor *compressor)
{
    assert_true(compressor_compress(compressor, &trial->context, buffer_slice(&trial->payload),
                                    &trial->packed, &trial->error));
}

/* Into a new buffer, so that it has to grow. */
static bool unpack(struct trial *trial, const struct compressor *compressor, size_t size_max)
{
    buffer_free(&trial->unpacked);
    return compressor_decompress(compressor, &trial->context, buffer_slice(&trial->packed),
                                 size_max, &trial->unpacked, &trial->error);
}

static void assert_restored(struct trial *trial, const struct compressor *compressor)
{
    assert_true(unpack(trial, compressor, trial->payload.size));
    assert_true(slice_equal(buffer_slice(&trial->unpacked), buffer_slice(&trial->payload)));
}

TEST(payloads_survive_a_round_trip_and_the_limit_is_exact)
{
    struct trial trial = {0};
    unsigned seed = 4;
    for (int round = 0; round < 300; round++) {
        size_t size = random_below(&seed, (size_t)1 << random_below(&seed, 19));
        fill(&trial.payload, &seed, size);
        for (const struct compressor *compressor = compressors; compressor->name; compressor++) {
            trial.packed.size = 0;
            pack(&trial, compressor);
            assert_restored(&trial, compressor);
            if (size == 0)
                continue;
            assert_false(unpack(&trial, compressor, size - 1));
            assert_contains(trial.error.text, "more than the limit");
            assert_int_equal(trial.unpacked.size, 0);
        }
    }
    trial_free(&trial);
}

TEST(output_follows_what_the_buffer_holds)
{
    for (const struct compressor *compressor = compressors; compressor->name; compressor++) {
        struct trial trial = {0};
        buffer_append(&trial.payload, SLICE("payload"));
        buffer_append(&trial.packed, SLICE(">"));
        pack(&trial, compressor);
        assert_int_equal(trial.packed.data[0], '>');
        struct slice packed = {trial.packed.data + 1, trial.packed.size - 1};
        assert_true(compressor_decompress(compressor, &trial.context, packed, 7, &trial.payload,
                                          &trial.error));
        assert_slice(buffer_slice(&trial.payload), "payloadpayload");
        trial_free(&trial);
    }
}

TEST(a_bomb_takes_no_more_memory_than_the_limit)
{
    for (const struct compressor *compressor = compressors; compressor->name; compressor++) {
        struct trial trial = {0};
        memset(buffer_reserve(&trial.payload, 16 * MIB), 0, 16 * MIB);
        trial.payload.size = 16 * MIB;
        pack(&trial, compressor);
        assert_false(unpack(&trial, compressor, 256 * KIB));
        assert_contains(trial.error.text, "more than the limit of 262144 bytes");
        assert_true(trial.unpacked.capacity <= 384 * KIB);
        trial_free(&trial);
    }
}

TEST(every_cut_is_refused_and_leaves_the_context_usable)
{
    struct trial trial = {0};
    buffer_append(&trial.payload, SLICE("{\"a\": \"again, again, again, again, and no more\"}"));
    const char *names[] = {"gzip", "lz4", "brotli", "zstd", "raytree-lz4"};
    for (size_t i = 0; i < count_of(names); i++) {
        const struct compressor *compressor = compressor_find(names[i]);
        trial.packed.size = 0;
        pack(&trial, compressor);
        size_t whole = trial.packed.size;
        for (size_t size = 0; size < whole; size++) {
            trial.packed.size = size;
            assert_false(unpack(&trial, compressor, MIB));
            assert_contains(trial.error.text, "damaged or cut short");
            trial.packed.size = whole;
            assert_restored(&trial, compressor);
        }
        buffer_append(&trial.packed, SLICE("trailing"));
        assert_false(unpack(&trial, compressor, MIB));
    }
    trial_free(&trial);
}

TEST(joined_frames_are_one_payload)
{
    const char *names[] = {"gzip", "lz4", "zstd"};
    for (size_t i = 0; i < count_of(names); i++) {
        const struct compressor *compressor = compressor_find(names[i]);
        struct trial trial = {0};
        buffer_append(&trial.payload, SLICE("twice"));
        pack(&trial, compressor);
        pack(&trial, compressor);
        assert_true(unpack(&trial, compressor, 10));
        assert_slice(buffer_slice(&trial.unpacked), "twicetwice");
        trial_free(&trial);
    }
}

/* Reads the first body of this name from a place in the vectors on. */
static void read_body(struct buffer *out, const char *vectors, const char *name)
{
    char *start = text_format("\"%s\": \"", name);
    out->size = 0;
    for (const char *hex = strstr(vectors, start) + strlen(start); *hex != '"'; hex += 2)
        buffer_append(out, (struct slice){&(char){(char)hex_byte(hex)}, 1});
    free(start);
}

TEST(raytree_bodies_are_read_and_its_lz4_is_matched_exactly)
{
    const char *forms[][2] = {{"json_gzip", "gzip"},
                              {"json_brotli", "brotli"},
                              {"json_lz4_new", "raytree-lz4"},
                              {"json_lz4_old", "raytree-lz4-old"}};
    const char *cases[] = {"\"product_insert\"", "\"order_insert\""};
    struct trial trial = {0};
    struct buffer file = {0}, theirs = {0};
    assert_true(buffer_read_file(&file, TEST_DATA "/raytree-vectors.json", MIB));
    char *vectors = buffer_take_text(&file);
    for (size_t i = 0; i < count_of(cases); i++) {
        const char *vector = strstr(vectors, cases[i]);
        read_body(&trial.payload, vector, "json");
        for (size_t j = 0; j < count_of(forms); j++) {
            const struct compressor *compressor = compressor_find(forms[j][1]);
            read_body(&trial.packed, vector, forms[j][0]);
            assert_restored(&trial, compressor);
            if (!strstr(compressor->name, "lz4"))
                continue;
            read_body(&theirs, vector, forms[j][0]);
            trial.packed.size = 0;
            pack(&trial, compressor);
            assert_true(slice_equal(buffer_slice(&trial.packed), buffer_slice(&theirs)));
        }
    }
    free(vectors);
    buffer_free(&theirs);
    trial_free(&trial);
}

TEST(encodings_name_their_compressors)
{
    for (const struct compressor *compressor = compressors; compressor->name; compressor++)
        assert_ptr_equal(compressor_for_encoding(slice_of(compressor->content_encoding)),
                         compressor);
    assert_ptr_equal(compressor_for_encoding(SLICE("BR")), compressor_find("brotli"));
    assert_null(compressor_for_encoding(SLICE("snappy")));
    assert_null(compressor_find("snappy"));
}

RUN_TESTS(cmocka_unit_test(payloads_survive_a_round_trip_and_the_limit_is_exact),
          cmocka_unit_test(output_follows_what_the_buffer_holds),
          cmocka_unit_test(a_bomb_takes_no_more_memory_than_the_limit),
          cmocka_unit_test(every_cut_is_refused_and_leaves_the_context_usable),
          cmocka_unit_test(joined_frames_are_one_payload),
          cmocka_unit_test(raytree_bodies_are_read_and_its_lz4_is_matched_exactly),
          cmocka_unit_test(encodings_name_their_compressors))
